#include "warden/idle.h"

#include "warden/proc.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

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

/* The counts of a process that nobody waits for are lost, so there must have been none. */
bool idle_was(pid_t command)
{
    struct rusage usage; /* it shows writes to a mapped file */
    return getrusage(RUSAGE_CHILDREN, &usage) == 0 && !usage.ru_oublock &&
           proc_newest() == command && !children_called_write();
}
