/* HTTP/1.1 (RFC 9112), to and from the form in net/http.h. No I/O, and reading allocates nothing.
 * Input may be split at any byte; what is read borrows from it. Anything that two parsers could
 * frame differently is refused, and then the connection must be closed. Errors never quote input.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "net/http.h"

enum {
    HTTP1_HEAD_MAX = 64 * 1024, /* also of a trailer section */
    HTTP1_CHUNK_LINE_MAX = 1024,
    HTTP1_CHUNK_PREFIX_SIZE = 18,
};

enum http1_status {
    HTTP1_DONE,
    HTTP1_DATA,      /* from a body: here is a piece; call again */
    HTTP1_PARTIAL,   /* call again with what is left of the input, and more */
    HTTP1_INVALID,   /* err says why */
    HTTP1_TOO_LARGE, /* likewise */
};

/* ---- Heads ----
 * Each advances *in past the head, on HTTP1_DONE only. `seen` is the length of the input when the
 * last call gave HTTP1_PARTIAL, else 0; it keeps the work linear. The target is not examined beyond
 * finding its end. */

MUST_USE enum http1_status http1_read_request(struct str *in, size_t seen, struct http_head *head,
                                              struct err *err);

/* `to_head` says that the request's method was HEAD. As old servers write them, lines may end in a
 * bare LF, and one length may be repeated. Where there can be no body, faulty framing only sets
 * `close`. */
MUST_USE enum http1_status http1_read_response(struct str *in, size_t seen, bool to_head,
                                               struct http_head *head, struct err *err);

/* Both append the head as HTTP/1.1. Its parts must have come from a decoder or http_add. */
void http1_write_request(struct buf *out, const struct http_head *head);
void http1_write_response(struct buf *out, const struct http_head *head);
void http1_write_field(struct buf *out, struct str name, struct str value);

/* Do these first bytes of a connection begin an HTTP/1 request, well-formed or not? HTTP1_DONE if
 * so, HTTP1_INVALID if they are some other protocol, else HTTP1_PARTIAL. */
enum http1_status http1_recognize(struct str in);

/* ---- Bodies ---- */

struct http1_body {
    enum {
        HTTP1_AT_END,
        HTTP1_AT_SIZED,
        HTTP1_AT_UNTIL_CLOSE, /* never done: the end of the input is the caller's to see */
        HTTP1_AT_CHUNK_SIZE,
        HTTP1_AT_CHUNK,
        HTTP1_AT_CHUNK_END,
        HTTP1_AT_TRAILERS,
    } at;
    uint64_t left; /* of the body or chunk */
    size_t seen;   /* of the trailers */
};

struct http1_body http1_body_of(const struct http_head *head);

/* Advances *in. HTTP1_DATA sets *data, never to nothing; HTTP1_DONE sets *trailers. */
MUST_USE enum http1_status http1_read_body(struct http1_body *body, struct str *in,
                                           struct str *data, struct http_fields *trailers,
                                           struct err *err);

/* A chunk is this prefix, `size` bytes (at least one) and HTTP1_CHUNK_SUFFIX. */
struct str http1_chunk_prefix(size_t size, char space[HTTP1_CHUNK_PREFIX_SIZE]);
#define HTTP1_CHUNK_SUFFIX STR("\r\n")

/* Appends the end of a chunked body. */
void http1_write_last_chunk(struct buf *out, const struct http_fields *trailers);

/* For http1_read_body: reads the fields after the last chunk, like a head. */
MUST_USE enum http1_status http1_read_trailers(struct str *in, size_t seen,
                                               struct http_fields *trailers, struct err *err);
