#include "net/websocket.h"

#include "base/encode.h"
#include "base/mem.h"
#include "base/random.h"
#include "base/text.h"
#include "net/inflate.h"

#include <bearssl.h>

enum { FINAL = 0x80, COMPRESSED = 0x40, RESERVED = 0x30, OPCODE = 0x0f, MASKED = 0x80 };
enum { LENGTH = 0x7f, LENGTH_16 = 126, LENGTH_64 = 127, MASK_SIZE = 4 };

/* What a sender leaves off each compressed message. */
#define DEFLATE_TAIL STR("\0\0\xff\xff")

struct ws_inflater {
    z_stream z;
    struct arena arena; /* so that the window is wiped */
    bool busy, ends_message;
    char input[4096 + sizeof "tail"];
};

static void copy_masked(char *to, struct str from, const uint8_t mask[MASK_SIZE])
{
    typedef uint32_t block __attribute__((vector_size(16)));
    uint32_t word;
    memcpy(&word, mask, sizeof word);
    size_t at = 0;
    for (block part; at + sizeof part <= from.len; at += sizeof part) {
        memcpy(&part, from.ptr + at, sizeof part);
        part ^= word;
        memcpy(to + at, &part, sizeof part);
    }
    for (; at < from.len; at++)
        to[at] = (char)(from.ptr[at] ^ mask[at % MASK_SIZE]);
}

/* ---- Reading ---- */

struct header {
    uint8_t flags;
    enum ws_opcode opcode;
    bool masked, shortest;
    uint64_t length;
    size_t size;
};

static bool read_header(struct str in, struct header *header)
{
    const uint8_t *bytes = (const uint8_t *)in.ptr;
    if (in.len < 2)
        return false;
    uint8_t length = bytes[1] & LENGTH;
    size_t extra = length == LENGTH_64 ? 8 : (length == LENGTH_16 ? 2 : 0);
    *header = (struct header){.flags = bytes[0],
                              .opcode = bytes[0] & OPCODE,
                              .masked = bytes[1] & MASKED,
                              .length = extra ? 0 : length};
    header->size = 2 + extra + (header->masked ? MASK_SIZE : 0);
    if (in.len < header->size)
        return false;
    for (size_t i = 0; i < extra; i++)
        header->length = header->length << 8 | bytes[2 + i];
    header->shortest = !extra || header->length >= (extra == 2 ? LENGTH_16 : 0x10000);
    return true;
}

static const char *fault_of(const struct ws_reader *reader, const struct header *header)
{
    bool starts = header->opcode == WS_TEXT || header->opcode == WS_BINARY;
    /* Until it has the other side's closing frame, a side must still answer pings. */
    if (reader->closed && header->opcode != WS_PING && header->opcode != WS_PONG)
        return "a frame follows the closing one";
    if (header->masked != reader->masked)
        return reader->masked ? "a client's frame is not masked" : "a server's frame is masked";
    if ((header->flags & RESERVED) ||
        ((header->flags & COMPRESSED) && !(reader->deflate && starts)))
        return "a frame has a reserved bit set";
    if (!header->shortest || header->length > INT64_MAX)
        return "a frame's length is not in its proper form";
    if (starts || header->opcode == WS_CONTINUATION)
        return starts == (reader->message == WS_CONTINUATION) ? NULL : "fragments are out of order";
    if (header->opcode < WS_CLOSE || header->opcode > WS_PONG)
        return "a frame is of an unknown kind";
    return (header->flags & FINAL) && header->length <= WS_CONTROL_MAX
               ? NULL
               : "a control frame is fragmented or too long";
}

static bool is_closing_payload(struct str payload)
{
    if (payload.len < 2)
        return payload.len == 0;
    int code = (uint8_t)payload.ptr[0] << 8 | (uint8_t)payload.ptr[1];
    bool assigned = code >= 1000 && code <= 1014 && (code < 1004 || code > 1006);
    return (assigned || (code >= 3000 && code < 5000)) && utf8_valid(str_skip(payload, 2));
}

static struct str take_payload(struct ws_reader *reader, struct str *in, char *space, size_t max)
{
    struct str data = str_head(*in, size_min(max, reader->left));
    *in = str_skip(*in, data.len);
    reader->left -= data.len;
    reader->in_frame = reader->left > 0;
    if (!reader->masked)
        return data;
    copy_masked(space, data, reader->mask);
    uint8_t turned[MASK_SIZE];
    for (size_t i = 0; i < MASK_SIZE; i++)
        turned[i] = reader->mask[(i + data.len) % MASK_SIZE];
    memcpy(reader->mask, turned, MASK_SIZE);
    return (struct str){space, data.len};
}

static void feed_inflater(struct ws_reader *reader, struct str *in)
{
    if (!reader->inflater) {
        reader->inflater = NEW(struct ws_inflater);
        inflate_start(&reader->inflater->z, &reader->inflater->arena, -MAX_WBITS);
    }
    struct ws_inflater *self = reader->inflater;
    struct str data = take_payload(reader, in, self->input, sizeof self->input - DEFLATE_TAIL.len);
    memmove(self->input, data.ptr, data.len);
    memcpy(self->input + data.len, DEFLATE_TAIL.ptr, DEFLATE_TAIL.len);
    self->ends_message = reader->final && !reader->in_frame;
    self->z.next_in = (Bytef *)self->input;
    self->z.avail_in = (uInt)(data.len + (self->ends_message ? DEFLATE_TAIL.len : 0));
    self->busy = true;
}

static enum ws_status yield(struct ws_reader *reader, struct str data, bool last,
                            struct ws_piece *piece)
{
    *piece = (struct ws_piece){reader->message, data, last};
    if (last)
        reader->message = WS_CONTINUATION;
    return WS_PIECE;
}

static enum ws_status invalid(struct err *err, const char *fault)
{
    err_set(err, "%s", fault);
    return WS_INVALID;
}

static enum ws_status inflate_piece(struct ws_reader *reader, char *space, struct ws_piece *piece,
                                    struct err *err)
{
    struct ws_inflater *self = reader->inflater;
    self->z.next_out = (Bytef *)space;
    self->z.avail_out = WS_PIECE_MAX;
    int status = inflate(&self->z, Z_SYNC_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return invalid(err, "a compressed message is damaged");
    self->busy = self->z.avail_in > 0 || self->z.avail_out == 0;
    bool last = self->ends_message && !self->busy;
    /* What follows may still refer to the window. */
    if (status == Z_STREAM_END || last)
        inflateResetKeep(&self->z);
    return yield(reader, (struct str){space, WS_PIECE_MAX - self->z.avail_out}, last, piece);
}

static void begin_frame(struct ws_reader *reader, const struct header *header, struct str *in)
{
    if (header->masked)
        memcpy(reader->mask, in->ptr + header->size - MASK_SIZE, MASK_SIZE);
    *in = str_skip(*in, header->size);
    reader->left = header->length;
    reader->in_frame = true;
    reader->final = header->flags & FINAL;
    if (header->opcode == WS_TEXT || header->opcode == WS_BINARY) {
        reader->message = header->opcode;
        reader->compressed = (header->flags & COMPRESSED) && !reader->skims;
    }
}

enum ws_status ws_read(struct ws_reader *reader, struct str *in, char space[WS_PIECE_MAX],
                       struct ws_piece *piece, struct err *err)
{
    if (reader->inflater && reader->inflater->busy)
        return inflate_piece(reader, space, piece, err);
    if (!reader->in_frame) {
        struct header header;
        if (!read_header(*in, &header))
            return WS_PARTIAL;
        const char *fault = fault_of(reader, &header);
        if (fault)
            return invalid(err, fault);
        bool control = header.opcode >= WS_CLOSE;
        if (control && in->len < header.size + header.length)
            return WS_PARTIAL;
        begin_frame(reader, &header, in);
        if (control) {
            *piece = (struct ws_piece){header.opcode,
                                       take_payload(reader, in, space, WS_CONTROL_MAX), true};
            if (header.opcode == WS_CLOSE && !is_closing_payload(piece->data))
                return invalid(err, "the closing frame's code or reason is not valid");
            reader->closed |= header.opcode == WS_CLOSE;
            return WS_PIECE;
        }
    }
    if (reader->left && !in->len)
        return WS_PARTIAL;
    if (reader->compressed) {
        feed_inflater(reader, in);
        return inflate_piece(reader, space, piece, err);
    }
    struct str data = take_payload(reader, in, space, WS_PIECE_MAX);
    return yield(reader, data, reader->final && !reader->in_frame, piece);
}

void ws_reader_free(struct ws_reader *reader)
{
    if (!reader->inflater)
        return;
    arena_wipe(&reader->inflater->arena);
    explicit_bzero(reader->inflater, sizeof *reader->inflater);
    free(reader->inflater);
    reader->inflater = NULL;
}

/* ---- Writing ---- */

static const uint8_t *fresh_mask(void)
{
    static uint8_t pool[256];
    static size_t left;
    if (!left) {
        random_fill(pool, sizeof pool);
        left = sizeof pool;
    }
    left -= MASK_SIZE;
    return pool + left;
}

/* Appends a frame, and returns the place for its payload. */
static char *add_frame(struct buf *out, unsigned flags, const uint8_t *mask, size_t size)
{
    size_t extra = size > UINT16_MAX ? 8 : (size >= LENGTH_16 ? 2 : 0);
    size_t length = extra == 8 ? LENGTH_64 : (extra ? LENGTH_16 : size);
    char *at = buf_reserve(out, 2 + extra + MASK_SIZE + size);
    *at++ = (char)flags;
    *at++ = (char)(length | (mask ? MASKED : 0));
    while (extra-- > 0)
        *at++ = (char)((uint64_t)size >> (8 * extra));
    if (mask)
        at = mempcpy(at, mask, MASK_SIZE);
    out->len = (size_t)(at - out->ptr) + size;
    return at;
}

void ws_write(struct buf *out, enum ws_opcode opcode, bool final, bool masked, struct str payload)
{
    const uint8_t *mask = masked ? fresh_mask() : NULL;
    char *at = add_frame(out, opcode | (final ? FINAL : 0), mask, payload.len);
    if (mask)
        copy_masked(at, payload, mask);
    else if (payload.len)
        memcpy(at, payload.ptr, payload.len);
}

void ws_write_tagged(struct buf *out, uint8_t tag, struct str payload)
{
    const uint8_t *mask = fresh_mask();
    char *at = add_frame(out, WS_BINARY | FINAL, mask, 1 + payload.len);
    *at = (char)(tag ^ mask[0]);
    copy_masked(at + 1, payload, (const uint8_t[]){mask[1], mask[2], mask[3], mask[0]});
}

void ws_write_close(struct buf *out, enum ws_close_code code, struct str reason, bool masked)
{
    char payload[WS_CONTROL_MAX] = {(char)(code >> 8), (char)code};
    reason = str_head(reason, sizeof payload - 2);
    for (size_t i = 0; i < reason.len; i++)
        payload[2 + i] = (char)(reason.ptr[i] >= ' ' && reason.ptr[i] <= '~' ? reason.ptr[i] : '?');
    ws_write(out, WS_CLOSE, true, masked, (struct str){payload, 2 + reason.len});
}

/* ---- The handshake ---- */

void ws_make_key(struct buf *out)
{
    char nonce[16];
    random_fill(nonce, sizeof nonce);
    base64_encode(out, (struct str){nonce, sizeof nonce});
}

bool ws_accepts(struct str key, struct str accept)
{
    static const struct str suffix = STR_INIT("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    br_sha1_context hash;
    char digest[br_sha1_SIZE];
    br_sha1_init(&hash);
    br_sha1_update(&hash, key.ptr, key.len);
    br_sha1_update(&hash, suffix.ptr, suffix.len);
    br_sha1_out(&hash, digest);
    AUTO_BUF struct buf expected = {0};
    base64_encode(&expected, (struct str){digest, sizeof digest});
    return str_eq(buf_str(&expected), accept);
}

enum ws_extensions ws_extensions_of(const struct http_fields *fields)
{
    enum ws_extensions found = WS_PLAIN;
    for (size_t i = 0; i < fields->count; i++) {
        if (!str_eq_nocase(fields->items[i].name, WS_EXTENSIONS_FIELD))
            continue;
        for (struct str rest = fields->items[i].value, each; str_next(&rest, ',', &each);) {
            struct str name = str_trim(str_head(each, str_find(each, ';')));
            if (!str_eq_nocase(name, STR("permessage-deflate")))
                return WS_UNKNOWN;
            found = WS_DEFLATE;
        }
    }
    return found;
}
