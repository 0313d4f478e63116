#include "drivers/image/unpack.h"

#include "base/mem.h"

#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { CHUNK = 128 << 10, GZIP_WINDOW = 16 + MAX_WBITS };

enum packing { PACKING_UNKNOWN, PACKING_NONE, PACKING_GZIP, PACKING_ZSTD };

struct unpacker {
    int fd;
    enum packing packing;
    bool exhausted; /* the source is */
    bool in_frame;  /* it would be cut short if it ended here */
    struct str input;
    /* OpenSSL's SHA-256 uses the processor's instructions, which BearSSL's does not. */
    EVP_MD_CTX *packed, *plain;
    z_stream gzip;
    ZSTD_DStream *zstd;
    char in[CHUNK], out[CHUNK];
};

/* These calls fail only for want of memory. */
static void insist(bool done)
{
    if (!done)
        abort();
}

static EVP_MD_CTX *hash_new(void)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    insist(hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL));
    return hash;
}

static struct content_id hash_end(EVP_MD_CTX *hash)
{
    struct digest digest;
    insist(EVP_DigestFinal_ex(hash, (unsigned char *)digest.bytes, NULL));
    return content_id_of_digest(&digest);
}

struct unpacker *unpacker_new(int fd)
{
    struct unpacker *u = NEW(struct unpacker);
    u->fd = fd;
    u->packed = hash_new();
    u->plain = hash_new();
    return u;
}

void unpacker_free(struct unpacker **unpacker)
{
    struct unpacker *u = *unpacker;
    inflateEnd(&u->gzip);
    ZSTD_freeDStream(u->zstd);
    EVP_MD_CTX_free(u->packed);
    EVP_MD_CTX_free(u->plain);
    free(u);
}

static bool refill(struct unpacker *u, struct err *err)
{
    size_t len = 0;
    while (len < CHUNK && !u->exhausted) {
        ssize_t got = read(u->fd, u->in + len, CHUNK - len);
        if (got < 0 && errno != EINTR)
            return fail_errno(err, "cannot read it");
        u->exhausted = got == 0;
        len += got > 0 ? (size_t)got : 0;
    }
    u->input = (struct str){u->in, len};
    insist(EVP_DigestUpdate(u->packed, u->in, len));
    return true;
}

/* It may start with a frame that is to be skipped, of which there are 16 kinds. */
static bool is_zstd(struct str start)
{
    return str_starts(start, STR("\x28\xb5\x2f\xfd")) ||
           (str_starts(str_skip(start, 1), STR("\x2a\x4d\x18")) && (start.ptr[0] & 0xf0) == 0x50);
}

static void choose_packing(struct unpacker *u)
{
    if (is_zstd(u->input)) {
        u->packing = PACKING_ZSTD;
        u->zstd = ZSTD_createDStream();
        insist(u->zstd);
    } else if (str_starts(u->input, STR("\x1f\x8b"))) {
        u->packing = PACKING_GZIP;
        insist(inflateInit2(&u->gzip, GZIP_WINDOW) == Z_OK);
    } else {
        u->packing = PACKING_NONE;
    }
}

static bool step_gzip(struct unpacker *u, struct str *piece, struct err *err)
{
    /* Writing to a pipe, tar pads what it has compressed. */
    while (!u->in_frame && u->input.len && !u->input.ptr[0])
        u->input = str_skip(u->input, 1);
    if (!u->in_frame && !u->input.len)
        return true;
    z_stream *z = &u->gzip;
    z->next_in = (Bytef *)u->input.ptr, z->avail_in = (uInt)u->input.len;
    z->next_out = (Bytef *)u->out, z->avail_out = CHUNK;
    int status = inflate(z, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return fail(err, "its gzip data is damaged (%s); get a new copy",
                    z->msg ? z->msg : zError(status));
    u->input = str_skip(u->input, u->input.len - z->avail_in);
    *piece = (struct str){u->out, CHUNK - z->avail_out};
    u->in_frame = status != Z_STREAM_END;
    if (!u->in_frame)
        inflateReset(z);
    return true;
}

static bool step_zstd(struct unpacker *u, struct str *piece, struct err *err)
{
    ZSTD_inBuffer in = {u->input.ptr, u->input.len, 0};
    ZSTD_outBuffer out = {u->out, CHUNK, 0};
    size_t status = ZSTD_decompressStream(u->zstd, &out, &in);
    if (ZSTD_isError(status))
        return fail(err, "its zstd data cannot be read (%s); get a new copy",
                    ZSTD_getErrorName(status));
    u->input = str_skip(u->input, in.pos);
    *piece = (struct str){u->out, out.pos};
    u->in_frame = status != 0;
    return true;
}

bool unpacker_next(struct unpacker *u, struct str *piece, struct err *err)
{
    *piece = STR("");
    while (!piece->len) {
        if (!u->input.len && !refill(u, err))
            return false;
        if (u->packing == PACKING_UNKNOWN)
            choose_packing(u);
        bool at_end = !u->input.len;
        if (u->packing == PACKING_NONE || (at_end && !u->in_frame)) {
            *piece = u->input;
            u->input.len = 0;
            return true;
        }
        if (!(u->packing == PACKING_GZIP ? step_gzip : step_zstd)(u, piece, err))
            return false;
        if (at_end && !piece->len && u->in_frame)
            return fail(err, "it is cut short; get a new copy");
    }
    insist(EVP_DigestUpdate(u->plain, piece->ptr, piece->len));
    return true;
}

void unpacker_digests(struct unpacker *u, struct content_id *packed, struct content_id *plain)
{
    *packed = hash_end(u->packed);
    *plain = u->packing == PACKING_NONE ? *packed : hash_end(u->plain);
}
