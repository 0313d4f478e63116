#include "gateway/own_child.h"

#include "base/executable.h"
#include "base/file.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

bool own_child_start(const char *verb, struct str input, int output, int errors, pid_t *child)
{
    AUTO_CLOSE int source = memfd_create("input", MFD_CLOEXEC);
    if (source < 0 || !fd_write_all(source, input) || lseek(source, 0, SEEK_SET) < 0)
        return false;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attr;
    posix_spawnattr_init(&attr);
    posix_spawnattr_setsigmask(&attr, &none);
    posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    const int streams[] = {source, output, errors};
    int error = 0;
    for (int fd = 0; !error && fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0)
            error = posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    if (!error)
        error = posix_spawn(child, OWN_EXECUTABLE, &actions, &attr,
                            (char *[]){"ultari", "sandbox", (char *)verb, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return !error;
}
