#include "base/file.h"
#include "base/remove_tree.h"
#include "drivers/fence/identity.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <unistd.h>

enum { WALK_DESCRIPTORS = 8 };

static int scratch, outside;
static mode_t outer_mask;

/* The mount is made on /dev/shm, which the fuzzer has no use for. */
void scratch_prepare(void)
{
    const struct identity self = {.uid = geteuid(), .gid = getegid()};
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || !identity_map(&self, self.uid, self.gid))
        FAIL("this target needs user namespaces; allow them, or run it with sudo");
    CHECK(mount("tmpfs", "/dev/shm", "tmpfs", MS_NODEV | MS_NOEXEC, "size=256k") == 0);
    CHECK((scratch = open("/dev/shm", O_PATH)) >= 0 && (outside = open("/", O_PATH)) >= 0);
    mode_t mask = umask(0);
    CHECK(mkdirat(scratch, "proc", 0) == 0 && mkdirat(scratch, "out", 0755) == 0);
    CHECK(mount("/proc", "/dev/shm/proc", NULL, MS_BIND | MS_REC, NULL) == 0);
    AUTO_CLOSE int secret = openat(scratch, "out/secret", O_WRONLY | O_CREAT, 0644);
    CHECK(fd_write_all(secret, STR("secret")) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    umask(mask);
    /* So that the next change or read shows, however coarse the clock. */
    const struct timespec long_ago[] = {{1, 0}, {1, 0}};
    CHECK(futimens(secret, long_ago) == 0 && utimensat(scratch, "out", long_ago, 0) == 0);
}

/* The current directory stays outside, where libFuzzer saves an input that fails. */
static void set_root(int folder)
{
    CHECK(chroot(fd_name(folder).text) == 0);
}

/* A report names functions only if it finds the symbolizer. */
void __asan_on_error(void)
{
    if (outside)
        (void)!chroot(fd_name(outside).text);
}

void scratch_enter(void)
{
    set_root(scratch);
    outer_mask = umask(0);
    CHECK(mkdir("/in", 0755) == 0 && symlink("../out", "/in/folder") == 0 &&
          symlink("/out/secret", "/in/file") == 0);
}

static void check_untouched(const char *path, mode_t mode, nlink_t links)
{
    struct stat st;
    CHECK(lstat(path, &st) == 0 && st.st_mode == mode && st.st_nlink == links);
    CHECK(st.st_atime == 1 && st.st_mtime == 1);
}

void scratch_check_decoy(void)
{
    check_untouched("/out", S_IFDIR | 0755, 2);
    check_untouched("/out/secret", S_IFREG | 0644, 1);
}

static int is_harmful(UNUSED const char *path, const struct stat *st, UNUSED int kind,
                      UNUSED struct FTW *place)
{
    return (st->st_mode & (S_ISUID | S_ISGID)) || S_ISCHR(st->st_mode) || S_ISBLK(st->st_mode);
}

void scratch_leave(void)
{
    CHECK(nftw("/in", is_harmful, WALK_DESCRIPTORS, FTW_PHYS) != 1);
    CHECK(remove_tree(scratch, "in", NULL, &(struct err){""}));
    umask(outer_mask);
    set_root(outside);
}
