#include "gateway/gateway.h"

#include "base/file.h"
#include "base/inode.h"
#include "base/signals.h"
#include "gateway/home.h"
#include "gateway/server.h"
#include "gateway/settings.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a gateway that could not start waits for someone to tell. */
enum { FAILED_WAIT_MS = 1000 };

struct process {
    struct gateway gateway;
    struct server server;
    struct arena arena;
    int folder;
    const char *socket_path, *store_path;
    struct stat socket_file, store_file; /* as we found them */
    struct watch signals, folder_changes;
    struct timer idle;
    uint64_t idle_ms;
    size_t holds;
    size_t features_started;
    bool stopping;
    bool homeless; /* someone is removing the files: touching them would trip that up */
};

static struct process *process_of(struct gateway *gateway)
{
    return CONTAINER_OF(gateway, struct process, gateway);
}

static bool is_still(const char *path, const struct stat *was)
{
    struct stat now;
    return stat(path, &now) == 0 && inode_eq(&now, was);
}

void gateway_stop(struct gateway *gateway)
{
    struct process *process = process_of(gateway);
    if (process->stopping)
        return;
    process->stopping = true;
    server_stop_listening(&process->server);
    if (!process->homeless)
        (void)unlinkat(process->folder, GATEWAY_SOCKET, 0);
}

/* Idleness */

static void idled(struct timer *timer)
{
    gateway_stop(&CONTAINER_OF(timer, struct process, idle)->gateway);
}

void gateway_hold(struct gateway *gateway)
{
    process_of(gateway)->holds++;
    timer_stop(&gateway->loop, &process_of(gateway)->idle);
}

void gateway_release(struct gateway *gateway)
{
    struct process *process = process_of(gateway);
    if (--process->holds == 0)
        timer_start(&gateway->loop, &process->idle, process->idle_ms);
}

static bool load_idle_time(struct process *process, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct settings settings;
    if (!settings_load(process->gateway.db, &arena, NULL, &settings, err))
        return false;
    process->idle_ms = settings_number(&settings, SETTING_GATEWAY_IDLE_SECONDS) * 1000;
    return true;
}

void gateway_reconfigure(struct gateway *gateway, const char *sandbox_id)
{
    struct err err;
    if (!sandbox_id && !load_idle_time(process_of(gateway), &err))
        report("%s", err.text);
    for (size_t i = 0; i < process_of(gateway)->features_started; i++)
        if (gateway_features[i]->reconfigure)
            gateway_features[i]->reconfigure(gateway, sandbox_id);
}

/* Other reasons to stop */

sigset_t gateway_stop_signals(void)
{
    sigset_t set = signals_only(SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    return set;
}

static void signalled(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    if (signals_next(watch->fd, &info))
        gateway_stop(&CONTAINER_OF(watch, struct process, signals)->gateway);
}

static void stop_if_homeless(struct process *process)
{
    if (process->stopping)
        return;
    process->homeless = !is_still(process->socket_path, &process->socket_file) ||
                        !is_still(process->store_path, &process->store_file);
    if (process->homeless)
        gateway_stop(&process->gateway);
}

static void folder_changed(struct watch *watch, uint32_t events)
{
    (void)events;
    char ignored[sizeof(struct inotify_event) + NAME_MAX + 1];
    while (read(watch->fd, ignored, sizeof ignored) > 0)
        continue;
    stop_if_homeless(CONTAINER_OF(watch, struct process, folder_changes));
}

/* A user has few inotify instances. With none to spare, the idle time still ends the gateway. */
static void watch_folder(struct process *process)
{
    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd >= 0 &&
        inotify_add_watch(fd, fd_name(process->folder).text, IN_DELETE | IN_MOVE | IN_MOVE_SELF) >=
            0 &&
        loop_watch(&process->gateway.loop, &process->folder_changes, fd, EPOLLIN))
        fd_take(&fd);
    stop_if_homeless(process);
}

/* Life */

static bool start_features(struct process *process, struct err *err)
{
    struct gateway *gateway = &process->gateway;
    gateway->db = db_open(process->store_path, gateway_migrations, err);
    if (!gateway->db || !load_idle_time(process, err))
        return false;
    if (stat(process->store_path, &process->store_file) < 0)
        return fail_errno(err, "cannot find %s", process->store_path);
    for (const struct feature *const *feature = gateway_features; *feature; feature++) {
        if ((*feature)->start && !(*feature)->start(gateway, err))
            return false;
        process->features_started++;
    }
    return true;
}

static void serve(struct process *process)
{
    struct gateway *gateway = &process->gateway;
    struct err failure;
    if (start_features(process, &failure)) {
        watch_folder(process);
    } else {
        report("%s", failure.text);
        process->server.failure = arena_cstr(&process->arena, str_from(failure.text));
        process->idle_ms = 0;
    }
    if (process->holds == 0)
        timer_start(&gateway->loop, &process->idle,
                    process->server.failure ? FAILED_WAIT_MS : process->idle_ms);
    while (!process->stopping)
        loop_step(&gateway->loop, -1);

    server_drain(&process->server);
    while (process->features_started) {
        const struct feature *feature = gateway_features[--process->features_started];
        if (feature->stop)
            feature->stop(gateway);
    }
    if (!process->homeless)
        db_close(gateway->db);
}

int gateway_serve(const char *state, int folder, int listener)
{
    static struct process process;
    process = (struct process){
        .gateway.state = state,
        .folder = folder,
        .signals.ready = signalled,
        .folder_changes.ready = folder_changed,
        .idle.fire = idled,
    };
    process.socket_path = arena_printf(&process.arena, "%s/" GATEWAY_SOCKET, state);
    process.store_path = arena_printf(&process.arena, "%s/" GATEWAY_STORE, state);
    /* The one before was killed while it stopped, or the folder has gone. */
    if (fstatat(folder, GATEWAY_SOCKET, &process.socket_file, 0) < 0 ||
        !is_still(process.socket_path, &process.socket_file))
        return EXIT_SUCCESS;

    struct err err;
    sigset_t stops = gateway_stop_signals();
    if (!loop_init(&process.gateway.loop, &err) ||
        !signals_watch(&process.gateway.loop, &process.signals, &stops, &err) ||
        !server_start(&process.server, &process.gateway, listener, &err)) {
        report("%s", err.text);
        return EXIT_FAILURE;
    }
    serve(&process);
    return EXIT_SUCCESS;
}
