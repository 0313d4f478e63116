#include "gateway/notify.h"

#include "base/file.h"
#include "base/subprocess.h"
#include "gateway/settings.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIMIT_MS = 10000, PAUSE_MS = 1000 };

/* Of the first chunk that it stands for. */
struct notice {
    struct list_link link;
    struct arena arena;
    const char *command, *sandbox, *id, *summary;
    unsigned count;
};

static struct {
    struct gateway *gateway;
    struct list notices;
    pid_t child; /* leads a process group */
    struct watch exit;
    struct timer timer; /* the child's limit, or the pause after it */
} notifier;

static void drop(struct notice *notice)
{
    list_remove(&notifier.notices, &notice->link);
    arena_free(&notice->arena);
    free(notice);
}

/* The workload's text travels only in the environment, never in the command. */
static int spawn(struct notice *notice)
{
    struct arena *arena = &notice->arena;
    char *env[] = {
        "PATH=/usr/local/bin:/usr/bin:/bin",
        arena_printf(arena, "ULTARI_HOME=%s", notifier.gateway->state),
        arena_printf(arena, "ULTARI_SANDBOX=%s", notice->sandbox),
        arena_printf(arena, "ULTARI_CHUNK_ID=%s", notice->id),
        arena_printf(arena, "ULTARI_SUMMARY=%s", notice->summary),
        arena_printf(arena, "ULTARI_COUNT=%u", notice->count),
        /* Where desktop notifiers find the session. */
        arena_printf(arena, "XDG_RUNTIME_DIR=/run/user/%u", getuid()),
        NULL,
    };
    posix_spawnattr_t attr;
    subprocess_attributes(&attr, POSIX_SPAWN_SETPGROUP);
    return posix_spawn(&notifier.child, "/bin/sh", NULL, &attr,
                       (char *[]){"sh", "-c", (char *)notice->command, NULL}, env);
}

static void reap(bool by_force)
{
    int status = 0;
    if (by_force)
        kill(-notifier.child, SIGKILL);
    waitpid(notifier.child, &status, 0);
    if (status)
        report("notify_command %s", by_force ? "did not end in time, and was killed" : "failed");
    notifier.child = 0;
    loop_close(&notifier.gateway->loop, &notifier.exit);
    timer_start(&notifier.gateway->loop, &notifier.timer, PAUSE_MS);
}

static void on_exit_of_child(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    reap(false);
}

static void run(struct notice *notice)
{
    struct loop *loop = &notifier.gateway->loop;
    int error = spawn(notice);
    drop(notice);
    timer_start(loop, &notifier.timer, LIMIT_MS);
    if (error) {
        notifier.child = 0;
        report("cannot run notify_command: %s", strerror(error));
        return;
    }
    int process = (int)syscall(SYS_pidfd_open, notifier.child, 0);
    notifier.exit.ready = on_exit_of_child;
    /* Unwatched, it is reaped at its limit. */
    if (process >= 0 && !loop_watch(loop, &notifier.exit, process, EPOLLIN))
        fd_close(&process);
}

static void on_timer(struct timer *timer)
{
    (void)timer;
    if (notifier.child)
        reap(true);
    else if (notifier.notices.first)
        run(LIST_ITEM(notifier.notices.first, struct notice, link));
}

void notify_person(struct gateway *gateway, const struct chunk *chunk)
{
    LIST_EACH(notice, &notifier.notices, struct notice, link) {
        if (strcmp(notice->sandbox, chunk->sandbox) == 0) {
            notice->count++;
            return;
        }
    }
    struct notice *notice = NEW(struct notice);
    struct settings settings;
    struct err err;
    if (!settings_load(gateway->db, &notice->arena, chunk->sandbox_id, &settings, &err) ||
        !*settings_text(&settings, SETTING_NOTIFY_COMMAND)) {
        drop(notice);
        return;
    }
    notice->command = settings_text(&settings, SETTING_NOTIFY_COMMAND);
    notice->sandbox = arena_cstr(&notice->arena, str_from(chunk->sandbox));
    notice->id = arena_cstr(&notice->arena, str_from(chunk->id));
    notice->summary = arena_cstr(&notice->arena, str_from(chunk->summary));
    notice->count = 1;
    list_append(&notifier.notices, &notice->link);
    notifier.gateway = gateway;
    notifier.timer.fire = on_timer;
    if (!notifier.timer.slot)
        timer_start(&gateway->loop, &notifier.timer, 0);
}

void notify_stop(struct gateway *gateway)
{
    if (notifier.child)
        reap(true);
    timer_stop(&gateway->loop, &notifier.timer);
    LIST_EACH(notice, &notifier.notices, struct notice, link)
        drop(notice);
}
