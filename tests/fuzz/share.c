/* The input is a guest's FUSE requests. Nothing beside the shared folder is read or changed, and
 * nothing in it gets a set-id bit or is a device. */
#include "drivers/vm/request.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

enum { MAX_IDLE = 2, MAX_STEPS = 48 };

/* Before each request's body. */
struct step {
    uint8_t opcode, node, len;
    uint8_t room;       /* for the reply, in eights */
    uint8_t cut;        /* where the request and the reply are each split in two */
    uint8_t has_handle; /* if odd, the body starts with the last handle that was given */
};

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

static void check_has_no_node(const struct share *share, const char *path)
{
    struct stat st;
    CHECK(lstat(path, &st) == 0);
    MAP_EACH(entry, &share->nodes.by_id)
        CHECK(((const struct node *)entry->value)->key.inode != st.st_ino);
}

FUZZ_PREPARED(share, 0, share, "", seed_session, scratch_prepare)
{
    scratch_enter();
    struct share *share = share_new(open("/in", O_PATH), MAX_IDLE);
    uint64_t handle = 0;
    struct step step;
    for (int i = 0; i < MAX_STEPS && input.len >= sizeof step; i++) {
        memcpy(&step, input.ptr, sizeof step);
        ask(share, step, str_head(str_skip(input, sizeof step), step.len), &handle);
        input = str_skip(input, sizeof step + step.len);
        scratch_check_decoy();
        check_has_no_node(share, "/out");
        check_has_no_node(share, "/out/secret");
    }
    share_free(share);
    scratch_leave();
}
