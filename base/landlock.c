#include "base/landlock.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's interface, spelled out because a host's headers may predate it. */
enum {
    FS_EXECUTE = 1 << 0,
    FS_WRITE_FILE = 1 << 1,
    FS_READ_FILE = 1 << 2,
    FS_READ_DIR = 1 << 3,
    FS_MAKE_CHAR = 1 << 6,
    FS_MAKE_BLOCK = 1 << 11,
    FS_MAKE_SYM = 1 << 12,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL_DEV = 1 << 15,
    FS_OF_FILES = FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_IOCTL_DEV,
    SCOPE_SIGNAL = 1 << 1,
    ASK_VERSION = 1 << 0,
    RULE_PATH_BENEATH = 1,
};

struct __attribute__((packed)) path_beneath {
    uint64_t allowed;
    int32_t fd;
};

int landlock_abi(void)
{
    static long abi;
    if (abi <= 0)
        abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

bool landlock_check(struct err *err)
{
    int abi = landlock_abi();
    if (abi >= LANDLOCK_MIN_ABI)
        return true;
    if (abi > 0)
        return fail(err,
                    "this kernel has Landlock ABI %d and Ultari needs %d; use Linux 6.2 or later, "
                    "or --driver vm",
                    abi, LANDLOCK_MIN_ABI);
    if (errno == EOPNOTSUPP)
        return fail(err, "Landlock is switched off in this kernel; add 'landlock' to the lsm= boot "
                         "parameter, and restart");
    return fail(err, "Landlock is not available here; use Linux 6.2 or later built with "
                     "CONFIG_SECURITY_LANDLOCK, and in a container allow the landlock_* calls");
}

static uint64_t handled_rights(void)
{
    int abi = landlock_abi();
    uint64_t newest = abi >= 5   ? FS_IOCTL_DEV
                      : abi >= 3 ? FS_TRUNCATE
                      : abi == 2 ? FS_REFER
                                 : FS_MAKE_SYM;
    return newest | (newest - 1);
}

static uint64_t granted_rights(enum landlock_grant grant)
{
    switch (grant) {
    case LANDLOCK_LIST:
        return FS_READ_DIR;
    case LANDLOCK_READ:
        return FS_READ_DIR | FS_READ_FILE | FS_EXECUTE;
    case LANDLOCK_WRITE:
        return handled_rights() & ~(uint64_t)(FS_MAKE_CHAR | FS_MAKE_BLOCK);
    case LANDLOCK_OVERWRITE:
        return FS_WRITE_FILE | FS_TRUNCATE;
    }
    return 0;
}

int landlock_create(struct err *err)
{
    if (!landlock_abi() && !landlock_check(err))
        return -1;
    struct landlock_handled attr = {
        .files = handled_rights(),
        .scopes = landlock_abi() >= LANDLOCK_SCOPES_ABI ? SCOPE_SIGNAL : 0,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attr, sizeof attr, 0);
    if (ruleset < 0)
        (void)fail_errno(err, "cannot create a Landlock ruleset");
    return ruleset;
}

bool landlock_allow_fd(int ruleset, int fd, enum landlock_grant grant)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return false;
    struct path_beneath rule = {.allowed = granted_rights(grant), .fd = fd};
    if (!S_ISDIR(st.st_mode))
        rule.allowed &= FS_OF_FILES;
    return syscall(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool landlock_allow(int ruleset, const char *path, enum landlock_grant grant, struct err *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
        return true;
    if (fd < 0 || !landlock_allow_fd(ruleset, fd, grant))
        return fail_errno(err, "cannot add %s to a Landlock ruleset", path);
    return true;
}

bool landlock_enforce(int ruleset)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}
