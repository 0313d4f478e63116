/* The guest's init: builds the fence, starts the warden in it, then is the inner bridge. The
 * machine is switched off as soon as it loses the warden or the host. */
#include "drivers/vm/vm.h"

#include "base/file.h"
#include "base/msg_process.h"
#include "base/small_file.h"
#include "drivers/carrier/bridge.h"
#include "drivers/fence/cgroup.h"
#include "drivers/fence/tree.h"
#include "drivers/vm/guest_root.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <linux/module.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define CGROUPS "/sys/fs/cgroup"

enum {
    MAX_PLAN = 64 << 20,
    MAX_FILES = 1 << 20,
    PORT_WAIT_MS = 20000,
    CLOCK_PERIOD_MS = 10000,
    CLOCK_SLACK_MS = 50,
};

struct guest {
    struct loop loop;
    struct wire wire; /* holds the plan's memory */
    struct buf plan_bytes;
    struct boot_plan plan;
    struct timer clock;
    struct cgroup cgroup;
    int warden_end;
};

static bool mount_new(const char *type, const char *path)
{
    (void)mkdir(path, 0755);
    return mount(type, path, type, MS_NOSUID, NULL) == 0;
}

static bool load_modules(const char *const *modules, struct err *err)
{
    for (; *modules; modules++) {
        AUTO_CLOSE int fd = open(*modules, O_RDONLY | O_CLOEXEC);
        int flags = str_ends(str_from(*modules), STR(".ko")) ? 0 : MODULE_INIT_COMPRESSED_FILE;
        if (syscall(SYS_finit_module, fd, "", flags) < 0)
            return fail(err,
                        "the guest cannot load %s (%s); name another kernel in the setting "
                        "vm_kernel",
                        *modules + 1, strerror(errno));
    }
    return true;
}

static bool prepare_system(const struct boot_plan *plan, struct err *err)
{
    umask(0);
    if (!mount_new("proc", "/proc") || !mount_new("sysfs", "/sys") ||
        !mount_new("devtmpfs", "/dev") || !identity_raise_loopback() ||
        !small_file_set(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") ||
        sethostname(plan->host_name, strlen(plan->host_name)) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_FILES, MAX_FILES}) < 0)
        return fail_errno(err, "cannot prepare the guest");
    /* Where the kernel has Yama. The warden is an ancestor of all that it looks into. */
    small_file_set(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", "1");
    return load_modules(plan->modules, err);
}

static bool make_limits(struct guest *guest, int *memory_events, struct err *err)
{
    const struct spec_limits *limits = &guest->plan.limits;
    if ((limits->cpu_millis || limits->memory_bytes) &&
        (!mount_new("cgroup2", CGROUPS) ||
         !small_file_set(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+cpu +memory")))
        return fail(err, "the guest's kernel has no control groups for --cpu and --memory; name "
                         "another in the setting vm_kernel");
    return cgroup_create(&guest->cgroup, limits, memory_events, err);
}

/* The machine has one port. It appears a moment after its driver, and hangs up until the host has
 * said that it is there. */
static int open_port(struct err *err)
{
    AUTO_CLOSE int port = -1;
    for (uint64_t end = clock_monotonic_ms() + PORT_WAIT_MS; clock_monotonic_ms() < end;) {
        glob_t found = {0};
        if (port < 0 && glob("/dev/vport*", 0, NULL, &found) == 0)
            port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
        globfree(&found);
        if (port >= 0 && poll(&(struct pollfd){.fd = port}, 1, 0) == 0)
            return fd_take(&port);
        poll(NULL, 0, 2);
    }
    err_set(err, "the guest has no channel to the host; its kernel needs CONFIG_VIRTIO_CONSOLE");
    return -1;
}

/* The guest's clock starts up to a second off and stands still while the host sleeps, yet the host
 * stamps the files. So a folder of the host's that nothing else uses is touched, and looked at. */
static void follow_host_clock(struct timer *timer)
{
    const char *folder = GUEST_TREE "/dev/shm";
    struct stat host;
    if (utimensat(AT_FDCWD, folder, NULL, 0) == 0 && stat(folder, &host) == 0) {
        int64_t host_ms = host.st_mtim.tv_sec * 1000 + host.st_mtim.tv_nsec / 1000000;
        int64_t ahead = (int64_t)clock_wall_ms() - host_ms;
        /* A slow answer makes the guest seem ahead. */
        if (ahead < -CLOCK_SLACK_MS || ahead > 1000 || !timer->due)
            clock_settime(CLOCK_REALTIME, &host.st_mtim);
    }
    timer_start(&CONTAINER_OF(timer, struct guest, clock)->loop, timer, CLOCK_PERIOD_MS);
}

static int run_warden(void *argument)
{
    const struct guest *guest = argument;
    const struct boot_plan *plan = &guest->plan;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (cgroup_join(&guest->cgroup) && dup2(null, STDIN_FILENO) >= 0 &&
        dup2(null, STDOUT_FILENO) >= 0 && dup2(guest->warden_end, WARDEN_CHANNEL_FD) >= 0 &&
        chdir(GUEST_ROOT) == 0 && chroot(".") == 0 &&
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
        setsid() >= 0 && setgroups(0, NULL) == 0 && setgid(plan->gid) == 0 &&
        setuid(plan->uid) == 0)
        execve(TREE_WARDEN, (char *[]){TREE_WARDEN, "warden", NULL}, (char *[]){NULL});
    report("cannot start the warden in the guest: %s", strerror(errno));
    return EXIT_FAILURE;
}

static bool start_warden(struct guest *guest, int *channel, struct err *err)
{
    static _Alignas(16) char stack[64 << 10];
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start the warden in the guest");
    *channel = ends[0];
    guest->warden_end = ends[1];
    umask(022);
    pid_t pid = clone(run_warden, stack + sizeof stack, CLONE_NEWPID | SIGCHLD, guest);
    fd_close(&guest->warden_end);
    return pid > 0 || fail_errno(err, "cannot start the warden in the guest");
}

static bool run(struct guest *guest, struct err *err)
{
    if (!loop_init(&guest->loop, err) || !file_read(BOOT_PLAN, MAX_PLAN, &guest->plan_bytes, err))
        return false;
    guest->wire.in = buf_str(&guest->plan_bytes);
    if (!wire_decode(&guest->wire, boot_plan_layout, &guest->plan))
        return fail(err, "the guest's initramfs is damaged");
    struct bridge_config config = {&guest->loop, -1, -1, .memory_events = -1};
    if (!prepare_system(&guest->plan, err) || !guest_root_build(&guest->plan, err) ||
        !make_limits(guest, &config.memory_events, err) ||
        !start_warden(guest, &config.channel, err) || (config.transport = open_port(err)) < 0)
        return false;
    follow_host_clock(&guest->clock);
    (void)signal(SIGPIPE, SIG_IGN);
    struct bridge *bridge = bridge_open_inner(&config, err);
    if (!bridge)
        return false;
    loop_run(&guest->loop);
    kill(-1, SIGKILL);
    bridge_close(bridge);
    return true;
}

int vm_guest_main(void)
{
    static struct guest guest = {.clock.fire = follow_host_clock};
    struct err err;
    /* Nothing else may get as far as switching the machine off. */
    if (getpid() != 1 || access(BOOT_PLAN, F_OK) < 0) {
        report("'" VM_GUEST_ROLE "' is part of the vm driver; use 'ultari run'");
        return EXIT_FAILURE;
    }
    if (!run(&guest, &err))
        report("%s", err.text);
    tcdrain(STDERR_FILENO);
    reboot(RB_POWER_OFF);
    return EXIT_FAILURE;
}
