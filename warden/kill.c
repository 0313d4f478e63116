#include "warden/kill.h"

#include "base/file.h"
#include "warden/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_ANCESTORS = 4096 };

static long status_of(long pid, const char *key)
{
    AUTO_CLOSE int folder = proc_open((pid_t)pid, "", O_PATH);
    return proc_number(folder, "status", key, 10);
}

/* The monitor above a process, given its parent. A monitor outlives all its job, so that is the
 * ancestor just below the warden. 0 for the warden and its own children. */
static long job_above(long parent)
{
    long monitor = 0;
    for (int level = 0; parent > getpid() && level < MAX_ANCESTORS; level++) {
        monitor = parent;
        parent = status_of(monitor, "PPid");
    }
    return parent == getpid() ? monitor : 0;
}

/* The process is judged and signalled through one descriptor, so its pid cannot be reused between.
 */
static bool send_across(long own_job, long pid, int signal)
{
    AUTO_CLOSE int process = proc_open((pid_t)pid, "", O_RDONLY | O_DIRECTORY);
    long job = job_above(proc_number(process, "status", "PPid", 10));
    return job && job != own_job && syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

/* `group` is 1 for every process, as in kill(-1). */
static bool send_to_group(long own_job, long group, int signal)
{
    bool sent = false;
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = proc_next(processes));)
        if (group == 1 || getpgid(pid) == group)
            sent |= send_across(own_job, pid, signal);
    if (processes)
        closedir(processes);
    return sent;
}

/* The descriptor is a pidfd or a folder of /proc. */
static long pid_behind(const struct call *call)
{
    AUTO_CLOSE int fd = call_take_fd(call);
    char info[40];
    (void)snprintf(info, sizeof info, "/proc/self/fdinfo/%d", fd);
    long pid = proc_number(AT_FDCWD, info, "Pid", 10);
    return pid > 0 ? pid : proc_number(fd, "status", "Pid", 10);
}

void kill_mediate(const struct call *call)
{
    bool by_number = call->number == SYS_kill;
    long target = by_number ? (pid_t)call->args[0] : pid_behind(call);
    long own_job = job_above(status_of(call->thread, "PPid"));
    int signal = (int)call->args[1];
    bool sent = false;
    if (own_job && call_is_waiting(call) && (target > 0 || by_number))
        sent = target > 0 ? send_across(own_job, target, signal)
                          : send_to_group(own_job, -target, signal);
    if (sent && target != -1)
        call_answer(call, 0);
    else
        call_continue(call);
}

pid_t kill_highest_pid(void)
{
    pid_t highest = 0;
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = proc_next(processes));)
        highest = pid > highest ? pid : highest;
    if (processes)
        closedir(processes);
    return highest;
}
