#include "gateway/client.h"

#include "base/encode.h"
#include "base/executable.h"
#include "base/file.h"
#include "base/loop.h"
#include "gateway/home.h"
#include "net/http_reply.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { MOST_ATTEMPTS = 20 };

/* What came of an attempt. */
enum outcome {
    DONE,
    FAILED,
    UNREAD, /* the gateway closed with some of the request unread, or declined it */
    LOST,   /* it read the request, and went away */
};

struct api_exchange {
    struct buf request;
    bool cut_short; /* the gateway never had all of it */
    struct http_reply reply;
    struct arena line;
};

void api_close(struct api *api)
{
    struct api_exchange *exchange = api->exchange;
    if (!exchange)
        return;
    http_reply_close(&exchange->reply);
    buf_free(&exchange->request);
    arena_free(&exchange->line);
    free(exchange);
    api->exchange = NULL;
}

const char *api_path(struct api *api, const char *format, ...)
{
    AUTO_BUF struct buf path = {0};
    va_list args;
    va_start(args, format);
    for (; *format; format++) {
        if (format[0] != '%' || format[1] != 's') {
            buf_add_char(&path, *format);
            continue;
        }
        format++;
        percent_encode(&path, str_from(va_arg(args, const char *)));
    }
    va_end(args);
    return arena_cstr(api->arena, buf_str(&path));
}

/* The socket */

static void start_clock(struct api *api)
{
    int limit = api->timeout_ms ? api->timeout_ms : API_TIMEOUT_MS;
    api->exchange->reply.deadline = limit < 0 ? UINT64_MAX : clock_monotonic_ms() + (uint64_t)limit;
}

static enum outcome explain(struct api *api, enum http_read outcome, struct err *err)
{
    if (outcome == HTTP_READ_DONE || outcome == HTTP_READ_FAILED)
        return outcome == HTTP_READ_DONE ? DONE : FAILED;
    api->timed_out = outcome == HTTP_READ_LATE;
    if (api->timed_out) {
        err_set(err, "the gateway did not answer in time; see " GATEWAY_LOG " in the state folder");
        return FAILED;
    }
    err_set(err, "the gateway went away before it had answered; look at the state of things "
                 "before you try again");
    return outcome == HTTP_READ_RESET && !api->status ? UNREAD : LOST;
}

/* A refused write is not a failure yet: reading tells what became of the request. */
static bool transmit(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    http_reply_close(&exchange->reply);
    exchange->cut_short = false;
    api->status = 0;
    api->reply = NULL;
    exchange->reply.fd = home_connect(!api->never_start, &api->absent, err);
    if (exchange->reply.fd < 0)
        return false;
    start_clock(api);
    for (struct str rest = buf_str(&exchange->request); rest.len;) {
        ssize_t count = send(exchange->reply.fd, rest.ptr, rest.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count >= 0) {
            rest = str_skip(rest, (size_t)count);
        } else if (errno != EAGAIN) {
            exchange->cut_short = true;
            break;
        } else if (explain(api, http_reply_await(&exchange->reply, POLLOUT, err), err) != DONE) {
            return false;
        }
    }
    return true;
}

/* The reply */

static bool take_error(struct api *api, struct err *err)
{
    api->reply = yyjson_obj_get(api->reply, "error");
    return fail(err, "%s", json_get_text(api->reply, "message"));
}

static enum outcome read_reply(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    const struct http_head *head;
    enum outcome outcome = explain(api, http_reply_head(&exchange->reply, &head, err), err);
    if (outcome != DONE)
        return outcome;
    api->status = head->status;
    if (head->framing == HTTP_BODY_STREAMED)
        return DONE;
    outcome = explain(api, http_reply_body(&exchange->reply, SIZE_MAX, err), err);
    if (outcome != DONE)
        return outcome;
    fd_close(&exchange->reply.fd);
    if (!json_parse(api->arena, buf_str(&exchange->reply.body), &api->reply, err))
        return FAILED;
    if (api->status < 300)
        return DONE;
    take_error(api, err);
    return strcmp(json_get_text(api->reply, "code"), GATEWAY_RETRY_CODE) == 0 ? UNREAD : FAILED;
}

/* Calls */

static void compose(struct api *api, const char *method, const char *path, struct json body)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (body.value)
        json_write(&text, body);
    struct buf *request = &api->exchange->request;
    buf_printf(request, "%s %s HTTP/1.1\r\nHost: ultari\r\nConnection: close\r\n", method, path);
    if (!api->never_start && !executable_is_gone())
        buf_add(request, STR(GATEWAY_VERSION_FIELD ": " ULTARI_VERSION "\r\n"));
    buf_printf(request, "Content-Length: %zu\r\n\r\n", text.len);
    buf_add(request, buf_str(&text));
}

bool api_send(struct api *api, const char *method, const char *path, struct json body,
              struct err *err)
{
    api_close(api);
    api->timed_out = false;
    api->exchange = NEW(struct api_exchange);
    api->exchange->reply.fd = -1;
    api->exchange->request.secret = true;
    compose(api, method, path, body);
    return transmit(api, err);
}

bool api_receive(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    bool only_reads = str_starts(buf_str(&exchange->request), STR("GET "));
    /* The caller's stays empty after an attempt that another made good. */
    struct err fault = {0};
    for (int attempt = 1; attempt < MOST_ATTEMPTS; attempt++) {
        enum outcome outcome = read_reply(api, &fault);
        if (outcome == DONE)
            return true;
        bool may_repeat =
            outcome == UNREAD || (outcome == LOST && (only_reads || exchange->cut_short));
        if (!may_repeat || !transmit(api, &fault))
            return fail(err, "%s", fault.text);
    }
    return fail(err, "the gateway does not stay up; see " GATEWAY_LOG " in the state folder");
}

bool api_call(struct api *api, const char *method, const char *path, struct json body,
              struct err *err)
{
    return api_send(api, method, path, body, err) && api_receive(api, err);
}

bool api_is_cut_off(const struct api *api)
{
    return api->exchange && poll(&(struct pollfd){.fd = api->exchange->reply.fd}, 1, 0) > 0;
}

bool api_next(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    struct str line;
    arena_free(&exchange->line);
    api->reply = NULL;
    start_clock(api);
    if (explain(api, http_reply_line(&exchange->reply, SIZE_MAX, &line, err), err) != DONE)
        return false;
    if (!line.ptr)
        return true;
    if (!json_parse(&exchange->line, line, &api->reply, err))
        return false;
    return !yyjson_is_obj(yyjson_obj_get(api->reply, "error")) || take_error(api, err);
}

int api_socket(const struct api *api)
{
    return api->exchange->reply.fd;
}

bool api_skip_lines(struct api *api)
{
    struct http_reply *reply = &api->exchange->reply;
    struct err ignored;
    struct str line;
    enum http_read outcome;
    reply->deadline = 0;
    do
        outcome = http_reply_line(reply, SIZE_MAX, &line, &ignored);
    while (outcome == HTTP_READ_DONE && line.ptr);
    return outcome == HTTP_READ_LATE;
}
