/* The input is a guest's FUSE requests. Nothing beside the shared folder is read or changed, and
 * nothing in it gets a set-id bit or is a device.
 *
 * A faulty server would follow the input's links. So while it runs, the root of this process is a
 * small tmpfs in a mount namespace of its own, which holds the share, a decoy and /proc. */
#include "base/file.h"
#include "base/remove_tree.h"
#include "drivers/fence/identity.h"
#include "drivers/vm/request.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <unistd.h>

#define BYTES(...) ((struct str){(const char *)&(__VA_ARGS__), sizeof(__VA_ARGS__)})

enum { MAX_IDLE = 2, MAX_STEPS = 48, WALK_DESCRIPTORS = 8 };

/* Before each request's body. */
struct step {
    uint8_t opcode, node, len;
    uint8_t room;       /* for the reply, in eights */
    uint8_t cut;        /* where the request and the reply are each split in two */
    uint8_t has_handle; /* if odd, the body starts with the last handle that was given */
};

static int scratch, outside;

static void add_step(struct buf *out, uint8_t opcode, uint8_t node, struct str fixed,
                     struct str names)
{
    bool has_handle = fixed.len >= sizeof(uint64_t) && memcmp(fixed.ptr, "handle!", 8) == 0;
    buf_add(out, BYTES((struct step){opcode, node, (uint8_t)(fixed.len + names.len), 64, 20,
                                     has_handle}));
    buf_add(out, fixed);
    buf_add(out, names);
    fuzz_seed(buf_str(out));
}

/* Nodes are numbered as they appear: 1 is the root. */
static void seed_session(void)
{
    AUTO_BUF struct buf s = {0};
    const struct str none = STR("");
    uint64_t handle;
    memcpy(&handle, "handle!", sizeof handle);
    add_step(&s, FUSE_INIT, 0, BYTES((struct fuse_init_in){.major = 7}), none);
    add_step(&s, FUSE_MKDIR, 1, BYTES((struct fuse_mkdir_in){.mode = 02755}), STR("a\0"));
    add_step(&s, FUSE_CREATE, 2, BYTES((struct fuse_create_in){O_RDWR, 06644, 0, 0}), STR("b\0"));
    add_step(&s, FUSE_WRITE, 3, BYTES((struct fuse_write_in){.fh = handle, .size = 2}), STR("hi"));
    add_step(&s, FUSE_READ, 3, BYTES((struct fuse_read_in){.fh = handle, .size = 9}), none);
    add_step(&s, FUSE_LSEEK, 3, BYTES((struct fuse_lseek_in){.fh = handle}), none);
    add_step(&s, FUSE_FSYNC, 3, BYTES((struct fuse_fsync_in){.fh = handle}), none);
    add_step(&s, FUSE_FALLOCATE, 3, BYTES((struct fuse_fallocate_in){handle, 0, 9, 0, 0}), none);
    add_step(&s, FUSE_RELEASE, 3, BYTES((struct fuse_release_in){.fh = handle}), none);
    add_step(&s, FUSE_LOOKUP, 1, none, STR("file\0"));
    add_step(&s, FUSE_LOOKUP, 1, none, STR("folder\0"));
    add_step(&s, FUSE_LOOKUP, 5, none, STR("secret\0"));
    add_step(&s, FUSE_SYMLINK, 2, none, STR("c\0/out/secret\0"));
    add_step(&s, FUSE_READLINK, 6, none, none);
    const struct fuse_setattr_in change = {.valid = FATTR_MODE | FATTR_MTIME, .mode = 06777};
    add_step(&s, FUSE_SETATTR, 3, BYTES(change), none);
    add_step(&s, FUSE_SETATTR, 4, BYTES((struct fuse_setattr_in){.valid = FATTR_SIZE}), none);
    add_step(&s, FUSE_LINK, 1, BYTES((struct fuse_link_in){4}), STR("d\0"));
    add_step(&s, FUSE_MKNOD, 2, BYTES((struct fuse_mknod_in){.mode = S_IFIFO}), STR("e\0"));
    add_step(&s, FUSE_RENAME, 2, BYTES((struct fuse_rename_in){1}), STR("b\0f\0"));
    add_step(&s, FUSE_RENAME2, 1, BYTES((struct fuse_rename2_in){1, 2, 0}), STR("a\0f\0"));
    add_step(&s, FUSE_OPENDIR, 2, BYTES((struct fuse_open_in){0}), none);
    add_step(&s, FUSE_READDIR, 2, BYTES((struct fuse_read_in){.fh = handle, .size = 99}), none);
    add_step(&s, FUSE_TMPFILE, 1, BYTES((struct fuse_create_in){O_RDWR, 06644, 0, 0}), STR("/\0"));
    add_step(&s, FUSE_LINK, 1, BYTES((struct fuse_link_in){8}), STR("g\0"));
    add_step(&s, FUSE_STATFS, 1, none, none);
    add_step(&s, FUSE_UNLINK, 1, none, STR("a\0"));
    add_step(&s, FUSE_RMDIR, 1, none, STR("f\0"));
    add_step(&s, FUSE_FORGET, 2, BYTES((struct fuse_forget_in){1}), none);
    add_step(&s, FUSE_BATCH_FORGET, 0, BYTES((struct fuse_batch_forget_in){1, 0}),
             BYTES((struct fuse_forget_one){3, 1}));
}

/* The mount is made on /dev/shm, which the fuzzer has no use for. */
static void make_scratch(void)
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

static void ask(struct share *share, struct step step, struct str body, uint64_t *handle)
{
    struct fuse_in_header head = {.opcode = step.opcode, .nodeid = step.node};
    size_t len = sizeof head + body.len, room = (size_t)step.room * 8;
    AUTO_FREE char *in = mem_alloc(len, 1), *out = mem_alloc(room + 1, 1);
    memcpy(mempcpy(in, &head, sizeof head), body.ptr, body.len);
    if (step.has_handle % 2)
        memcpy(in + sizeof head, handle, size_min(sizeof *handle, body.len));
    size_t in_cut = size_min(step.cut, len), out_cut = size_min(step.cut, room);
    struct iovec request[] = {{in, in_cut}, {in + in_cut, len - in_cut}};
    struct iovec reply[] = {{out, out_cut}, {out + out_cut, room - out_cut}};
    size_t got = share_answer(share, (struct pieces){request, 2}, (struct pieces){reply, 2});
    CHECK(got <= room && !out[room]);

    struct fuse_open_out opened;
    bool opens =
        step.opcode == FUSE_OPEN || step.opcode == FUSE_OPENDIR || step.opcode == FUSE_CREATE;
    if (opens && got >= sizeof(struct fuse_out_header) + sizeof opened)
        memcpy(handle, out + got - sizeof opened, sizeof *handle);
}

static int is_harmful(UNUSED const char *path, const struct stat *st, UNUSED int kind,
                      UNUSED struct FTW *place)
{
    return (st->st_mode & (S_ISUID | S_ISGID)) || S_ISCHR(st->st_mode) || S_ISBLK(st->st_mode);
}

static void check_decoy(const struct share *share, const char *path, mode_t mode, nlink_t links)
{
    struct stat st;
    CHECK(lstat(path, &st) == 0 && st.st_mode == mode && st.st_nlink == links);
    CHECK(st.st_atime == 1 && st.st_mtime == 1);
    MAP_EACH(entry, &share->nodes.by_id)
        CHECK(((const struct node *)entry->value)->key.inode != st.st_ino);
}

FUZZ_PREPARED(share, "", seed_session, make_scratch)
{
    set_root(scratch);
    mode_t mask = umask(0);
    CHECK(mkdir("/in", 0755) == 0 && symlink("../out", "/in/folder") == 0 &&
          symlink("/out/secret", "/in/file") == 0);
    struct share *share = share_new(open("/in", O_PATH), MAX_IDLE);
    uint64_t handle = 0;
    struct step step;
    for (int i = 0; i < MAX_STEPS && input.len >= sizeof step; i++) {
        memcpy(&step, input.ptr, sizeof step);
        ask(share, step, str_head(str_skip(input, sizeof step), step.len), &handle);
        input = str_skip(input, sizeof step + step.len);
        check_decoy(share, "/out", S_IFDIR | 0755, 2);
        check_decoy(share, "/out/secret", S_IFREG | 0644, 1);
    }
    share_free(share);
    CHECK(nftw("/in", is_harmful, WALK_DESCRIPTORS, FTW_PHYS) != 1);
    CHECK(remove_tree(scratch, "in", NULL, &(struct err){""}));
    umask(mask);
    set_root(outside);
}
