/* Reads the HTTP/1.1 that is written to a stream, and submits it as frames. */
#include "net/http2_parts.h"

enum { PAYLOAD_MAX = 32 * 1024, MAX_ADDED_FIELDS = 6 };

/* Room to work in, for the loop's thread. nghttp2 copies what it is given. */
static struct http_head head;
static struct {
    size_t count;
    nghttp2_nv items[HTTP_MAX_FIELDS + MAX_ADDED_FIELDS];
    uint8_t flags;
} block;

/* A key must not stay in the compressor's table, where a guess at it would change a length. */
static void begin_block(const struct http2_stream *stream)
{
    block.count = 0;
    block.flags = stream->stream.out.secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
}

static void add(struct str name, struct str value)
{
    block.items[block.count++] =
        (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len, block.flags};
}

static void add_fields(void)
{
    for (size_t i = 0; i < head.fields.count; i++)
        add(head.fields.items[i].name, head.fields.items[i].value);
}

struct digits {
    char text[20];
};

static struct str decimal(uint64_t value, struct digits *space)
{
    size_t start = sizeof space->text;
    do
        space->text[--start] = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    return (struct str){space->text + start, sizeof space->text - start};
}

static bool submit_trailers(struct http2_stream *stream)
{
    struct err unused;
    struct str text = str_skip(buf_str(&stream->out.trailers), strlen("0\r\n"));
    if (http1_read_trailers(&text, 0, &head.fields, &unused) != HTTP1_DONE)
        return false;
    begin_block(stream);
    add_fields();
    return !nghttp2_submit_trailer(stream->session->library, stream->id, block.items, block.count);
}

/* Says how long the next DATA frame is; the session takes its bytes from the payload. */
static nghttp2_ssize measure_data(nghttp2_session *library UNUSED, int32_t id UNUSED,
                                  uint8_t *space UNUSED, size_t room, uint32_t *flags,
                                  nghttp2_data_source *source, void *session UNUSED)
{
    struct http2_stream *stream = source->ptr;
    size_t waiting = queue_len(&stream->out.payload);
    stream->out.deferred = waiting == 0 && !stream->out.whole;
    if (stream->out.deferred)
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > room || !stream->out.whole)
        return (nghttp2_ssize)size_min(waiting, room);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->out.trailers.len > 0) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!submit_trailers(stream))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (nghttp2_ssize)waiting;
}

static void add_pseudo_fields(struct http2_stream *stream, struct digits *space)
{
    if (stream->serves) {
        add(STR(":status"), decimal(head.status, space));
        return;
    }
    stream->to_head = str_eq(head.method, STR("HEAD"));
    add(STR(":method"), head.method);
    add(STR(":scheme"), stream->session->secure ? STR("https") : STR("http"));
    add(STR(":authority"), head.authority);
    add(STR(":path"), head.target);
    if (head.accepts_trailers)
        add(STR("te"), STR("trailers"));
}

static bool submit_head(struct http2_stream *stream)
{
    nghttp2_session *library = stream->session->library;
    struct digits status, length;
    begin_block(stream);
    add_pseudo_fields(stream, &status);
    add_fields();
    if (head.has_length)
        add(STR("content-length"), decimal(head.length, &length));
    stream->out.has_interim = stream->serves && head.status < 200;
    if (stream->out.has_interim)
        return !nghttp2_submit_headers(library, 0, stream->id, NULL, block.items, block.count,
                                       NULL);

    stream->out.has_head = true;
    stream->out.body = http1_body_of(&head);
    stream->out.whole = head.framing == HTTP_BODY_NONE;
    nghttp2_data_provider2 provider = {.source.ptr = stream, .read_callback = measure_data};
    const nghttp2_data_provider2 *body = stream->out.whole ? NULL : &provider;
    if (stream->serves)
        return !nghttp2_submit_response2(library, stream->id, block.items, block.count, body);
    int32_t id = nghttp2_submit_request2(library, NULL, block.items, block.count, body, stream);
    stream->id = id > 0 ? id : 0;
    return id > 0;
}

static enum http1_status write_head(struct http2_stream *stream, struct str *data, struct err *err)
{
    enum http1_status status = stream->serves
                                   ? http1_read_response(data, 0, stream->to_head, &head, err)
                                   : http1_read_request(data, 0, &head, err);
    stream->session->secret |= stream->stream.out.secret;
    if (status != HTTP1_DONE || submit_head(stream))
        return status;
    err_set(err, "the HTTP/2 connection takes no more streams");
    return HTTP1_INVALID;
}

static void resume(struct http2_stream *stream)
{
    if (stream->out.deferred)
        (void)nghttp2_session_resume_data(stream->session->library, stream->id);
    stream->out.deferred = false;
    http2_stir(stream->session);
}

void http2_write_end(struct http2_stream *stream)
{
    stream->out.whole = true;
    resume(stream);
}

static enum http1_status write_body(struct http2_stream *stream, struct str *data, struct err *err)
{
    struct str piece;
    enum http1_status status = http1_read_body(&stream->out.body, data, &piece, &head.fields, err);
    if (status == HTTP1_DATA) {
        queue_add(&stream->out.payload, piece);
        stream->out.payload.secret = stream->session->secret;
    }
    if (status == HTTP1_DONE && head.fields.count > 0)
        http1_write_last_chunk(&stream->out.trailers, &head.fields);
    stream->out.whole = stream->out.body.at == HTTP1_AT_END;
    return status;
}

size_t http2_write(struct http2_stream *stream, struct str data)
{
    struct err err;
    struct str rest = data;
    if (queue_len(&stream->out.payload) >= PAYLOAD_MAX || stream->out.has_interim)
        return 0;
    enum http1_status status = HTTP1_DONE;
    while (rest.len > 0 && !stream->out.whole && !stream->out.has_interim &&
           (status == HTTP1_DONE || status == HTTP1_DATA))
        status = (stream->out.has_head ? write_body : write_head)(stream, &rest, &err);
    if (status == HTTP1_INVALID || status == HTTP1_TOO_LARGE)
        stream_fail(&stream->stream, "%s", err.text);
    resume(stream);
    return stream->out.whole ? data.len : data.len - rest.len;
}
