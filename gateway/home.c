#include "gateway/home.h"

#include "base/executable.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/paths.h"
#include "base/unix_socket.h"
#include "drivers/kubernetes/kubeconfig.h"
#include "net/company.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANDOVER_MS = 20000, PAUSE_US = 1000, FEWEST_DESCRIPTORS = 128 };

/* Nothing of the caller's reaches the keeper but the two descriptors and `env`. */
static _Noreturn void become_keeper(char **env, int folder, int listener)
{
    folder = fcntl(folder, F_DUPFD, GATEWAY_LISTENER_FD + 1);
    listener = fcntl(listener, F_DUPFD, GATEWAY_LISTENER_FD + 1);
    int null = open("/dev/null", O_RDWR);
    const int sources[] = {null, null, null, folder, listener};
    for (int fd = 0; fd <= GATEWAY_LISTENER_FD; fd++)
        if (dup2(sources[fd], fd) < 0)
            _exit(EXIT_FAILURE);
    fd_close_others(GATEWAY_LISTENER_FD + 1, NULL, 0);
    execve(OWN_EXECUTABLE, (char *[]){"ultari", "gateway", "serve", NULL}, env);
    _exit(EXIT_FAILURE);
}

/* By way of a child that exits at once, so the keeper is nobody's child and leads no session. */
static bool spawn_keeper(const char *state, int folder, int listener)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    char **env = NULL;
    size_t count = 0;
    *ARENA_PUSH(&arena, env, count) = arena_printf(&arena, "ULTARI_HOME=%s", state);
    /* Token refresh must get past a company proxy, and the API's sandboxes to the user's cluster.
     */
    const char *const *const lists[] = {company_variables, kubeconfig_variables};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const char *const *name = lists[i]; *name; name++)
            if (getenv(*name))
                *ARENA_PUSH(&arena, env, count) =
                    arena_printf(&arena, "%s=%s", *name, getenv(*name));
    *ARENA_PUSH(&arena, env, count) = NULL;
    pid_t child = fork();
    if (child == 0) {
        if (setsid() >= 0 && fork() == 0)
            become_keeper(env, folder, listener);
        _exit(EXIT_SUCCESS);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return child > 0;
}

/* The gateway inherits the limit, and one that can accept nothing would stall every command. */
static bool check_descriptor_limit(struct err *err)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_max >= FEWEST_DESCRIPTORS ||
           fail(err,
                "the gateway cannot work with %ju open files; raise 'ulimit -Hn' to %d or more",
                (uintmax_t)limit.rlim_max, FEWEST_DESCRIPTORS);
}

/* With the lock held. */
static int start_and_connect(const char *state, int folder, struct err *err)
{
    if (!check_descriptor_limit(err))
        return -1;
    AUTO_CLOSE int listener = unix_listen(folder, GATEWAY_SOCKET);
    AUTO_CLOSE int fd = listener < 0 ? -1 : unix_connect(folder, GATEWAY_SOCKET);
    if (fd >= 0 && spawn_keeper(state, folder, listener))
        return fd_take(&fd);
    err_set_errno(err, "cannot start the gateway at %s/" GATEWAY_SOCKET, state);
    return -1;
}

static bool check_private(const char *state, int folder, struct err *err)
{
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return fail_errno(err, "cannot open the state folder %s", state);
    if (info.st_uid != geteuid())
        return fail(err,
                    "the state folder %s belongs to another user; set ULTARI_HOME to one of yours",
                    state);
    if (info.st_mode & S_IWOTH)
        return fail(err, "anyone may write in the state folder %s; chmod it 700", state);
    return true;
}

static int reach(const char *state, int folder, bool may_start, bool *absent, struct err *err)
{
    for (uint64_t deadline = clock_monotonic_ms() + HANDOVER_MS; clock_monotonic_ms() < deadline;) {
        int fd = unix_connect(folder, GATEWAY_SOCKET);
        if (fd >= 0)
            return fd;
        if (errno != ENOENT && errno != ECONNREFUSED) {
            err_set_errno(err, "cannot connect to %s/" GATEWAY_SOCKET, state);
            return -1;
        }
        if (flock(folder, LOCK_EX | LOCK_NB) == 0) {
            *absent = !may_start;
            return may_start ? start_and_connect(state, folder, err) : -1;
        }
        if (errno != EWOULDBLOCK) {
            err_set_errno(err, "cannot lock the state folder %s", state);
            return -1;
        }
        /* A gateway is about to listen, or about to exit. */
        usleep(PAUSE_US);
    }
    err_set(err, "a gateway holds %s but does not listen; end the 'ultari gateway serve' processes",
            state);
    return -1;
}

int home_connect(bool may_start, bool *absent, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *state;
    *absent = false;
    /* One started here would know no sandbox, and keep keys where the workload reads them. */
    if (getenv("OPENSHELL_SANDBOX") && !getenv("ULTARI_HOME")) {
        err_set(err, "this is inside a sandbox, which cannot reach the gateway; run the command "
                     "outside, or set ULTARI_HOME for a separate one");
        return -1;
    }
    if (!paths_state(&arena, &state, err) || (may_start && !dir_create(state, 0700, err)))
        return -1;
    AUTO_CLOSE int folder = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *absent = folder < 0 && errno == ENOENT && !may_start;
    int fd = check_private(state, folder, err) ? reach(state, folder, may_start, absent, err) : -1;
    if (*absent)
        err_set(err, "the gateway is not running; start it with 'ultari gateway start'");
    return fd;
}

bool home_await_exit(struct err *err)
{
    bool absent;
    struct err cause;
    AUTO_CLOSE int successor = home_connect(false, &absent, &cause);
    return successor >= 0 || absent || fail(err, "%s", cause.text);
}
