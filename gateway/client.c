#include "gateway/client.h"

#include "base/file.h"
#include "base/loop.h"
#include "gateway/home.h"
#include "net/http1.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { MOST_ATTEMPTS = 20, READ_SIZE = 16 * 1024 };

/* What came of an attempt. */
enum outcome {
    DONE,
    FAILED,
    UNREAD, /* the gateway closed with some of the request unread, or declined it */
    LOST,   /* it read the request, and went away */
};

struct api_exchange {
    int fd;
    struct buf request;
    bool cut_short; /* the gateway never had all of it */
    uint64_t deadline;

    struct buf input; /* not decoded yet */
    struct http1_body framing;
    struct buf body;
    size_t body_used; /* by the lines already given out */
    bool body_ended;
    struct arena line;
};

static struct http_head head;

void api_close(struct api *api)
{
    struct api_exchange *exchange = api->exchange;
    if (!exchange)
        return;
    fd_close(&exchange->fd);
    buf_free(&exchange->request);
    buf_free(&exchange->input);
    buf_free(&exchange->body);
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
        for (const char *c = va_arg(args, const char *); c && *c; c++) {
            if (ascii_is_alnum(*c) || strchr("-_.", *c))
                buf_add_char(&path, *c);
            else
                buf_printf(&path, "%%%02X", (uint8_t)*c);
        }
    }
    va_end(args);
    return arena_cstr(api->arena, buf_str(&path));
}

/* The socket */

static void start_clock(struct api *api)
{
    int limit = api->timeout_ms ? api->timeout_ms : API_TIMEOUT_MS;
    api->exchange->deadline = limit < 0 ? UINT64_MAX : clock_monotonic_ms() + (uint64_t)limit;
}

static bool await(struct api *api, short events, struct err *err)
{
    struct pollfd socket = {.fd = api->exchange->fd, .events = events};
    for (;;) {
        uint64_t now = clock_monotonic_ms(), deadline = api->exchange->deadline;
        int ready = poll(&socket, 1, now < deadline ? (int)size_min(deadline - now, INT32_MAX) : 0);
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return fail_errno(err, "cannot wait for the gateway");
        api->timed_out = now >= deadline;
        if (api->timed_out)
            return fail(err, "the gateway did not answer in time; see " GATEWAY_LOG
                             " in the state folder");
    }
}

static enum outcome fill(struct api *api, struct err *err)
{
    struct buf *input = &api->exchange->input;
    if (!await(api, POLLIN, err))
        return FAILED;
    ssize_t count = recv(api->exchange->fd, buf_reserve(input, READ_SIZE), READ_SIZE, 0);
    if (count > 0) {
        input->len += (size_t)count;
        return DONE;
    }
    bool reset = count < 0 && errno == ECONNRESET;
    err_set(err, "the gateway went away before it had answered; look at the state of things "
                 "before you try again");
    return reset && !api->status ? UNREAD : LOST;
}

/* A refused write is not a failure yet: reading tells what became of the request. */
static bool transmit(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    fd_close(&exchange->fd);
    exchange->input.len = exchange->body.len = 0;
    exchange->cut_short = false;
    api->status = 0;
    api->reply = NULL;
    exchange->fd = home_connect(!api->never_start, &api->absent, err);
    if (exchange->fd < 0)
        return false;
    start_clock(api);
    for (struct str rest = buf_str(&exchange->request); rest.len;) {
        ssize_t count = send(exchange->fd, rest.ptr, rest.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count >= 0) {
            rest = str_skip(rest, (size_t)count);
        } else if (errno != EAGAIN) {
            exchange->cut_short = true;
            break;
        } else if (!await(api, POLLOUT, err)) {
            return false;
        }
    }
    return true;
}

/* The reply */

static enum outcome read_head(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    for (;;) {
        size_t seen = exchange->input.len;
        enum outcome outcome = fill(api, err);
        if (outcome != DONE)
            return outcome;
        struct str rest = buf_str(&exchange->input);
        enum http1_status status = http1_read_response(&rest, seen, false, &head, err);
        if (status == HTTP1_PARTIAL)
            continue;
        if (status != HTTP1_DONE)
            return FAILED;
        api->status = head.status;
        exchange->framing = http1_body_of(&head);
        exchange->body_ended = false;
        buf_consume(&exchange->input, exchange->input.len - rest.len);
        return DONE;
    }
}

/* Adds to `body`, or sets `body_ended`. */
static enum outcome read_more_body(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    for (size_t had = exchange->body.len;;) {
        struct str rest = buf_str(&exchange->input), data;
        enum http1_status status;
        while ((status = http1_read_body(&exchange->framing, &rest, &data, &head.fields, err)) ==
               HTTP1_DATA)
            buf_add(&exchange->body, data);
        buf_consume(&exchange->input, exchange->input.len - rest.len);
        exchange->body_ended = status == HTTP1_DONE;
        if (status != HTTP1_DONE && status != HTTP1_PARTIAL)
            return FAILED;
        if (exchange->body_ended || exchange->body.len > had)
            return DONE;
        enum outcome outcome = fill(api, err);
        if (outcome != DONE)
            return outcome;
    }
}

static bool take_error(struct api *api, struct err *err)
{
    api->reply = yyjson_obj_get(api->reply, "error");
    return fail(err, "%s", json_get_text(api->reply, "message"));
}

static enum outcome read_reply(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    enum outcome outcome = read_head(api, err);
    if (outcome != DONE || head.framing == HTTP_BODY_STREAMED)
        return outcome;
    while (outcome == DONE && !exchange->body_ended)
        outcome = read_more_body(api, err);
    if (outcome != DONE)
        return outcome;
    fd_close(&exchange->fd);
    if (!json_parse(api->arena, buf_str(&exchange->body), &api->reply, err))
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
    api->exchange->fd = -1;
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
    return api->exchange && poll(&(struct pollfd){.fd = api->exchange->fd}, 1, 0) > 0;
}

bool api_next(struct api *api, struct err *err)
{
    struct api_exchange *exchange = api->exchange;
    struct str line, rest;
    arena_free(&exchange->line);
    api->reply = NULL;
    start_clock(api);
    while (!str_cut(str_skip(buf_str(&exchange->body), exchange->body_used), '\n', &line, &rest)) {
        if (exchange->body_ended)
            return true;
        buf_consume(&exchange->body, exchange->body_used);
        exchange->body_used = 0;
        if (read_more_body(api, err) != DONE)
            return false;
    }
    exchange->body_used += line.len + 1;
    if (!json_parse(&exchange->line, line, &api->reply, err))
        return false;
    return !yyjson_is_obj(yyjson_obj_get(api->reply, "error")) || take_error(api, err);
}

int api_socket(const struct api *api)
{
    return api->exchange->fd;
}

bool api_skip_lines(struct api *api)
{
    struct api_exchange *exchange = api->exchange;
    struct err ignored;
    exchange->deadline = 0;
    api->timed_out = false;
    do
        exchange->body.len = exchange->body_used = 0;
    while (!exchange->body_ended && read_more_body(api, &ignored) == DONE);
    return api->timed_out;
}
