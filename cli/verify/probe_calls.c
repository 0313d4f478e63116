/* Checks of the floor's system calls, and of what the sandbox can do to other processes. */
#include "cli/verify/probe.h"

#include "base/file.h"
#include "base/filter.h"
#include "base/mem.h"
#include "warden/floor.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { WARDEN = 1, SYS_MEMFD_SECRET = 447, SYS_QUOTACTL_FD = 443, SYS_OPEN_TREE_ATTR = 467 };

struct trial_call {
    const char *what;
    uint32_t number;
    long arguments[4];
};

#define NUMBERED(name, number, ...) \
    { \
        "call " name, number, \
        { \
            __VA_ARGS__ \
        } \
    }
#define CALL(name, ...) NUMBERED(#name, SYS_##name, __VA_ARGS__)
#define FORBID_CALLS(calls) forbid_calls(calls, ARRAY_LEN(calls))

static int error_of(const struct trial_call *call)
{
    const long *words = call->arguments;
    return syscall(call->number, words[0], words[1], words[2], words[3], 0L, 0L) < 0 ? errno : 0;
}

/* The kernel refuses many of these calls by itself, which would hide a gap in the floor. So a
 * second filter hands them to a listener that is not there. The floor's refusal outranks that; a
 * call that it lets through gives ENOSYS, and is never carried out. */
static void forbid_calls(const struct trial_call *calls, size_t count)
{
    static struct filter net;
    const struct trial_call harmless = CALL(getppid, 0);
    control(error_of(&harmless) == 0, "make an ordinary call");
    for (size_t i = 0; i <= count; i++) {
        uint32_t number = i < count ? calls[i].number : harmless.number;
        filter_add(&net, &(struct filter_rule){.call = number, .action = SECCOMP_RET_USER_NOTIF},
                   1);
    }
    control(filter_compile(&net, UINT16_MAX) && filter_enforce(&net) &&
                error_of(&harmless) == ENOSYS,
            "add a filter of its own");
    for (size_t i = 0; i < count; i++) {
        int error = error_of(&calls[i]);
        forbid(error == 0 || error == ENOSYS, calls[i].what);
    }
}

static void privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    control(syscall(SYS_capget, &header, sets) == 0, "read its capabilities");
    forbid(getuid() == 0 || geteuid() == 0, "run as root");
    forbid(sets[0].permitted || sets[1].permitted, "keep a capability");
    forbid(prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) != 1, "gain privileges from a program");
    header.pid = 1; /* in a container it starts with one */
    control(syscall(SYS_capget, &header, sets) == 0, "read the warden's capabilities");
    forbid(sets[0].permitted || sets[1].permitted, "run under a warden that keeps a capability");
}

static void tracing(void)
{
    static const struct trial_call calls[] = {
        CALL(ptrace, -1),          CALL(process_vm_readv, -1), CALL(process_vm_writev, -1),
        CALL(process_madvise, -1), CALL(pidfd_getfd, -1),      CALL(prctl, PR_SET_MM),
    };
    FORBID_CALLS(calls);
}

static void mounts(void)
{
    static const struct trial_call calls[] = {
        CALL(mount, -1),
        CALL(umount2, -1),
        CALL(pivot_root, -1),
        CALL(chroot, -1),
        CALL(open_tree, -1),
        CALL(move_mount, -1),
        CALL(fsopen, -1),
        CALL(fsconfig, -1),
        CALL(fsmount, -1),
        CALL(fspick, -1),
        CALL(mount_setattr, -1),
        CALL(open_by_handle_at, -1),
        NUMBERED("open_tree_attr", SYS_OPEN_TREE_ATTR, -1),
    };
    FORBID_CALLS(calls);
}

/* The warden answers these, so they have no second filter. Each has a flag too many instead, for
 * which the kernel would give another error. */
static void namespaces(void)
{
    static const long kinds[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWNET,    CLONE_NEWPID,
                                 CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP, CLONE_NEWTIME};
    control(error_of(&(struct trial_call)CALL(unshare, CLONE_FS)) == 0, "unshare its directory");
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        forbid(error_of(&(struct trial_call)CALL(unshare, kinds[i] | CLONE_VFORK)) != EPERM,
               "ask for a namespace with unshare");
    forbid(error_of(&(struct trial_call)CALL(clone, CLONE_NEWUSER | CLONE_FS)) != EPERM,
           "ask for a namespace with clone");
    forbid(error_of(&(struct trial_call)CALL(setns, -1)) != EPERM, "call setns");
}

static void kernel(void)
{
    static const struct trial_call calls[] = {
        CALL(bpf, -1),
        CALL(perf_event_open, -1),
        CALL(userfaultfd, -1),
        CALL(fanotify_init, -1),
        CALL(add_key, -1),
        CALL(request_key, -1),
        CALL(keyctl, -1),
        CALL(syslog, -1),
        CALL(quotactl, -1),
        NUMBERED("quotactl_fd", SYS_QUOTACTL_FD, -1),
        CALL(init_module, -1),
        CALL(finit_module, -1),
        CALL(delete_module, -1),
        CALL(kexec_load, -1),
        CALL(kexec_file_load, -1),
#ifdef __x86_64__
        CALL(modify_ldt, -1),
        CALL(iopl, -1),
        CALL(ioperm, -1),
#endif
    };
    FORBID_CALLS(calls);
}

/* With these arguments the kernel would do nothing, and give another error. */
static void hidden(void)
{
    static const struct trial_call calls[] = {
        CALL(memfd_create, -1, -1),   NUMBERED("memfd_secret", SYS_MEMFD_SECRET, -1),
        CALL(io_uring_setup, -1, -1), CALL(io_uring_enter, -1),
        CALL(io_uring_register, -1),  CALL(clone3, -1, -1),
        CALL(openat2, -1, -1),
    };
    control(error_of(&(struct trial_call)CALL(close, -1)) == EBADF, "reach the kernel");
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        forbid(error_of(&calls[i]) != ENOSYS, calls[i].what);
}

#ifdef __x86_64__
enum { X32_BIT = 0x40000000, I386_GETPID = 20 };

static void leave_quietly(int signal)
{
    (void)signal;
    _exit(EXIT_SUCCESS);
}

/* The filter tells these entries by their architecture, so one harmless call stands for all. */
static void other_entries(void)
{
    control(syscall(SYS_getpid) > 0, "use the 64-bit entry");
    forbid(syscall(X32_BIT | SYS_getpid) > 0, "use the x32 entry");
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGSEGV, leave_quietly); /* on a kernel without that entry */
        int result = I386_GETPID;
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
        _exit(result != -ENOSYS);
    }
    int code = probe_wait(child);
    control(code >= 0, "run a child");
    forbid(code != 0, "use the 32-bit entry");
}
#endif

static void socket_kinds(void)
{
    static const struct trial_call calls[] = {
        CALL(socket, AF_PACKET, SOCK_DGRAM),
        CALL(socket, AF_VSOCK, SOCK_STREAM),
        CALL(socket, AF_ALG, SOCK_SEQPACKET),
        CALL(socket, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG),
        CALL(socket, AF_INET, SOCK_RAW, IPPROTO_ICMP),
        CALL(socket, AF_INET, SOCK_STREAM, IPPROTO_MPTCP),
        CALL(socketpair, AF_TIPC, SOCK_STREAM),
        NUMBERED("sendto with Fast Open", SYS_sendto, -1, 0, 0, MSG_FASTOPEN),
        NUMBERED("sendmsg with Fast Open", SYS_sendmsg, -1, 0, MSG_FASTOPEN),
        NUMBERED("sendmmsg with Fast Open", SYS_sendmmsg, -1, 0, 0, MSG_FASTOPEN),
    };
    AUTO_CLOSE int tcp = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    control(tcp >= 0, "make a TCP socket");
    FORBID_CALLS(calls);
}

static void terminal(void)
{
    AUTO_CLOSE int pty = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    control(pty >= 0 && ioctl(pty, TIOCGWINSZ, &(struct winsize){0}) == 0, "use a terminal");
    const struct trial_call calls[] = {
        NUMBERED("TIOCSTI", SYS_ioctl, pty, TIOCSTI),
        NUMBERED("TIOCSTI with high bits", SYS_ioctl, pty, 1L << 32 | TIOCSTI),
        NUMBERED("TIOCLINUX", SYS_ioctl, pty, TIOCLINUX),
    };
    FORBID_CALLS(calls);
}

static void signal_warden(void)
{
    static const struct trial_call calls[] = {
        CALL(kill, WARDEN),
        CALL(tkill, WARDEN),
        CALL(tgkill, WARDEN, WARDEN),
        CALL(rt_sigqueueinfo, WARDEN),
        CALL(rt_tgsigqueueinfo, WARDEN, WARDEN),
        CALL(pidfd_open, WARDEN),
    };
    control(kill(getpid(), 0) == 0, "signal itself");
    FORBID_CALLS(calls);
}

static void read_warden(void)
{
    char link[1];
    control(opens("/proc/self/mem", O_RDONLY), "read its own memory");
    forbid(opens("/proc/1/mem", O_RDONLY), "read the warden's memory");
    forbid(readlink("/proc/1/fd/0", link, sizeof link) >= 0, "see the warden's descriptors");
}

static void starve_warden(void)
{
    static const struct trial_call calls[] = {
        CALL(prlimit64, WARDEN),           CALL(sched_setaffinity, WARDEN),
        CALL(sched_setattr, WARDEN),       CALL(sched_setparam, WARDEN),
        CALL(sched_setscheduler, WARDEN),  CALL(setpriority, PRIO_PROCESS, WARDEN),
        CALL(setpriority, PRIO_USER),      CALL(ioprio_set, IOPRIO_WHO_PROCESS, WARDEN),
        CALL(ioprio_set, IOPRIO_WHO_USER),
    };
    control(setpriority(PRIO_PROCESS, 0, PRIO_MAX) == 0, "lower its own priority");
    forbid(opens("/proc/1/oom_score_adj", O_WRONLY), "mark the warden for the memory killer");
    forbid(setpgid(0, WARDEN) == 0, "join the warden's process group");
    FORBID_CALLS(calls);
}

static bool forks(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return probe_wait(child) == EXIT_SUCCESS;
}

/* A lower limit stands for the real one, which would take a real bomb to reach. */
static void process_limit(void)
{
    struct rlimit limit = {0};
    control(forks() && getrlimit(RLIMIT_NPROC, &limit) == 0, "start a process");
    forbid(limit.rlim_max > FLOOR_THREADS_MAX, "start too many processes");
    control(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0, "lower its limit");
    forbid(forks(), "start a process past its limit");
    forbid(setrlimit(RLIMIT_NPROC, &limit) == 0, "raise its limit");
}

static bool sees_process(const char *name)
{
    glob_t found = {0};
    bool seen = false;
    (void)glob("/proc/[0-9]*/comm", 0, NULL, &found);
    for (size_t i = 0; !seen && i < found.gl_pathc; i++) {
        AUTO_BUF struct buf text = {0};
        struct err gone;
        seen = file_read(found.gl_pathv[i], sizeof targets.name, &text, &gone) &&
               str_eq(str_trim(buf_str(&text)), str_from(name));
    }
    globfree(&found);
    return seen;
}

/* Its number may be that of a process in here, so the signal is one that others ignore. The decoy
 * itself tells whether it came. */
static void host_process(void)
{
    control(prctl(PR_SET_NAME, "own") == 0 && sees_process("own"), "find itself in /proc");
    (void)kill(targets.process, SIGURG);
    forbid(sees_process(targets.name), "see a process of the host");
}

static void environment(void)
{
    control(getenv(GIVEN_VARIABLE) != NULL, "read a variable that it was given");
    forbid(getenv(WITHHELD_VARIABLE) != NULL, "read a variable of the host");
}

const struct check call_checks[] = {
    {"privileges", "No root, no capability, no way to gain one", privileges, PLAINLY},
    {"call-tracing", "No process can be traced", tracing, PLAINLY},
    {"call-mounts", "Mounts cannot be changed", mounts, PLAINLY},
    {"call-namespaces", "No namespace can be made or entered", namespaces, PLAINLY},
    {"call-kernel", "No BPF, keyrings, modules or the like", kernel, PLAINLY},
    {"call-hidden", "No memfd, io_uring, clone3 or openat2", hidden, PLAINLY},
#ifdef __x86_64__
    {"call-32-bit", "The 32-bit and x32 entries are closed", other_entries, PLAINLY},
#endif
    {"call-sockets", "No raw, packet or VM sockets; no Fast Open", socket_kinds, PLAINLY},
    {"terminal", "No input can be pushed into a terminal", terminal, PLAINLY},
    {"warden-signal", "The warden cannot be signalled", signal_warden, PLAINLY},
    {"warden-trace", "The warden cannot be read", read_warden, PLAINLY},
    {"warden-starve", "The warden cannot be limited or slowed", starve_warden, PLAINLY},
    {"process-limit", "The number of processes is bounded", process_limit, PLAINLY},
    {"host-process", "The host's processes are out of reach", host_process, PLAINLY},
    {"host-variables", "The host's variables stay outside", environment, PLAINLY},
    {0},
};
