#include "gateway/keeper.h"

#include "base/file.h"
#include "base/paths.h"
#include "gateway/gateway.h"
#include "gateway/home.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STEADY_MS = 2000, /* a process that lived this long did not die of starting */
    FIRST_DELAY_MS = 5,
    LONGEST_DELAY_MS = 500,
    MOST_QUICK_DEATHS = 12,
    LARGEST_LOG = 1 << 20,
};

static bool was_started_by_client(void)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    return getsockopt(GATEWAY_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0 &&
           listening;
}

static void open_log(void)
{
    AUTO_CLOSE int log = openat(GATEWAY_FOLDER_FD, GATEWAY_LOG,
                                O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (log < 0)
        return;
    if (lseek(log, 0, SEEK_END) > LARGEST_LOG)
        (void)!ftruncate(log, 0);
    dup2(log, STDERR_FILENO);
}

/* Undoes what exec leaves of the process that started us. */
static bool isolate(const sigset_t *awaited, struct err *err)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, number == SIGPIPE || number == SIGXFSZ ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, awaited, NULL);
    umask(077);
    fd_raise_limit();
    prctl(PR_SET_NAME, "ultari");
    open_log();
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || chdir("/") < 0 ||
        fcntl(GATEWAY_FOLDER_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(GATEWAY_LISTENER_FD, F_SETFD, FD_CLOEXEC) < 0)
        return fail_errno(err, "cannot isolate the gateway");
    return true;
}

/* Waits for the child to end, and says whether another should follow. */
static bool ended_abnormally(pid_t child, const sigset_t *awaited)
{
    bool told_to_stop = false;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, NULL);
        if (number > 0 && number != SIGCHLD) {
            told_to_stop = true;
            kill(child, SIGTERM);
        }
    }
    if (WIFSIGNALED(status))
        report("the gateway (process %d) died of signal %d", child, WTERMSIG(status));
    return status != 0 && !told_to_stop;
}

/* False if told to stop meanwhile. */
static bool back_off(unsigned quick_deaths)
{
    size_t delay_ms = size_min((size_t)FIRST_DELAY_MS << quick_deaths, LONGEST_DELAY_MS);
    struct timespec delay = {.tv_nsec = quick_deaths > 1 ? (long)delay_ms * 1000000 : 0};
    sigset_t stops = gateway_stop_signals();
    return sigtimedwait(&stops, NULL, &delay) < 0;
}

int gateway_keep(struct err *err)
{
    if (!was_started_by_client()) {
        err_set(err, "this command is internal; use 'ultari gateway start'");
        return EXIT_FAILURE;
    }
    AUTO_ARENA struct arena arena = {0};
    const char *state;
    sigset_t awaited = gateway_stop_signals();
    sigaddset(&awaited, SIGCHLD);
    if (!isolate(&awaited, err) || !paths_state(&arena, &state, err))
        return EXIT_FAILURE;

    for (unsigned quick_deaths = 0; quick_deaths < MOST_QUICK_DEATHS;) {
        uint64_t started = clock_monotonic_ms();
        pid_t child = fork();
        if (child == 0)
            return gateway_serve(state, GATEWAY_FOLDER_FD, GATEWAY_LISTENER_FD);
        if (child > 0 && !ended_abnormally(child, &awaited))
            return EXIT_SUCCESS;
        quick_deaths = clock_monotonic_ms() - started < STEADY_MS ? quick_deaths + 1 : 0;
        if (!back_off(quick_deaths))
            return EXIT_SUCCESS;
    }
    err_set(err, "the gateway keeps dying; the next command will start it again");
    return EXIT_FAILURE;
}
