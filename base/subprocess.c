#include "base/subprocess.h"

#include "base/file.h"
#include "base/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Time for a person to type a passphrase. */
enum { COMMAND_MS = 60000, READ_SIZE = 4096 };

static bool spawn(char *const *argv, int input, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool spawned = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
                   posix_spawnp(child, argv[0], &actions, NULL, argv, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return spawned;
}

/* Reads until the program has ended: an agent that it started may keep the pipe open. */
static bool collect(int pipe, int process, size_t limit, struct buf *output)
{
    struct pollfd ready[] = {{.fd = pipe, .events = POLLIN}, {.fd = process, .events = POLLIN}};
    uint64_t deadline = clock_monotonic_ms() + COMMAND_MS;
    for (uint64_t now; (now = clock_monotonic_ms()) < deadline && output->len <= limit;) {
        if (poll(ready, ARRAY_LEN(ready), (int)(deadline - now)) <= 0)
            continue;
        if (!ready[0].revents)
            return true;
        ssize_t count = read(pipe, buf_reserve(output, READ_SIZE), READ_SIZE);
        if (count > 0)
            output->len += (size_t)count;
        else
            ready[0].fd = -1;
    }
    return false;
}

/* A pipe that yields the text, and then its end. */
static int pipe_of(struct str text)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    return fd_write_all(writer, text) ? fd_take(&reader) : -1;
}

bool subprocess_run(char *const *argv, struct str input, size_t limit, struct buf *output)
{
    AUTO_CLOSE int source = pipe_of(input);
    int ends[2];
    if (source < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    pid_t child;
    if (!spawn(argv, source, writer, &child))
        return false;
    fd_close(&writer);
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, child, 0);
    if (process < 0 || !collect(reader, process, limit, output))
        kill(child, SIGKILL);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

void subprocess_attributes(posix_spawnattr_t *attr, short flags)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(attr);
    posix_spawnattr_setsigmask(attr, &none);
    posix_spawnattr_setsigdefault(attr, &all);
    posix_spawnattr_setflags(attr, flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}
