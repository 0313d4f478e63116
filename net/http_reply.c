#include "net/http_reply.h"

#include "base/file.h"
#include "base/loop.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { READ_SIZE = 16 * 1024 };

static struct http_head last_head;

void http_reply_close(struct http_reply *reply)
{
    fd_close(&reply->fd);
    buf_free(&reply->input);
    buf_free(&reply->body);
    *reply = (struct http_reply){.fd = -1};
}

enum http_read http_reply_await(struct http_reply *reply, short events, struct err *err)
{
    struct pollfd socket = {.fd = reply->fd, .events = events};
    for (;;) {
        uint64_t now = clock_monotonic_ms(), deadline = reply->deadline;
        int ready = poll(&socket, 1, now < deadline ? (int)size_min(deadline - now, INT32_MAX) : 0);
        if (ready > 0)
            return HTTP_READ_DONE;
        if (ready < 0 && errno != EINTR) {
            err_set_errno(err, "cannot wait for an answer");
            return HTTP_READ_FAILED;
        }
        if (now >= deadline)
            return HTTP_READ_LATE;
    }
}

static enum http_read fill(struct http_reply *reply, struct err *err)
{
    enum http_read ready = http_reply_await(reply, POLLIN, err);
    if (ready != HTTP_READ_DONE)
        return ready;
    ssize_t count = recv(reply->fd, buf_reserve(&reply->input, READ_SIZE), READ_SIZE, 0);
    if (count <= 0)
        return count < 0 && errno == ECONNRESET ? HTTP_READ_RESET : HTTP_READ_CLOSED;
    reply->input.len += (size_t)count;
    return HTTP_READ_DONE;
}

enum http_read http_reply_head(struct http_reply *reply, const struct http_head **head,
                               struct err *err)
{
    *head = &last_head;
    for (size_t seen = reply->input.len;;) {
        enum http_read outcome = seen < reply->input.len ? HTTP_READ_DONE : fill(reply, err);
        if (outcome != HTTP_READ_DONE)
            return outcome;
        struct str rest = buf_str(&reply->input);
        enum http1_status status = http1_read_response(&rest, seen, false, &last_head, err);
        seen = status == HTTP1_PARTIAL ? reply->input.len : 0;
        if (status == HTTP1_PARTIAL)
            continue;
        if (status != HTTP1_DONE)
            return HTTP_READ_FAILED;
        if (last_head.status < 200 && last_head.status != 101) {
            buf_consume(&reply->input, reply->input.len - rest.len);
            continue;
        }
        reply->framing = http1_body_of(&last_head);
        reply->head_size = reply->input.len - rest.len;
        return HTTP_READ_DONE;
    }
}

/* Adds to `body`, or sets `body_ended`. */
static enum http_read read_more(struct http_reply *reply, size_t limit, struct err *err)
{
    if (reply->body.len > limit) {
        err_set(err, "the answer is longer than %zu bytes", limit);
        return HTTP_READ_FAILED;
    }
    for (size_t had = reply->body.len;;) {
        struct str rest = str_skip(buf_str(&reply->input), reply->head_size), data;
        enum http1_status status;
        while ((status = http1_read_body(&reply->framing, &rest, &data, &last_head.fields, err)) ==
               HTTP1_DATA)
            buf_add(&reply->body, data);
        buf_consume(&reply->input, reply->input.len - rest.len);
        reply->head_size = 0;
        reply->body_ended = status == HTTP1_DONE;
        if (status != HTTP1_DONE && status != HTTP1_PARTIAL)
            return HTTP_READ_FAILED;
        if (reply->body_ended || reply->body.len > had)
            return HTTP_READ_DONE;
        enum http_read outcome = fill(reply, err);
        if (outcome != HTTP_READ_DONE)
            return outcome;
    }
}

enum http_read http_reply_body(struct http_reply *reply, size_t limit, struct err *err)
{
    enum http_read outcome = HTTP_READ_DONE;
    while (outcome == HTTP_READ_DONE && !reply->body_ended)
        outcome = read_more(reply, limit, err);
    return outcome;
}

enum http_read http_reply_line(struct http_reply *reply, size_t limit, struct str *line,
                               struct err *err)
{
    for (struct str rest;
         !str_cut(str_skip(buf_str(&reply->body), reply->body_used), '\n', line, &rest);) {
        *line = (struct str){0};
        if (reply->body_ended)
            return HTTP_READ_DONE;
        buf_consume(&reply->body, reply->body_used);
        reply->body_used = 0;
        enum http_read outcome = read_more(reply, limit, err);
        if (outcome != HTTP_READ_DONE)
            return outcome;
    }
    reply->body_used += line->len + 1;
    return HTTP_READ_DONE;
}
