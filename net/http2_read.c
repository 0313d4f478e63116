/* Writes what arrives on a stream as HTTP/1.1. nghttp2 has checked the pseudo-fields, refused the
 * fields that concern a connection, and holds a body to its length. */
#include "net/http2_parts.h"

#define BLOCK_PARTS(block) \
    { \
        &(block)->method, &(block)->path, &(block)->authority, &(block)->status, &(block)->length, \
            &(block)->cookies, &(block)->fields \
    }

void http2_block_reset(struct http2_block *block)
{
    struct buf *parts[] = BLOCK_PARTS(block);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        parts[i]->secret = true;
        if (parts[i]->len > 0)
            buf_clear(parts[i]);
    }
    block->size = 0;
    block->expects_trailers = false;
}

void http2_block_free(struct http2_block *block)
{
    struct buf *parts[] = BLOCK_PARTS(block);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        buf_free(parts[i]);
}

static bool add_pseudo_field(struct http2_block *block, struct str name, struct str value)
{
    if (str_has(value, ' ') || str_has(value, '\t'))
        return false;
    if (str_eq(name, STR(":method")))
        buf_add(&block->method, value);
    else if (str_eq(name, STR(":authority")))
        buf_add(&block->authority, value);
    else if (str_eq(name, STR(":status")))
        buf_add(&block->status, value);
    else if (str_eq(name, STR(":path")))
        buf_add(&block->path, value);
    return block->path.len == 0 || block->path.ptr[0] == '/' ||
           str_eq(buf_str(&block->path), STR("*"));
}

/* Some HTTP/1.1 servers know a name only with its usual capitals. */
static void add_line(struct buf *out, struct str name, struct str value)
{
    size_t start = out->len;
    http1_write_field(out, name, value);
    for (size_t i = 0; i < name.len; i++)
        if (i == 0 || name.ptr[i - 1] == '-')
            out->ptr[start + i] = ascii_upper(name.ptr[i]);
}

bool http2_block_add(struct http2_block *block, struct str name, struct str value)
{
    /* What it has by now is refused as too large, by whoever reads it. */
    if (block->size > HTTP1_HEAD_MAX)
        return true;
    if (!http_is_text(value))
        return false;
    if (str_starts(name, STR(":")))
        return add_pseudo_field(block, name, value);
    if (name.len == 0 || http_token_length(name) != name.len)
        return false;
    block->expects_trailers |=
        str_eq(name, STR("trailer")) ||
        (str_eq(name, STR("content-type")) && str_starts(value, STR("application/grpc")));
    if (str_eq(name, STR("content-length"))) {
        buf_add(&block->length, value);
    } else if (str_eq(name, STR("cookie"))) {
        buf_add(&block->cookies, block->cookies.len > 0 ? STR("; ") : STR("Cookie: "));
        buf_add(&block->cookies, value);
    } else if (!str_eq(name, STR("host")) || !str_eq_nocase(value, buf_str(&block->authority))) {
        add_line(&block->fields, name, value);
    }
    block->size = block->fields.len + block->cookies.len;
    return true;
}

static void deliver(struct http2_stream *stream, const struct str *parts, size_t count)
{
    if (stream->destroyed)
        return;
    for (size_t i = 0; i < count; i++)
        queue_add(&stream->stream.in, parts[i]);
    stream_wake(&stream->stream);
}

#define DELIVER(stream, ...) \
    deliver(stream, (const struct str[]){__VA_ARGS__}, \
            sizeof((const struct str[]){__VA_ARGS__}) / sizeof(struct str))

/* Returns whether an empty body needs its length said. */
static bool start_request(struct http2_stream *stream, const struct http2_block *block)
{
    struct str method = buf_str(&block->method), authority = buf_str(&block->authority);
    stream->to_head = str_eq(method, STR("HEAD"));
    stream->in.has_head = true;
    DELIVER(stream, method, STR(" "), block->path.len > 0 ? buf_str(&block->path) : authority,
            STR(" HTTP/1.1\r\n"));
    if (authority.len > 0)
        DELIVER(stream, STR("Host: "), authority, STR("\r\n"));
    return http_expects_body(method);
}

/* Returns whether it can have a body. */
static bool start_response(struct http2_stream *stream, const struct http2_block *block)
{
    uint64_t status;
    if (!str_to_u64(buf_str(&block->status), 999, &status))
        status = 0;
    stream->in.has_head = status >= 200;
    DELIVER(stream, STR("HTTP/1.1 "), buf_str(&block->status), STR(" "),
            http_reason((unsigned)status), STR("\r\n"));
    return status >= 200 && status != 204 && status != 304 && !stream->to_head;
}

void http2_read_block(struct http2_stream *stream, struct http2_block *block, bool last)
{
    if (stream->in.has_head) {
        http2_read_end(stream, buf_str(&block->fields));
        return;
    }
    bool framed =
        stream->serves ? start_request(stream, block) || !last : start_response(stream, block);
    DELIVER(stream, buf_str(&block->fields));
    if (block->cookies.len > 0)
        DELIVER(stream, buf_str(&block->cookies), STR("\r\n"));
    /* HTTP/1.1 has no place for trailers after a body with a length. */
    stream->in.chunked = framed && !last && (block->length.len == 0 || block->expects_trailers);
    if (stream->in.chunked)
        DELIVER(stream, STR("Transfer-Encoding: chunked\r\n"));
    else if (block->length.len > 0)
        DELIVER(stream, STR("Content-Length: "), buf_str(&block->length), STR("\r\n"));
    else if (framed)
        DELIVER(stream, STR("Content-Length: 0\r\n"));
    DELIVER(stream, STR("\r\n"));
    stream->in.ended = last;
}

void http2_read_data(struct http2_stream *stream, struct str data)
{
    char space[HTTP1_CHUNK_PREFIX_SIZE];
    stream->in.unread += data.len;
    if (!stream->in.chunked)
        DELIVER(stream, data);
    else if (data.len > 0)
        DELIVER(stream, http1_chunk_prefix(data.len, space), data, HTTP1_CHUNK_SUFFIX);
}

void http2_read_end(struct http2_stream *stream, struct str trailers)
{
    stream->in.ended = true;
    if (stream->in.chunked)
        DELIVER(stream, STR("0\r\n"), trailers, STR("\r\n"));
}
