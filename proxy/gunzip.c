#include "proxy/gunzip.h"

#include "base/buf.h"
#include "net/inflate.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS };

struct gunzip {
    z_stream z;
    struct arena arena;
    struct buf input;
    bool in_member, filled;
    char output[32 * 1024];
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = NEW(struct gunzip);
    gunzip->input.secret = true;
    inflate_start(&gunzip->z, &gunzip->arena, GZIP_WINDOW);
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (!gunzip)
        return;
    arena_wipe(&gunzip->arena);
    buf_free(&gunzip->input);
    explicit_bzero(gunzip, sizeof *gunzip);
    free(gunzip);
}

void gunzip_add(struct gunzip *gunzip, struct str input)
{
    gunzip->input.len = 0;
    buf_add(&gunzip->input, input);
    gunzip->z.next_in = (uint8_t *)gunzip->input.ptr;
    gunzip->z.avail_in = (unsigned)input.len;
}

bool gunzip_has_more(const struct gunzip *gunzip)
{
    return gunzip->z.avail_in > 0 || gunzip->filled;
}

bool gunzip_next(struct gunzip *gunzip, struct str *piece, struct err *err)
{
    z_stream *z = &gunzip->z;
    z->next_out = (uint8_t *)gunzip->output;
    z->avail_out = sizeof gunzip->output;
    int status = inflate(z, Z_SYNC_FLUSH);
    *piece = (struct str){gunzip->output, sizeof gunzip->output - z->avail_out};
    gunzip->in_member = status != Z_STREAM_END;
    gunzip->filled = gunzip->in_member && z->avail_out == 0;
    if (status == Z_STREAM_END)
        status = inflateReset(z);
    return status == Z_OK || status == Z_BUF_ERROR || fail(err, "its gzip data is damaged");
}

bool gunzip_is_whole(const struct gunzip *gunzip)
{
    return !gunzip->in_member;
}
