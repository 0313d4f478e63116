/* Reads one HTTP/1 response from a socket, blocking, for the clients of local services. */
#pragma once

#include "net/http1.h"

/* Only HTTP_READ_FAILED fills err; the client words the others. */
enum http_read {
    HTTP_READ_DONE,
    HTTP_READ_FAILED,
    HTTP_READ_LATE,
    HTTP_READ_RESET, /* the server closed with some of the request unread */
    HTTP_READ_CLOSED,
};

/* The caller sets `fd` and `deadline`; the rest starts zeroed. */
struct http_reply {
    int fd;
    uint64_t deadline; /* on clock_monotonic_ms() */
    struct buf body;

    struct buf input; /* not decoded yet */
    size_t head_size; /* at its start, kept while the head is in use */
    struct http1_body framing;
    size_t body_used; /* by the lines already given out */
    bool body_ended;
};

/* Closes the socket; the reply can then be used again. */
void http_reply_close(struct http_reply *reply);

/* Waits for the events of poll(). */
MUST_USE enum http_read http_reply_await(struct http_reply *reply, short events, struct err *err);
/* Skips interim heads other than 101. *head lasts until the next call on any reply. */
MUST_USE enum http_read http_reply_head(struct http_reply *reply, const struct http_head **head,
                                        struct err *err);
/* Fills `body`. */
MUST_USE enum http_read http_reply_body(struct http_reply *reply, size_t limit, struct err *err);
/* The body's next line, which lasts until the next call; its ptr is NULL at the end. */
MUST_USE enum http_read http_reply_line(struct http_reply *reply, size_t limit, struct str *line,
                                        struct err *err);
