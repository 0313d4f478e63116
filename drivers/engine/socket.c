/* Finds an engine's socket, or starts a service that has one. */
#include "drivers/engine/client.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/paths.h"
#include "base/signals.h"
#include "drivers/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVICE_SOCKET "service.socket"
#define SERVICE_LOG "service.log"

enum { SERVICE_START_MS = 30000, SERVICE_PAUSE_MS = 2 };

const char *engine_folder(struct engine *engine, struct err *err)
{
    const char *state;
    if (!paths_state(engine->arena, &state, err))
        return NULL;
    const char *folder = arena_printf(engine->arena, "%s/engines/%s", state, engine->kind->name);
    return dir_create(folder, 0700, err) ? folder : NULL;
}

/* By descriptor, so that the path may be of any length. Sets errno. */
static int dial(const char *path)
{
    AUTO_CLOSE int node = open(path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = node < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, fd_name(node).text, sizeof(struct fd_name));
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd_take(&fd)
                                                                                    : -1;
}

static int dial_named(const struct engine_kind *kind, const char *url, struct err *err)
{
    struct str path = str_from(url);
    if (!str_consume(&path, STR("unix://"))) {
        err_set(err,
                "%s names no Unix socket, and a sandbox must run on this host; unset it, or "
                "give it as unix:///PATH",
                kind->variable);
        return -1;
    }
    int fd = dial(path.ptr);
    if (fd < 0)
        err_set(err, "cannot reach %s, which %s names (%s); start %s there, or unset the variable",
                path.ptr, kind->variable, strerror(errno), kind->name);
    return fd;
}

static int dial_usual(struct engine *engine, struct err *err)
{
    const struct engine_kind *kind = engine->kind;
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!runtime || runtime[0] != '/')
        runtime = arena_printf(engine->arena, "/run/user/%u", geteuid());
    int fd = geteuid() ? dial(arena_printf(engine->arena, "%s/%s", runtime, kind->socket)) : -1;
    /* Each user has images of their own in an engine that needs no daemon. */
    if (fd >= 0 || (kind->starts_on_demand && geteuid()))
        return fd;
    const char *system = arena_printf(engine->arena, "/run/%s", kind->socket);
    fd = dial(system);
    if (fd < 0 && errno == EACCES)
        err_set(err, "you may not use %s; join the group '%s', or set up its rootless mode", system,
                kind->name);
    else if (fd < 0)
        err_set(err, "nothing answers at %s; %s", system, kind->remedy);
    return fd;
}

/* In a grandchild, since it outlives this command. `alive` closes if it fails. */
static _Noreturn void run_service(const char *program, const char *folder, int alive)
{
    const char *socket = "unix:///proc/self/cwd/" SERVICE_SOCKET;
    pid_t service = -1;
    if (fork() == 0 && process_detach(&alive, 1) && chdir(folder) == 0)
        service = fork();
    if (service > 0)
        waitpid(service, NULL, 0);
    int log = service ? -1 : open(SERVICE_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (log >= 0 && dup2(log, STDERR_FILENO) >= 0) {
        signals_reset();
        execl(program, program, "system", "service", "--time=30", socket, NULL);
    }
    _exit(EXIT_SUCCESS);
}

static void explain_service(struct engine *engine, const char *folder, struct err *err)
{
    AUTO_BUF struct buf log = {0};
    struct err unread;
    (void)!file_read(arena_printf(engine->arena, "%s/" SERVICE_LOG, folder), 1 << 20, &log,
                     &unread);
    struct str said = str_trim(buf_str(&log));
    if (str_has(said, '\n'))
        said = str_skip(said, str_find_last(said, '\n') + 1);
    err_set(err, "%s does not start (%.*s); see whether '%s info' works", engine->kind->name,
            STR_ARG(str_head(said, 600)), engine->kind->name);
}

static int start_service(struct engine *engine, const char *program, const char *folder,
                         const char *socket, struct err *err)
{
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int ends[2], fd = -1;
    if (lock < 0 || flock(lock, LOCK_EX) < 0 || (fd = dial(socket)) >= 0 ||
        pipe2(ends, O_CLOEXEC) < 0) {
        err_set_errno(err, "cannot start %s", program);
        return fd;
    }
    unlink(socket);
    pid_t child = fork();
    if (child == 0)
        run_service(program, folder, ends[1]);
    fd_close(&ends[1]);
    AUTO_CLOSE int alive = ends[0];
    if (child > 0)
        waitpid(child, NULL, 0);
    uint64_t deadline = clock_monotonic_ms() + SERVICE_START_MS;
    while ((fd = dial(socket)) < 0 && clock_monotonic_ms() < deadline &&
           poll(&(struct pollfd){.fd = alive}, 1, SERVICE_PAUSE_MS) <= 0)
        continue;
    if (fd < 0)
        explain_service(engine, folder, err);
    return fd;
}

static int dial_own_service(struct engine *engine, struct err *err)
{
    const struct engine_kind *kind = engine->kind;
    const char *program = program_find(engine->arena, kind->name);
    if (!program) {
        err_set(err, "there is no %s in /usr/bin or /usr/local/bin; %s", kind->name, kind->remedy);
        return -1;
    }
    const char *folder = engine_folder(engine, err);
    if (!folder)
        return -1;
    const char *socket = arena_printf(engine->arena, "%s/" SERVICE_SOCKET, folder);
    int fd = dial(socket);
    return fd >= 0 ? fd : start_service(engine, program, folder, socket, err);
}

int engine_connect(struct engine *engine, struct err *err)
{
    const struct engine_kind *kind = engine->kind;
    const char *url = getenv(kind->variable);
    bool named = url && url[0];
    AUTO_CLOSE int fd = named ? dial_named(kind, url, err) : dial_usual(engine, err);
    if (fd < 0 && !named && kind->starts_on_demand)
        fd = dial_own_service(engine, err);
    if (fd < 0)
        return -1;

    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        (peer.uid && peer.uid != geteuid())) {
        err_set(err, "that %s belongs to another user; use your own, or root's", kind->name);
        return -1;
    }
    engine->rootless = peer.uid != 0;
    return fd_take(&fd);
}

void engine_stop_service(struct engine *engine)
{
    struct err none;
    const char *folder = engine_folder(engine, &none);
    AUTO_CLOSE int fd =
        folder ? dial(arena_printf(engine->arena, "%s/" SERVICE_SOCKET, folder)) : -1;
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return;
    AUTO_CLOSE int service = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    fd_close(&fd);
    if (syscall(SYS_pidfd_send_signal, service, SIGTERM, NULL, 0) == 0)
        poll(&(struct pollfd){.fd = service, .events = POLLIN}, 1, SERVICE_START_MS);
}
