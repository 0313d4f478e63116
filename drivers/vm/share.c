#include "drivers/vm/request.h"

#include "base/mem.h"

#include <errno.h>
#include <unistd.h>

enum { MINOR_VERSION = 31, MAX_BACKGROUND = 64 };

bool request_reply(struct request *r, const void *bytes, size_t len)
{
    r->replied += pieces_write(&r->reply, bytes, len);
    return true;
}

static bool share_init(struct request *r)
{
    const uint32_t wanted = FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES |
                            FUSE_AUTO_INVAL_DATA | FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES |
                            FUSE_CACHE_SYMLINKS;
    struct fuse_init_out out = {.major = FUSE_KERNEL_VERSION,
                                .minor = MINOR_VERSION,
                                .max_readahead = r->in.init.max_readahead,
                                .flags = r->in.init.flags & wanted,
                                .max_background = MAX_BACKGROUND,
                                .max_write = SHARE_MAX_IO,
                                .time_gran = 1,
                                .max_pages = SHARE_MAX_PAGES};
    return request_reply(r, &out, sizeof out);
}

static bool share_forget(struct request *r)
{
    nodes_forget(&r->share->nodes, r->node->id, r->in.forget.nlookup);
    return true;
}

static bool share_forget_batch(struct request *r)
{
    struct fuse_forget_one one;
    for (uint32_t i = 0;
         i < r->in.batch.count && pieces_read(&r->rest, &one, sizeof one) == sizeof one; i++)
        nodes_forget(&r->share->nodes, one.nodeid, one.nlookup);
    return true;
}

#define IN(type) sizeof(struct fuse_##type##_in)

/* To any other, ENOSYS tells the guest to do without. */
static const struct form {
    operation *run;
    enum { NO_NODE, NODE, OPEN_NODE } needs;
    size_t size; /* of its fixed part */
    enum { NO_NAME, NAME, TWO_NAMES, NAME_AND_TARGET } names;
} forms[] = {
    [FUSE_INIT] = {share_init, NO_NODE, offsetof(struct fuse_init_in, flags) + 4, NO_NAME},
    [FUSE_FORGET] = {share_forget, NODE, IN(forget), NO_NAME},
    [FUSE_BATCH_FORGET] = {share_forget_batch, NO_NODE, IN(batch_forget), NO_NAME},
    [FUSE_LOOKUP] = {share_lookup, OPEN_NODE, 0, NAME},
    [FUSE_GETATTR] = {share_getattr, OPEN_NODE, 0, NO_NAME},
    [FUSE_SETATTR] = {share_setattr, OPEN_NODE, IN(setattr), NO_NAME},
    [FUSE_READLINK] = {share_readlink, OPEN_NODE, 0, NO_NAME},
    [FUSE_SYMLINK] = {share_symlink, OPEN_NODE, 0, NAME_AND_TARGET},
    [FUSE_MKNOD] = {share_mknod, OPEN_NODE, IN(mknod), NAME},
    [FUSE_MKDIR] = {share_mkdir, OPEN_NODE, IN(mkdir), NAME},
    [FUSE_UNLINK] = {share_unlink, OPEN_NODE, 0, NAME},
    [FUSE_RMDIR] = {share_rmdir, OPEN_NODE, 0, NAME},
    [FUSE_RENAME] = {share_rename, OPEN_NODE, IN(rename), TWO_NAMES},
    [FUSE_RENAME2] = {share_rename, OPEN_NODE, IN(rename2), TWO_NAMES},
    [FUSE_LINK] = {share_link, OPEN_NODE, IN(link), NAME},
    [FUSE_STATFS] = {share_statfs, OPEN_NODE, 0, NO_NAME},
    [FUSE_OPEN] = {share_open, OPEN_NODE, IN(open), NO_NAME},
    [FUSE_OPENDIR] = {share_open, OPEN_NODE, IN(open), NO_NAME},
    [FUSE_CREATE] = {share_create, OPEN_NODE, IN(create), NAME},
    [FUSE_TMPFILE] = {share_tmpfile, OPEN_NODE, IN(create), NO_NAME},
    [FUSE_READ] = {share_read, NO_NODE, IN(read), NO_NAME},
    [FUSE_WRITE] = {share_write, NO_NODE, IN(write), NO_NAME},
    [FUSE_READDIR] = {share_readdir, NODE, IN(read), NO_NAME},
    [FUSE_RELEASE] = {share_release, NO_NODE, IN(release), NO_NAME},
    [FUSE_RELEASEDIR] = {share_release, NO_NODE, IN(release), NO_NAME},
    [FUSE_FSYNC] = {share_fsync, NO_NODE, IN(fsync), NO_NAME},
    [FUSE_FSYNCDIR] = {share_fsync, NO_NODE, IN(fsync), NO_NAME},
    [FUSE_FALLOCATE] = {share_fallocate, NO_NODE, IN(fallocate), NO_NAME},
    [FUSE_LSEEK] = {share_lseek, NO_NODE, IN(lseek), NO_NAME},
};

static bool take_string(struct str *text, bool plain, const char **out)
{
    struct str taken;
    if (!str_cut(*text, '\0', &taken, text))
        return false;
    *out = taken.ptr;
    return !plain || (taken.len && !str_has(taken, '/') && str_choice(".|..", taken) < 0);
}

static bool perform(struct request *r, const struct fuse_in_header *head)
{
    const struct form *form = head->opcode < ARRAY_LEN(forms) ? &forms[head->opcode] : NULL;
    errno = ENOSYS;
    if (!form || !form->run)
        return false;
    errno = EINVAL;
    if (pieces_read(&r->rest, &r->in, form->size) < form->size)
        return false;
    char bytes[2 * PATH_MAX];
    struct str text = {bytes, form->names ? pieces_read(&r->rest, bytes, sizeof bytes) : 0};
    if ((form->names >= NAME && !take_string(&text, true, &r->name)) ||
        (form->names >= TWO_NAMES && !take_string(&text, form->names == TWO_NAMES, &r->second)))
        return false;

    struct nodes *nodes = &r->share->nodes;
    if ((form->needs >= NODE && !(r->node = nodes_get(nodes, head->nodeid))) ||
        (form->needs == OPEN_NODE && (r->fd = nodes_fd(nodes, r->node)) < 0))
        return false;
    return form->run(r);
}

size_t share_answer(void *context, struct pieces request, struct pieces reply)
{
    struct share *share = context;
    struct fuse_in_header head;
    struct fuse_out_header answer = {0};
    if (pieces_read(&request, &head, sizeof head) < sizeof head)
        return 0;

    /* The answer's head is known last, so its place is kept: at worst a piece for each byte. */
    struct iovec first[sizeof answer];
    struct pieces place = {first, size_min(reply.count, ARRAY_LEN(first))};
    for (size_t i = 0; i < place.count; i++)
        first[i] = reply.items[i];
    struct request r = {.share = share, .rest = request, .reply = reply};
    request_reply(&r, &answer, sizeof answer);

    size_t bare = r.replied;
    answer.error = perform(&r, &head) ? 0 : -errno;
    answer.len = (uint32_t)(answer.error ? bare : r.replied);
    answer.unique = head.unique;
    pieces_write(&place, &answer, sizeof answer);
    nodes_trim(&share->nodes);
    return answer.len;
}

struct share *share_new(int root, size_t max_idle)
{
    struct share *share = NEW(struct share);
    if (nodes_init(&share->nodes, root, max_idle))
        return share;
    free(share);
    return NULL;
}

void share_free(struct share *share)
{
    for (size_t fd = 0; fd < share->opened_count; fd++)
        if (share->opened[fd])
            close((int)fd);
    free((void *)share->opened);
    nodes_free(&share->nodes);
    free(share);
}
