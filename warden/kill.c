#include "warden/kill.h"

#include "base/file.h"
#include "warden/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_ANCESTORS = 4096 };

/* The flags of pidfd_send_signal(), from Linux 6.9. */
enum { TO_THREAD = 1 << 0, TO_PROCESS = 1 << 1, TO_GROUP = 1 << 2 };

struct sending {
    long own_job;
    int signal;
    const siginfo_t *details; /* or NULL */
    unsigned flags;
};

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
static bool send_across(const struct sending *sending, long pid)
{
    AUTO_CLOSE int process = proc_open((pid_t)pid, "", O_RDONLY | O_DIRECTORY);
    long job = job_above(proc_number(process, "status", "PPid", 10));
    return job && job != sending->own_job &&
           syscall(SYS_pidfd_send_signal, process, sending->signal, sending->details,
                   sending->flags) == 0;
}

/* `group` is 1 for every process, as in kill(-1). */
static bool send_to_group(const struct sending *sending, long group)
{
    bool sent = false;
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = proc_next(processes));)
        if (group == 1 || getpgid(pid) == group)
            sent |= send_across(sending, pid);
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

/* Gives the target of a pidfd_send_signal() as kill() would name it, or 0 if it has none. */
static long read_pidfd_call(const struct call *call, struct sending *sending, siginfo_t *details)
{
    long pid = pid_behind(call);
    unsigned flags = (unsigned)call->args[3];
    if (pid <= getpid() ||
        (call->args[2] && call_read(call, call->args[2], details, sizeof *details) < 0))
        return 0;
    sending->details = call->args[2] ? details : NULL;
    sending->flags = flags == TO_GROUP ? 0 : flags;
    if (flags == TO_GROUP)
        return -pid;
    return flags == 0 || flags == TO_THREAD || flags == TO_PROCESS ? pid : 0;
}

void kill_mediate(const struct call *call)
{
    siginfo_t details;
    struct sending sending = {.own_job = job_above(status_of(call->thread, "PPid")),
                              .signal = (int)call->args[1]};
    long target =
        call->number == SYS_kill ? (pid_t)call->args[0] : read_pidfd_call(call, &sending, &details);
    bool sent = false;
    if (sending.own_job && target && call_is_waiting(call))
        sent = target > 0 ? send_across(&sending, target) : send_to_group(&sending, -target);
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
