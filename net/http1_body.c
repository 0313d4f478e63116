#include "net/http1.h"

struct http1_body http1_body_of(const struct http_head *head)
{
    switch (head->framing) {
    case HTTP_BODY_SIZED:
        return (struct http1_body){.at = HTTP1_AT_SIZED, .left = head->length};
    case HTTP_BODY_STREAMED:
        return (struct http1_body){.at = HTTP1_AT_CHUNK_SIZE};
    case HTTP_BODY_UNTIL_CLOSE:
        return (struct http1_body){.at = HTTP1_AT_UNTIL_CLOSE};
    case HTTP_BODY_NONE:
        break;
    }
    return (struct http1_body){.at = HTTP1_AT_END};
}

/* Extensions are checked and dropped. */
static bool parse_chunk_size(struct str line, uint64_t *size)
{
    if (!str_ends(line, STR("\r")))
        return false;
    line.len--;
    size_t digits = 0;
    for (*size = 0; digits < line.len && ascii_hex_value(line.ptr[digits]) >= 0; digits++) {
        if (*size > INT64_MAX / 16)
            return false;
        *size = *size * 16 + (uint64_t)ascii_hex_value(line.ptr[digits]);
    }
    struct str extensions = str_trim(str_skip(line, digits));
    return digits > 0 && http_is_text(line) && (extensions.len == 0 || extensions.ptr[0] == ';');
}

static enum http1_status read_chunk_size(struct http1_body *body, struct str *in, struct err *err)
{
    struct str line, rest;
    bool whole = str_cut(str_head(*in, HTTP1_CHUNK_LINE_MAX), '\n', &line, &rest);
    if (!whole && in->len < HTTP1_CHUNK_LINE_MAX)
        return HTTP1_PARTIAL;
    if (!whole || !parse_chunk_size(line, &body->left)) {
        err_set(err, "a chunk does not start with a hexadecimal size and CR LF");
        return HTTP1_INVALID;
    }
    *in = str_skip(*in, line.len + 1);
    body->at = body->left > 0 ? HTTP1_AT_CHUNK : HTTP1_AT_TRAILERS;
    return HTTP1_DONE;
}

static enum http1_status read_chunk_end(struct http1_body *body, struct str *in, struct err *err)
{
    if (str_consume(in, HTTP1_CHUNK_SUFFIX)) {
        body->at = HTTP1_AT_CHUNK_SIZE;
        return HTTP1_DONE;
    }
    if (str_starts(HTTP1_CHUNK_SUFFIX, *in))
        return HTTP1_PARTIAL;
    err_set(err, "a chunk does not end with CR LF where its size says");
    return HTTP1_INVALID;
}

static enum http1_status read_data(struct http1_body *body, struct str *in, struct str *data)
{
    if (in->len == 0)
        return HTTP1_PARTIAL;
    *data = *in;
    if (body->at != HTTP1_AT_UNTIL_CLOSE) {
        *data = str_head(*in, body->left);
        body->left -= data->len;
        if (body->left == 0)
            body->at = body->at == HTTP1_AT_CHUNK ? HTTP1_AT_CHUNK_END : HTTP1_AT_END;
    }
    *in = str_skip(*in, data->len);
    return HTTP1_DATA;
}

static enum http1_status read_trailers(struct http1_body *body, struct str *in,
                                       struct http_fields *trailers, struct err *err)
{
    enum http1_status status = http1_read_trailers(in, body->seen, trailers, err);
    body->seen = in->len;
    if (status == HTTP1_DONE)
        body->at = HTTP1_AT_END;
    return status;
}

enum http1_status http1_read_body(struct http1_body *body, struct str *in, struct str *data,
                                  struct http_fields *trailers, struct err *err)
{
    enum http1_status status = HTTP1_DONE;
    while (status == HTTP1_DONE) {
        switch (body->at) {
        case HTTP1_AT_END:
            trailers->count = 0;
            return HTTP1_DONE;
        case HTTP1_AT_SIZED:
        case HTTP1_AT_UNTIL_CLOSE:
        case HTTP1_AT_CHUNK:
            return read_data(body, in, data);
        case HTTP1_AT_CHUNK_SIZE:
            status = read_chunk_size(body, in, err);
            break;
        case HTTP1_AT_CHUNK_END:
            status = read_chunk_end(body, in, err);
            break;
        case HTTP1_AT_TRAILERS:
            return read_trailers(body, in, trailers, err);
        }
    }
    return status;
}
