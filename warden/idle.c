#include "warden/idle.h"

#include "base/file.h"
#include "warden/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* The counts of a process that nobody waits for are lost, so there must have been none. */
static bool is_newest(pid_t pid)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, PATH_MAX, &text))
        return false;
    struct str line = str_trim(buf_str(&text));
    uint64_t newest;
    return str_to_u64(str_skip(line, str_find_last(line, ' ') + 1), UINT32_MAX, &newest) &&
           newest == (uint64_t)pid;
}

/* A process's count includes its reaped children, and its thread's does not. It may read them only
 * while it is dumpable; by now no workload is there to take advantage of that. */
static bool children_called_write(void)
{
    prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
    long all = proc_number(AT_FDCWD, "/proc/self/io", "wchar", 10);
    long own = proc_number(AT_FDCWD, "/proc/thread-self/io", "wchar", 10);
    prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
    return all < 0 || all != own;
}

bool idle_was(pid_t command)
{
    struct rusage usage; /* it shows writes to a mapped file */
    return getrusage(RUSAGE_CHILDREN, &usage) == 0 && !usage.ru_oublock && is_newest(command) &&
           !children_called_write();
}
