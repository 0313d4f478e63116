/* One HTTP/2 connection: moves bytes between its transport and nghttp2, and hands frames to their
 * streams. nghttp2 is run only from the transport's callback. */
#include "net/http2_parts.h"

#include "net/recycle.h"

enum {
    /* Memory is bounded by each stream's window, so that a stalled one holds up no other. */
    CONNECTION_WINDOW = 1 << 30,
    /* What a peer may do before its connection is ended. */
    RESET_BURST = 1000,
    RESETS_PER_SECOND = 100,
    MAX_CONTINUATIONS = 16,
    MAX_UNREAD_ACKS = 1000, /* to PING and SETTINGS */
    MAX_UNREAD_FRAMES = 16 * HTTP2_MAX_STREAMS,
    USUAL_MAX_STREAMS = 100,
    FRAME_HEADER_SIZE = 9,
};

static struct str text_of(const uint8_t *bytes, size_t length)
{
    return (struct str){(const char *)bytes, length};
}

static struct http2_stream *find(nghttp2_session *library, int32_t id)
{
    return nghttp2_session_get_stream_user_data(library, id);
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

/* ---- Receiving ---- */

static int began_block(nghttp2_session *library, const nghttp2_frame *frame, void *data)
{
    struct http2 *session = data;
    http2_block_reset(&session->block);
    if (!session->serves || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (http2_too_much_is_untaken()) {
        (void)nghttp2_submit_rst_stream(library, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    struct http2_stream *stream = http2_stream_new(session);
    stream->id = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(library, stream->id, stream);
}

static int got_field(nghttp2_session *library UNUSED, const nghttp2_frame *frame UNUSED,
                     const uint8_t *name, size_t name_length, const uint8_t *value,
                     size_t value_length, uint8_t flags UNUSED, void *data)
{
    struct http2 *session = data;
    bool valid =
        http2_block_add(&session->block, text_of(name, name_length), text_of(value, value_length));
    return valid ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int got_data(nghttp2_session *library, uint8_t flags UNUSED, int32_t id,
                    const uint8_t *bytes, size_t length, void *data UNUSED)
{
    struct http2_stream *stream = find(library, id);
    if (stream)
        http2_read_data(stream, text_of(bytes, length));
    if (stream && stream->stream.life != STREAM_OWNED && stream->serves)
        http2_stream_open_window(stream);
    return nghttp2_session_consume_connection(library, length);
}

static int got_frame(nghttp2_session *library, const nghttp2_frame *frame, void *data)
{
    struct http2 *session = data;
    struct http2_stream *stream = find(library, frame->hd.stream_id);
    session->greeted = true;
    if (!stream)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) {
        if (session->serves && !stream->in.has_head)
            list_append(&session->arrived, &stream->arrival);
        http2_read_block(stream, &session->block, ends_stream(frame));
        http2_block_reset(&session->block);
    } else if (ends_stream(frame)) {
        http2_read_end(stream, STR(""));
    }
    /* Interim responses are the one thing that no window limits. */
    bool flooded = !stream->in.has_head && queue_len(&stream->stream.in) > HTTP2_WINDOW;
    return flooded ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int closed(nghttp2_session *library, int32_t id, uint32_t code, void *data UNUSED)
{
    struct http2_stream *stream = find(library, id);
    if (!stream)
        return 0;
    struct err why;
    why.text[0] = '\0';
    if (!stream->in.ended || !stream->out.ended)
        err_set(&why, "the HTTP/2 stream was reset with %s", nghttp2_http2_strerror(code));
    stream->was_reset = true;
    stream->reset_code = code;
    http2_stream_closed(stream, why.text);
    return 0;
}

/* ---- Sending ---- */

/* Frames are gathered, so that they share TLS records. */
static void emit(struct http2 *session, struct str first, struct str second)
{
    struct queue *out = &session->transport->out;
    queue_add(out, first);
    queue_add(out, second);
    out->secret |= session->secret;
    stream_queued(session->transport);
}

static nghttp2_ssize send_frame(nghttp2_session *library UNUSED, const uint8_t *bytes,
                                size_t length, int flags UNUSED, void *data)
{
    struct http2 *session = data;
    if (stream_congested(session->transport))
        return NGHTTP2_ERR_WOULDBLOCK;
    emit(session, text_of(bytes, length), STR(""));
    return (nghttp2_ssize)length;
}

static void ask_for_more(struct http2_stream *stream)
{
    if (!stream->destroyed && queue_len(&stream->stream.out) > 0)
        stream_wake(&stream->stream);
}

static int send_data(nghttp2_session *library UNUSED, nghttp2_frame *frame UNUSED,
                     const uint8_t *header, size_t length, nghttp2_data_source *source, void *data)
{
    struct http2 *session = data;
    struct http2_stream *stream = source->ptr;
    struct queue *payload = &stream->out.payload;
    if (stream_congested(session->transport))
        return NGHTTP2_ERR_WOULDBLOCK;
    emit(session, text_of(header, FRAME_HEADER_SIZE), str_head(queue_str(payload), length));
    queue_drop(payload, length);
    queue_trim(payload);
    ask_for_more(stream);
    return 0;
}

static int sent_frame(nghttp2_session *library, const nghttp2_frame *frame, void *data UNUSED)
{
    bool matters = frame->hd.type == NGHTTP2_HEADERS || ends_stream(frame);
    struct http2_stream *stream = matters ? find(library, frame->hd.stream_id) : NULL;
    if (!stream)
        return 0;
    if (stream->out.has_interim)
        ask_for_more(stream);
    stream->out.has_interim = false;
    if (!ends_stream(frame))
        return 0;
    stream->out.ended = true;
    if (stream->destroyed && !stream->in.ended)
        http2_stream_dismiss(stream);
    return 0;
}

static int could_not_send(nghttp2_session *library, const nghttp2_frame *frame, int error UNUSED,
                          void *data UNUSED)
{
    struct http2_stream *stream = find(library, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        http2_stream_doom(stream);
    return 0;
}

static int send_all(struct http2 *session)
{
    int error = nghttp2_session_send(session->library);
    if (error || session->doomed.count == 0)
        return error;
    LIST_EACH(stream, &session->doomed, struct http2_stream, doom) {
        list_remove(&session->doomed, &stream->doom);
        bool answered = stream->serves && stream->out.ended;
        (void)nghttp2_submit_rst_stream(session->library, 0, stream->id,
                                        answered ? NGHTTP2_NO_ERROR : stream->reset_code);
    }
    return nghttp2_session_send(session->library);
}

/* ---- The connection ---- */

static void free_session(struct http2 *session, const char *why)
{
    LIST_EACH(stream, &session->streams, struct http2_stream, link)
        http2_stream_closed(stream, why);
    nghttp2_session_del(session->library);
    stream_close(session->transport);
    http2_block_free(&session->block);
    free(session);
}

static void end(struct http2 *session, const char *why)
{
    struct http2_owner *owner = session->owner;
    free_session(session, why);
    owner->ended(owner);
}

static void say_goodbye(struct http2 *session, uint32_t code)
{
    if (!nghttp2_session_terminate_session(session->library, code))
        (void)nghttp2_session_send(session->library);
}

/* A request that was reset in the same breath is never seen. */
static int receive(struct http2 *session, struct str input)
{
    nghttp2_ssize taken =
        nghttp2_session_mem_recv2(session->library, (const uint8_t *)input.ptr, input.len);
    session->in_doubt = false;
    if (session->secret)
        stream_wipe_input(session->transport);
    stream_consume(session->transport, input.len);
    if (taken < 0)
        return (int)taken;
    if (nghttp2_session_get_outbound_queue_size(session->library) > MAX_UNREAD_FRAMES)
        return NGHTTP2_ERR_FLOODED;
    LIST_EACH(stream, &session->arrived, struct http2_stream, arrival) {
        list_remove(&session->arrived, &stream->arrival);
        stream->handed_over = true;
        session->owner->accept(session->owner, &stream->stream);
    }
    return 0;
}

/* Takes one batch of input at a time, so that the streams' readers keep their queues short. */
static void transport_ready(void *data)
{
    struct http2 *session = data;
    struct str input;
    enum stream_status status = stream_read(session->transport, &input);
    if (status != STREAM_OK && status != STREAM_AGAIN) {
        const char *cause = stream_error(session->transport);
        end(session, cause ? cause : "it closed the connection");
        return;
    }
    int error = status == STREAM_OK ? receive(session, input) : 0;
    if (error) {
        bool flooded = error == NGHTTP2_ERR_FLOODED || error == NGHTTP2_ERR_TOO_MANY_CONTINUATIONS;
        say_goodbye(session, flooded ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_PROTOCOL_ERROR);
    } else {
        error = send_all(session);
    }
    if (error)
        end(session, nghttp2_strerror(error));
    else if (!nghttp2_session_want_read(session->library) &&
             !nghttp2_session_want_write(session->library))
        end(session, "the HTTP/2 connection was ended");
    else if (status == STREAM_OK)
        http2_stir(session);
}

void http2_stir(struct http2 *session)
{
    stream_recall(session->transport);
}

/* ---- Setting up ---- */

static void *allocate(size_t size, void *data UNUSED)
{
    return recycle_take(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *data UNUSED)
{
    return recycle_take_zeroed(count, size);
}

static void *reallocate(void *block, size_t size, void *data UNUSED)
{
    return recycle_resize(block, size);
}

static void wipe_and_free(void *block, void *data)
{
    const struct http2 *session = data;
    if (block && session->secret)
        explicit_bzero(block, recycle_size(block));
    recycle_give(block);
}

static void start_library(struct http2 *session)
{
    nghttp2_session_callbacks *calls;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&calls) || nghttp2_option_new(&options))
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(calls, began_block);
    nghttp2_session_callbacks_set_on_header_callback(calls, got_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(calls, got_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(calls, got_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(calls, closed);
    nghttp2_session_callbacks_set_send_callback2(calls, send_frame);
    nghttp2_session_callbacks_set_send_data_callback(calls, send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(calls, sent_frame);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(calls, could_not_send);
    nghttp2_option_set_no_auto_window_update(options, true);
    /* Until a server has said how many streams it takes, all but the first wait. */
    nghttp2_option_set_peer_max_concurrent_streams(options, 1);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
    nghttp2_option_set_max_send_header_block_length(options, (size_t)2 * HTTP1_HEAD_MAX);
    nghttp2_option_set_stream_reset_rate_limit(options, RESET_BURST, RESETS_PER_SECOND);
    nghttp2_option_set_max_continuations(options, MAX_CONTINUATIONS);
    nghttp2_option_set_max_outbound_ack(options, MAX_UNREAD_ACKS);
    nghttp2_mem memory = {session, allocate, wipe_and_free, allocate_zeroed, reallocate};
    if ((session->serves ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
            &session->library, calls, session, options, &memory))
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(calls);
}

static struct http2 *start(struct stream *transport, bool serves, struct http2_owner *owner)
{
    struct http2 *session = NEW(struct http2);
    *session = (struct http2){.transport = transport, .serves = serves, .owner = owner};
    start_library(session);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_WINDOW},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, true},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, false}, /* only a client says this */
    };
    (void)nghttp2_submit_settings(session->library, 0, settings, ARRAY_LEN(settings) - serves);
    (void)nghttp2_session_set_local_window_size(session->library, 0, 0, CONNECTION_WINDOW);
    stream_on_ready(transport, transport_ready, session);
    http2_stir(session);
    return session;
}

struct http2 *http2_serve(struct stream *transport, struct http2_owner *owner)
{
    return start(transport, true, owner);
}

struct http2 *http2_connect(struct stream *transport, bool secure, struct http2_owner *owner)
{
    struct http2 *session = start(transport, false, owner);
    session->secure = secure;
    return session;
}

bool http2_has_room(const struct http2 *session)
{
    uint32_t limit = nghttp2_session_get_remote_settings(session->library,
                                                         NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return !session->in_doubt && nghttp2_session_check_request_allowed(session->library) &&
           session->streams.count < (session->greeted ? limit : USUAL_MAX_STREAMS);
}

struct stream *http2_open(struct http2 *session)
{
    return &http2_stream_new(session)->stream;
}

bool http2_is_idle(const struct http2 *session)
{
    return session->streams.count == 0;
}

bool http2_is_sending(const struct http2 *session)
{
    LIST_EACH(stream, &session->streams, struct http2_stream, link)
        if (stream->out.whole && !stream->out.ended)
            return true;
    return false;
}

void http2_drain(struct http2 *session)
{
    int32_t last = nghttp2_session_get_last_proc_stream_id(session->library);
    (void)nghttp2_submit_goaway(session->library, 0, last, NGHTTP2_NO_ERROR, NULL, 0);
    http2_stir(session);
}

void http2_close(struct http2 *session)
{
    say_goodbye(session, NGHTTP2_NO_ERROR);
    free_session(session, "the HTTP/2 connection was closed");
}

bool http2_is_greeting(struct str input)
{
    return str_starts(input, STR("\0")) && str_starts(str_skip(input, 3), STR("\4\0\0\0\0\0"));
}
