/* The host runs no Lua and sees no call: it only gives each socket that it is sent to a worker. */
#include "base/file.h"
#include "base/passed_fds.h"
#include "plugins/script.h"
#include "plugins/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOST_SOCKET = STDIN_FILENO, MOST_WORKERS = 32 };

/* Returns an error number. */
static int spawn_host(int socket, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, HOST_SOCKET);
    if (!error)
        error = posix_spawn(child, "/proc/self/exe", &actions, NULL,
                            (char *[]){"ultari", "script-host", NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

bool script_host_start(int *host, struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "cannot start the Lua host");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    pid_t child = -1;
    errno = spawn_host(theirs, &child);
    if (errno)
        return fail_errno(err, "cannot start the Lua host");
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    *host = fd_take(&ours);
    return true;
}

static bool isolate(void)
{
    sigset_t none;
    sigemptyset(&none);
    fd_close_others(HOST_SOCKET + 1, NULL, 0);
    (void)signal(SIGCHLD, SIG_DFL);
    return prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NAME, "ultari-lua") == 0 &&
           sigprocmask(SIG_SETMASK, &none, NULL) == 0 && chdir("/") == 0 && setsid() >= 0;
}

/* Past the limit, calls wait in the socket's queue. */
static void serve(void)
{
    for (size_t workers = 0;;) {
        while (workers && waitpid(-1, NULL, workers < MOST_WORKERS ? WNOHANG : 0) > 0)
            workers--;
        poll(&(struct pollfd){.fd = HOST_SOCKET, .events = POLLIN}, 1, -1);
        char byte;
        struct passed_fds passed;
        ssize_t count = passed_fds_receive(HOST_SOCKET, &byte, 1, &passed);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (count <= 0)
            return;
        pid_t worker = passed.count == 1 ? fork() : -1;
        if (worker == 0) {
            close(HOST_SOCKET);
            script_worker_main(passed.fds[0]);
        }
        workers += worker > 0;
        passed_fds_close(&passed);
    }
}

int script_host_main(void)
{
    int type;
    if (getsockopt(HOST_SOCKET, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 ||
        type != SOCK_SEQPACKET) {
        report("this command is internal; see 'ultari profile test'");
        return EXIT_FAILURE;
    }
    if (!isolate())
        return EXIT_FAILURE;
    if (fork() == 0)
        serve();
    return EXIT_SUCCESS;
}
