#include "gateway/connection.h"

#include "base/executable.h"
#include "gateway/home.h"
#include "gateway/router.h"
#include "net/http1.h"
#include "net/socket.h"

#include <time.h>

enum { LARGEST_BACKLOG = 16 << 20 /* of lines that a client has not taken */ };

enum stage { READING_HEAD, READING_BODY, HANDLING, DEFERRED, STREAMING, ANSWERED };

struct connection {
    struct request request;
    struct server *server;
    struct list_link link;
    struct stream *stream;
    struct task task;
    enum stage stage;

    size_t seen; /* input that the parser could not use yet */
    struct str method, target;
    struct http1_body framing;
    struct buf body;
    bool legacy, close;

    void (*gone)(void *owner);
    void *owner;
    size_t backlog;
};

static struct http_head head;

static struct connection *connection_of(struct request *request)
{
    return CONTAINER_OF(request, struct connection, request);
}

static void set_stage_soon(struct connection *connection, enum stage stage)
{
    connection->stage = stage;
    task_defer(&connection->server->gateway->loop, &connection->task);
}

/* Answers */

static void send_head(struct connection *connection, unsigned status, struct str type,
                      enum http_framing framing, size_t length)
{
    static struct http_head answer;
    http_head_reset(&answer);
    answer.status = status;
    answer.reason = http_reason(status);
    answer.framing = framing;
    answer.length = length;
    answer.close = connection->close;
    answer.legacy = connection->legacy;
    answer.fields.items[answer.fields.count++] = (struct http_field){STR("Content-Type"), type};
    char date[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
    struct tm now;
    if (gmtime_r(&(time_t){time(NULL)}, &now) &&
        strftime(date, sizeof date, "%a, %d %b %Y %T GMT", &now))
        answer.fields.items[answer.fields.count++] =
            (struct http_field){STR("Date"), str_from(date)};
    if (status == 405)
        answer.fields.items[answer.fields.count++] =
            (struct http_field){STR("Allow"), connection->request.allowed};
    AUTO_BUF struct buf text = {0};
    http1_write_response(&text, &answer);
    stream_write(connection->stream, buf_str(&text));
}

static void send_json(struct connection *connection, unsigned status, struct json value)
{
    AUTO_BUF struct buf text = {0};
    json_write(&text, value);
    buf_add_char(&text, '\n');
    send_head(connection, status, STR("application/json"), HTTP_BODY_SIZED, text.len);
    if (!str_eq(connection->method, STR("HEAD")))
        stream_write(connection->stream, buf_str(&text));
    set_stage_soon(connection, ANSWERED);
}

static const char *code_of(unsigned status)
{
    switch (status) {
    case 403:
        return "forbidden";
    case 404:
        return "not_found";
    case 409:
        return "conflict";
    case 413:
    case 431:
        return "too_large";
    case 408:
    case 504:
        return "timeout";
    case 503:
        return "unavailable";
    default:
        return status < 500 ? "invalid" : "failed";
    }
}

static struct json error_json(struct request *request, const char *code, const char *message)
{
    struct json reply = json_object(&request->arena);
    struct json error = json_add_object(reply, "error");
    json_add_text(error, "code", code);
    json_add_text(error, "message", message);
    return reply;
}

void request_emit(struct request *request, struct json line)
{
    struct connection *connection = connection_of(request);
    if (connection->backlog > LARGEST_BACKLOG)
        return;
    AUTO_BUF struct buf text = {0};
    json_write(&text, line);
    buf_add_char(&text, '\n');
    connection->backlog = stream_congested(connection->stream) ? connection->backlog + text.len : 0;
    if (connection->backlog > LARGEST_BACKLOG) {
        set_stage_soon(connection, STREAMING);
        return;
    }
    if (!connection->legacy) {
        char space[HTTP1_CHUNK_PREFIX_SIZE];
        stream_write(connection->stream, http1_chunk_prefix(text.len, space));
        buf_add(&text, HTTP1_CHUNK_SUFFIX);
    }
    stream_write(connection->stream, buf_str(&text));
}

static void end_stream(struct connection *connection)
{
    /* A stream with lines missing must not end cleanly. */
    if (!connection->legacy && connection->backlog <= LARGEST_BACKLOG)
        stream_write(connection->stream, STR("0\r\n\r\n"));
    set_stage_soon(connection, ANSWERED);
}

void request_finish(struct request *request, bool ok)
{
    struct connection *connection = connection_of(request);
    unsigned status = request->status;
    if (!status || ok != (status < 400))
        status = ok ? 200 : 500;
    struct json value =
        ok ? request->reply : error_json(request, code_of(status), request->err.text);
    if (connection->stage == STREAMING) {
        if (!ok)
            request_emit(request, value);
        end_stream(connection);
    } else if (connection->stage != ANSWERED) {
        send_json(connection, status, value);
    }
}

void request_defer(struct request *request, void (*gone)(void *owner), void *owner)
{
    struct connection *connection = connection_of(request);
    connection->gone = gone;
    connection->owner = owner;
    connection->stage = DEFERRED;
}

void request_stream(struct request *request, void (*gone)(void *owner), void *owner)
{
    struct connection *connection = connection_of(request);
    request_defer(request, gone, owner);
    connection->stage = STREAMING;
    connection->close = true;
    send_head(connection, 200, STR("application/jsonl"),
              connection->legacy ? HTTP_BODY_UNTIL_CLOSE : HTTP_BODY_STREAMED, 0);
}

/* Requests. Each step returns whether the next may follow at once. */

/* For a request that was not read to its end; `err` says why. */
static bool reject(struct connection *connection, unsigned status)
{
    connection->close = true;
    request_finish(&connection->request, refuse_as(&connection->request, status));
    return true;
}

static bool reject_large_body(struct connection *connection)
{
    err_set(&connection->request.err, "the request is larger than the limit of %d MiB",
            SERVER_LARGEST_BODY >> 20);
    return reject(connection, 413);
}

static void make_way_if_outdated(struct connection *connection)
{
    const struct http_field *version = http_find(&head.fields, STR(GATEWAY_VERSION_FIELD));
    if (!version)
        return;
    const char *theirs = arena_cstr(&connection->request.arena, version->value);
    if (strverscmp(theirs, ULTARI_VERSION) > 0 || executable_is_gone())
        gateway_stop(connection->server->gateway);
}

static bool take_head(struct connection *connection, struct str *in)
{
    struct request *request = &connection->request;
    enum http1_status status = http1_read_request(in, connection->seen, &head, &request->err);
    if (status != HTTP1_DONE)
        return status != HTTP1_PARTIAL && reject(connection, status == HTTP1_INVALID ? 400 : 431);
    connection->method = arena_str(&request->arena, head.method);
    connection->target = arena_str(&request->arena, head.target);
    connection->framing = http1_body_of(&head);
    connection->legacy = head.legacy;
    connection->close = head.close;
    if (head.length > SERVER_LARGEST_BODY)
        return reject_large_body(connection);
    if (!head.legacy && http_find(&head.fields, STR("Expect")))
        stream_write(connection->stream, STR("HTTP/1.1 100 Continue\r\n\r\n"));
    make_way_if_outdated(connection);
    connection->stage = head.framing == HTTP_BODY_NONE ? HANDLING : READING_BODY;
    return true;
}

static bool take_body(struct connection *connection, struct str *in)
{
    struct str data;
    enum http1_status status;
    while ((status = http1_read_body(&connection->framing, in, &data, &head.fields,
                                     &connection->request.err)) == HTTP1_DATA) {
        if (connection->body.len + data.len > SERVER_LARGEST_BODY)
            return reject_large_body(connection);
        buf_add(&connection->body, data);
    }
    if (status != HTTP1_DONE)
        return status != HTTP1_PARTIAL && reject(connection, 400);
    connection->stage = HANDLING;
    return true;
}

static void handle(struct connection *connection)
{
    struct request *request = &connection->request;
    struct server *server = connection->server;
    if (server->failure) {
        request_finish(request, refuse(request, 500, "%s", server->failure));
    } else if (server->closed) {
        connection->close = true;
        send_json(connection, 503,
                  error_json(request, GATEWAY_RETRY_CODE,
                             "the gateway is stopping and did nothing; send the request again"));
    } else {
        bool ok = router_dispatch(request, connection->method, connection->target,
                                  buf_str(&connection->body));
        if (!ok || connection->stage == HANDLING)
            request_finish(request, ok);
    }
    buf_free(&connection->body);
}

/* Life */

static bool is_waiting(const struct connection *connection)
{
    return connection->stage == DEFERRED || connection->stage == STREAMING;
}

void connection_interrupt(struct list_link *link)
{
    struct connection *connection = LIST_ITEM(link, struct connection, link);
    if (!is_waiting(connection))
        return;
    struct request *request = &connection->request;
    connection->gone(connection->owner);
    connection->close = true;
    request_finish(request, refuse(request, 503,
                                   "the gateway stopped meanwhile; look at the "
                                   "state of things before you try again"));
}

static bool hang_up(struct connection *connection)
{
    struct server *server = connection->server;
    if (is_waiting(connection))
        connection->gone(connection->owner);
    if (connection->backlog > LARGEST_BACKLOG)
        stream_abort(connection->stream);
    else
        stream_close(connection->stream);
    task_cancel(&server->gateway->loop, &connection->task);
    list_remove(&server->connections, &connection->link);
    arena_wipe(&connection->request.arena);
    buf_free(&connection->body);
    free(connection);
    gateway_release(server->gateway);
    return false;
}

static bool read_request(struct connection *connection)
{
    struct str input;
    enum stream_status status = stream_read_more(connection->stream, connection->seen, &input);
    if (status != STREAM_OK)
        return status != STREAM_AGAIN && hang_up(connection);
    stream_wipe_input(connection->stream);
    struct str rest = input;
    bool whole = connection->stage == READING_HEAD ? take_head(connection, &rest)
                                                   : take_body(connection, &rest);
    stream_consume(connection->stream, input.len - rest.len);
    connection->seen = whole ? 0 : rest.len;
    return true;
}

/* Reads only to learn that the client has left. */
static bool await_answer(struct connection *connection)
{
    struct str early;
    enum stream_status status = stream_read_more(connection->stream, HTTP1_HEAD_MAX, &early);
    return (status != STREAM_AGAIN || connection->backlog > LARGEST_BACKLOG) && hang_up(connection);
}

static bool start_over(struct connection *connection)
{
    if (connection->close || stream_error(connection->stream))
        return hang_up(connection);
    if (stream_congested(connection->stream))
        return false;
    arena_wipe(&connection->request.arena);
    connection->request = (struct request){.gateway = connection->server->gateway};
    connection->method = STR("");
    connection->stage = READING_HEAD;
    return true;
}

static bool step(struct connection *connection)
{
    switch (connection->stage) {
    case READING_HEAD:
    case READING_BODY:
        return read_request(connection);
    case HANDLING:
        handle(connection);
        return true;
    case DEFERRED:
    case STREAMING:
        return await_answer(connection);
    case ANSWERED:
        break;
    }
    return start_over(connection);
}

static void advance(void *connection)
{
    while (step(connection))
        continue;
}

static void advance_task(struct task *task)
{
    advance(CONTAINER_OF(task, struct connection, task));
}

void connection_open(struct server *server, int fd)
{
    struct err err;
    struct stream *stream = socket_stream(&server->gateway->loop, fd, &err);
    if (!stream)
        return;
    struct connection *connection = NEW(struct connection);
    connection->request.gateway = server->gateway;
    connection->server = server;
    connection->stream = stream;
    connection->body.secret = true;
    connection->task.run = advance_task;
    list_append(&server->connections, &connection->link);
    stream_on_ready(stream, advance, connection);
    gateway_hold(server->gateway);
    set_stage_soon(connection, READING_HEAD);
}
