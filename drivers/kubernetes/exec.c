/* Each WebSocket message starts with a byte that names its channel. */
#include "drivers/kubernetes/exec.h"

#include "drivers/kubernetes/api_parts.h"
#include "net/stream_kind.h"
#include "net/websocket.h"

#define PROTOCOL_5 "v5.channel.k8s.io"
#define PROTOCOL_4 "v4.channel.k8s.io"

enum { CHANNEL_IN, CHANNEL_OUT, CHANNEL_ERRORS, CHANNEL_STATUS, CHANNEL_CLOSE = 255 };
enum { NO_CHANNEL = -1 };

enum {
    MESSAGE_MAX = 32 * 1024, /* the size in which the cluster's own relays copy */
    BATCH_MAX = 128 * 1024,
    ERRORS_KEPT = 600,
    STATUS_MAX = 16 * 1024,
    KEY_SIZE = 24, /* 16 bytes in base64 */
};

struct exec_stream {
    struct stream stream;
    struct ws_reader reader;
    int channel; /* of the message that is being read */
    size_t seen; /* input that was too little to decode */
    bool can_close;
    bool closed;    /* our last frame has been sent */
    bool owes_pong; /* for `ping`, the latest */
    struct buf ping, errors, status;
};

/* Scratch space. Streams belong to one thread, and no write calls back. */
static struct buf frames;

static struct exec_stream *exec_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct exec_stream, stream);
}

static void send_frames(struct stream *stream)
{
    struct exec_stream *exec = exec_of(stream);
    if (exec->owes_pong)
        ws_write(&frames, WS_PONG, true, true, buf_str(&exec->ping));
    if (!exec->closed)
        stream_write(stream->transport, buf_str(&frames));
    exec->owes_pong = false;
    frames.len = 0;
}

/* A server that pings and never reads must not make the queue grow. */
static void answer_ping(struct exec_stream *exec)
{
    if (exec->owes_pong && !stream_congested(exec->stream.transport))
        send_frames(&exec->stream);
}

/* `code` is two bytes, or none. */
static void send_close(struct exec_stream *exec, struct str code)
{
    exec->owes_pong = false;
    ws_write(&frames, WS_CLOSE, true, true, code);
    send_frames(&exec->stream);
    exec->closed = true;
}

static size_t exec_send(struct stream *stream, struct str data)
{
    for (struct str rest = data; rest.len;) {
        ws_write_tagged(&frames, CHANNEL_IN, str_head(rest, MESSAGE_MAX));
        rest = str_skip(rest, MESSAGE_MAX);
        if (!rest.len || frames.len >= BATCH_MAX)
            send_frames(stream);
    }
    return data.len;
}

static void exec_finish(struct stream *stream, bool cut)
{
    (void)cut;
    if (exec_of(stream)->can_close)
        ws_write_tagged(&frames, CHANNEL_CLOSE, (struct str){&(char){CHANNEL_IN}, 1});
    send_frames(stream);
}

/* The connection is over; `cause` is NULL if it ended in order. */
static enum stream_status judge(struct exec_stream *exec, const char *cause)
{
    AUTO_ARENA struct arena arena = {0};
    yyjson_val *status;
    if (!json_parse(&arena, buf_str(&exec->status), &status, &(struct err){""}))
        status = NULL;
    if (strcmp(json_get_text(status, "status"), "Success") == 0)
        return STREAM_END;
    const char *verdict = json_get_text(status, "message");
    if (!verdict[0])
        verdict = arena_printf(&arena, "the connection to the cluster was lost%s%s",
                               cause ? ": " : "", cause ? cause : "");
    struct str said = str_trim(buf_str(&exec->errors));
    return stream_fail(&exec->stream, "%.400s%s%.*s", verdict, said.len ? ": " : "", STR_ARG(said));
}

static void take_data(struct exec_stream *exec, const struct ws_piece *piece)
{
    struct str data = piece->data;
    if (exec->channel == NO_CHANNEL && data.len) {
        exec->channel = (uint8_t)data.ptr[0];
        data = str_skip(data, 1);
    }
    if (exec->channel == CHANNEL_OUT) {
        queue_add(&exec->stream.in, data);
    } else if (exec->channel == CHANNEL_ERRORS) {
        buf_add(&exec->errors, data);
        buf_consume(&exec->errors, exec->errors.len - size_min(exec->errors.len, ERRORS_KEPT));
    } else if (exec->channel == CHANNEL_STATUS) {
        buf_add(&exec->status, str_head(data, STATUS_MAX - exec->status.len));
    }
    if (piece->last)
        exec->channel = NO_CHANNEL;
}

static enum stream_status take_frames(struct exec_stream *exec, struct str *wire)
{
    struct ws_piece piece;
    struct err err;
    enum ws_status status;
    /* A server's frames are not masked, nor are these compressed, so they need no space. */
    while ((status = ws_read(&exec->reader, wire, NULL, &piece, &err)) == WS_PIECE) {
        if (piece.opcode == WS_CLOSE) {
            send_close(exec, str_head(piece.data, 2));
            return judge(exec, NULL);
        }
        if (piece.opcode == WS_BINARY || piece.opcode == WS_TEXT) {
            take_data(exec, &piece);
        } else if (piece.opcode == WS_PING) {
            buf_clear(&exec->ping);
            buf_add(&exec->ping, piece.data);
            exec->owes_pong = true;
            answer_ping(exec);
        }
    }
    if (status != WS_INVALID)
        return STREAM_OK;
    const char code[] = {WS_PROTOCOL_ERROR >> 8, (char)(WS_PROTOCOL_ERROR & UINT8_MAX)};
    send_close(exec, (struct str){code, sizeof code});
    return judge(exec, err.text);
}

static enum stream_status exec_fill(struct stream *stream)
{
    struct exec_stream *exec = exec_of(stream);
    answer_ping(exec);
    struct str wire;
    enum stream_status status = stream_read_more(stream->transport, exec->seen, &wire);
    if (status != STREAM_OK)
        return status == STREAM_AGAIN ? status : judge(exec, stream_error(stream->transport));
    struct str rest = wire;
    status = take_frames(exec, &rest);
    stream_consume(stream->transport, wire.len - rest.len);
    exec->seen = rest.len;
    return status;
}

static void exec_destroy(struct stream *stream, bool aborted)
{
    (void)aborted;
    struct exec_stream *exec = exec_of(stream);
    buf_free(&exec->ping);
    buf_free(&exec->errors);
    buf_free(&exec->status);
    free(exec);
}

struct stream *kube_exec_stream(struct stream *transport, bool can_close)
{
    static const struct stream_ops ops = {
        .fill = exec_fill,
        .send = exec_send,
        .finish = exec_finish,
        .destroy = exec_destroy,
    };
    struct exec_stream *exec = NEW(struct exec_stream);
    exec->channel = NO_CHANNEL;
    exec->can_close = can_close;
    exec->stream.established = true;
    stream_stack(&exec->stream, &ops, transport);
    return &exec->stream;
}

/* ---- The handshake ---- */

struct opening {
    kube_exec_done *done;
    void *owner;
    char key[KEY_SIZE];
};

static void renew_key(void *owner)
{
    struct opening *opening = owner;
    AUTO_BUF struct buf key = {0};
    ws_make_key(&key);
    memcpy(opening->key, key.ptr, KEY_SIZE);
}

static void on_refused(void *owner, const struct kube_answer *answer)
{
    const struct opening *opening = owner;
    opening->done(opening->owner, NULL, answer);
}

static void on_upgraded(void *owner, const struct http_client_response *response)
{
    const struct opening *opening = owner;
    struct kube_answer answer = {.status = response->status, .reason = ""};
    int protocol = str_choice(PROTOCOL_4 "|" PROTOCOL_5,
                              http_client_field(response, STR("sec-websocket-protocol")));
    if (protocol >= 0 && !http_client_field(response, WS_EXTENSIONS_FIELD).len &&
        ws_accepts((struct str){opening->key, KEY_SIZE},
                   http_client_field(response, STR("sec-websocket-accept")))) {
        opening->done(opening->owner, kube_exec_stream(response->upgraded, protocol == 1), &answer);
        return;
    }
    stream_abort(response->upgraded);
    answer.error = "the cluster did not open the WebSocket that was asked for; check that what "
                   "stands in front of its API server passes WebSockets on";
    on_refused(owner, &answer);
}

struct kube_call *kube_exec(struct kube_api *api, const struct kube_exec_request *request,
                            kube_exec_done *done, void *owner)
{
    struct arena *arena;
    struct kube_exchange *exchange;
    struct kube_call *call = kube_call_new(api, &arena, &exchange);
    AUTO_BUF struct buf query = {0};
    buf_add(&query, STR("stdin=true&stdout=true&stderr=true"));
    kube_query_add(&query, "container", request->container);
    for (const char *const *word = request->argv; *word; word++)
        kube_query_add(&query, "command", *word);
    struct opening *opening = ARENA_NEW(arena, struct opening);
    *opening = (struct opening){.done = done, .owner = owner};
    *exchange = (struct kube_exchange){
        .request = {KUBE_GET, KUBE_PODS, arena_cstr(arena, str_from(request->pod)),
                    arena_cstr(arena, buf_str(&query)), .patience_ms = request->patience_ms},
        .of_exec = true,
        .renew = renew_key,
        .upgraded = on_upgraded,
        .done = on_refused,
        .owner = opening,
    };
    const struct http_field fields[] = {
        {STR("Sec-WebSocket-Version"), STR("13")},
        {STR("Sec-WebSocket-Key"), {opening->key, KEY_SIZE}},
        {STR("Sec-WebSocket-Protocol"), STR(PROTOCOL_5 ", " PROTOCOL_4)},
    };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        *ARENA_PUSH(arena, exchange->fields, exchange->field_count) = fields[i];
    return call;
}
