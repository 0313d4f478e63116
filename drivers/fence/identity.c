#include "drivers/fence/identity.h"

#include "base/file.h"
#include "base/small_file.h"
#include "drivers/fence/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool setting_is(const char *path, const char *value)
{
    AUTO_BUF struct buf text = {0};
    struct err ignored;
    return file_read(path, 64, &text, &ignored) &&
           str_eq(str_trim(buf_str(&text)), str_from(value));
}

bool identity_explain_refusal(const char *symptom, struct err *err)
{
    char self[PATH_MAX] = "";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1") &&
        readlink("/proc/self/exe", self, sizeof self - 1) > 0)
        return fail(err,
                    "AppArmor restricts user namespaces on this host (%s); allow them for Ultari "
                    "alone: as root, save the line 'abi <abi/4.0>, profile ultari \"%s\" "
                    "flags=(unconfined) { userns, }' as /etc/apparmor.d/ultari and run "
                    "'apparmor_parser -r /etc/apparmor.d/ultari'",
                    symptom, self);
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return fail(err,
                    "user namespaces are switched off for ordinary users (%s); as root, run "
                    "'sysctl kernel.unprivileged_userns_clone=1'",
                    symptom);
    if (setting_is("/proc/sys/user/max_user_namespaces", "0"))
        return fail(err,
                    "user namespaces are switched off (%s); as root, run 'sysctl "
                    "user.max_user_namespaces=16384'",
                    symptom);
    return fail(err,
                "this host refuses user namespaces (%s); in a container or another sandbox, "
                "allow them there or run Ultari outside it, else check the limits in "
                "/proc/sys/user",
                symptom);
}

static bool refused(const char *step, struct err *err)
{
    struct err symptom;
    err_set_errno(&symptom, "%s", step);
    return identity_explain_refusal(symptom.text, err);
}

static bool write_map(const char *process, const char *map, unsigned inside, unsigned outside)
{
    char path[64], line[64];
    (void)snprintf(path, sizeof path, "%s/%s", process, map);
    (void)snprintf(line, sizeof line, "%u %u 1\n", inside, outside);
    return small_file_set(AT_FDCWD, path, line);
}

/* The second address makes AI_ADDRCONFIG look names up, which it will not for 127.0.0.1 alone. */
bool identity_raise_loopback(void)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct sockaddr_in second = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    memcpy(&alias.ifr_addr, &second, sizeof second);
    return fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &up) == 0 && ioctl(fd, SIOCSIFADDR, &alias) == 0;
}

bool identity_map(const struct identity *identity, uid_t uid, gid_t gid)
{
    /* A process that is not dumpable may not open its own maps. */
    return prctl(PR_SET_DUMPABLE, 1) == 0 &&
           small_file_set(AT_FDCWD, "/proc/self/setgroups", "deny") &&
           write_map("/proc/self", "uid_map", identity->uid, uid) &&
           write_map("/proc/self", "gid_map", identity->gid, gid) && prctl(PR_SET_DUMPABLE, 0) == 0;
}

bool identity_prepare_network(bool low_ports, struct err *err)
{
    if (!identity_raise_loopback())
        return refused("raising loopback", err);
    if (low_ports &&
        !small_file_set(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"))
        return fail(err,
                    "cannot configure the sandbox's network (%s); in a container, leave "
                    "/proc/sys writable",
                    strerror(errno));
    return true;
}

static bool enter_namespaces(const struct identity *identity, struct err *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0)
        return refused("unshare", err);
    return identity_map(identity, uid, gid) || refused("mapping the user", err);
}

static bool can_stand_in(uid_t id)
{
    setfsuid(id);
    return (uid_t)setfsuid(0) == id;
}

bool identity_begin(struct identity *identity, struct err *err)
{
    bool root = geteuid() == 0;
    if (!identity->stand_in)
        identity->stand_in = IDENTITY_STAND_IN;
    identity->stands_in = root && can_stand_in(identity->stand_in);
    identity->lender = -1;
    if (identity->stands_in)
        return true;
    /* An ordinary user who is root in a namespace does not own the system's files. */
    struct stat etc;
    if (root && (stat("/etc", &etc) < 0 || etc.st_uid == 0))
        return fail(err, "root cannot switch to an unprivileged user here, and a sandbox never "
                         "runs as root; start Ultari as an ordinary user");
    return enter_namespaces(identity, err);
}

static int exit_at_once(void *unused)
{
    (void)unused;
    return 0;
}

/* A user namespace in which the owner is the stand-in. A child that has exited, and is not yet
 * reaped, serves to name it. */
static int make_lender(const struct stat *owner, uid_t stand_in)
{
    _Alignas(16) char stack[16384];
    pid_t child =
        clone(exit_at_once, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | CLONE_VFORK, NULL);
    if (child < 0)
        return -1;
    char process[32], namespace[64];
    (void)snprintf(process, sizeof process, "/proc/%d", child);
    (void)snprintf(namespace, sizeof namespace, "%s/ns/user", process);
    bool mapped = write_map(process, "uid_map", owner->st_uid, stand_in) &&
                  write_map(process, "gid_map", owner->st_gid, stand_in);
    int lender = mapped ? open(namespace, O_RDONLY | O_CLOEXEC) : -1;
    waitpid(child, NULL, (int)__WCLONE);
    return lender;
}

bool identity_lend(struct identity *identity, int mount, const char *path, struct err *err)
{
    struct stat owner;
    if (!identity->stands_in)
        return true;
    if (fstat(mount, &owner) < 0)
        return fail_errno(err, "cannot examine %s", path);
    if (identity->lender < 0 || owner.st_uid != identity->lender_uid ||
        owner.st_gid != identity->lender_gid) {
        fd_close(&identity->lender);
        identity->lender = make_lender(&owner, identity->stand_in);
        identity->lender_uid = owner.st_uid;
        identity->lender_gid = owner.st_gid;
        if (identity->lender < 0)
            return refused("mapping a folder's owner", err);
    }
    if (!mount_map_ids(mount, identity->lender))
        return fail(err,
                    "started by root, a sandbox needs an idmapped mount of %s, which its file "
                    "system refuses (%s); start Ultari as an ordinary user, or use a folder on "
                    "ext4, XFS, Btrfs or tmpfs",
                    path, strerror(errno));
    return true;
}

bool identity_finish(struct identity *identity, struct err *err)
{
    fd_close(&identity->lender);
    if (!identity->stands_in)
        return true;
    uid_t id = identity->stand_in;
    if (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0)
        return fail(err,
                    "root cannot switch to an unprivileged user here (%s); start Ultari as "
                    "an ordinary user",
                    strerror(errno));
    return enter_namespaces(identity, err);
}
