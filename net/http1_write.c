#include "net/http1.h"
#include <string.h>

void http1_write_field(struct buf *out, struct str name, struct str value)
{
    /* In one piece, since a call to copy two bytes costs as much as one for fifty. */
    char *at = buf_reserve(out, name.len + value.len + strlen(": \r\n"));
    at = mempcpy(mempcpy(at, name.ptr, name.len), ": ", 2);
    at = mempcpy(value.len ? mempcpy(at, value.ptr, value.len) : at, "\r\n", 2);
    out->len = (size_t)(at - out->ptr);
}

static void write_fields(struct buf *out, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        http1_write_field(out, fields->items[i].name, fields->items[i].value);
}

static void write_connection(struct buf *out, const struct http_head *head)
{
    if (head->upgrade.len > 0) {
        http1_write_field(out, STR("Upgrade"), head->upgrade);
        buf_add(out, STR("Connection: Upgrade\r\n"));
    }
    if (head->accepts_trailers)
        buf_add(out, STR("TE: trailers\r\nConnection: TE\r\n"));
    if (head->close)
        buf_add(out, STR("Connection: close\r\n"));
    else if (head->legacy)
        buf_add(out, STR("Connection: keep-alive\r\n"));
}

static void write_rest(struct buf *out, const struct http_head *head)
{
    write_fields(out, &head->fields);
    if (head->framing == HTTP_BODY_STREAMED) {
        buf_add(out, STR("Transfer-Encoding: chunked\r\n"));
    } else if (head->has_length || head->framing == HTTP_BODY_SIZED) {
        buf_add(out, STR("Content-Length: "));
        buf_add_u64(out, head->length);
        buf_add(out, STR("\r\n"));
    }
    write_connection(out, head);
    buf_add(out, STR("\r\n"));
}

void http1_write_request(struct buf *out, const struct http_head *head)
{
    buf_add(out, head->method);
    buf_add_char(out, ' ');
    buf_add(out, head->target);
    buf_add(out, STR(" HTTP/1.1\r\n"));
    http1_write_field(out, STR("Host"), head->authority);
    write_rest(out, head);
}

void http1_write_response(struct buf *out, const struct http_head *head)
{
    buf_add(out, STR("HTTP/1.1 "));
    buf_add_u64(out, head->status);
    buf_add_char(out, ' ');
    buf_add(out, head->reason);
    buf_add(out, STR("\r\n"));
    write_rest(out, head);
}

struct str http1_chunk_prefix(size_t size, char space[HTTP1_CHUNK_PREFIX_SIZE])
{
    size_t start = HTTP1_CHUNK_PREFIX_SIZE;
    space[--start] = '\n';
    space[--start] = '\r';
    for (; size > 0; size /= 16)
        space[--start] = "0123456789abcdef"[size % 16];
    return (struct str){space + start, HTTP1_CHUNK_PREFIX_SIZE - start};
}

void http1_write_last_chunk(struct buf *out, const struct http_fields *trailers)
{
    buf_add(out, STR("0\r\n"));
    write_fields(out, trailers);
    buf_add(out, STR("\r\n"));
}
