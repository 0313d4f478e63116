/* What is read from a stream that is stacked on a peer's frames: HTTP/2, and a pod's exec. */
#include "drivers/kubernetes/exec.h"
#include "net/http1.h"
#include "net/http2.h"
#include "policy/schema.h"
#include "tests/fuzz/peer.h"

static struct err err;

/* ---- HTTP/2 ----
 * The input is a script of one message, with '|' between its steps: "NAME VALUE" is a field, ""
 * ends a block of them, "=BYTES" is data, "." ends the stream, and "!" starts any frame, as its
 * type, flags, stream and payload. */

enum { DATA, HEADERS, SETTINGS = 4, END_STREAM = 1, END_HEADERS = 4, SHORT_TEXT_MAX = 126 };

#define PLAIN_GET STR("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")

struct script {
    struct buf frames, block, body;
    struct http_fields fields; /* of all blocks */
    bool is_response, ended;
    bool has_any_frame; /* then what was sent is not known */
};

static void add_frame(struct buf *out, char type, char flags, char stream, struct str payload)
{
    buf_add(out, BYTES((char[]){0, (char)(payload.len >> 8), (char)payload.len, type, flags, 0, 0,
                                0, stream}));
    buf_add(out, payload);
}

static void add_short_text(struct buf *out, struct str *text)
{
    *text = str_head(*text, SHORT_TEXT_MAX);
    buf_add_char(out, (char)text->len);
    buf_add(out, *text);
}

static void take_step(struct script *s, struct str step)
{
    if (str_consume(&step, STR("="))) {
        add_frame(&s->frames, DATA, 0, 1, step);
        buf_add(&s->body, s->ended ? STR("") : step);
    } else if (step.len > 3 && step.ptr[0] == '!') {
        add_frame(&s->frames, step.ptr[1], step.ptr[2], step.ptr[3], str_skip(step, 4));
        s->has_any_frame = true;
    } else if (!step.len || str_eq(step, STR("."))) {
        bool is_block = s->block.len || !step.len;
        add_frame(&s->frames, is_block ? HEADERS : DATA,
                  (char)((is_block ? END_HEADERS : 0) | (step.len ? END_STREAM : 0)), 1,
                  buf_str(&s->block));
        buf_clear(&s->block);
        s->ended |= step.len > 0;
    } else if (s->fields.count < HTTP_MAX_FIELDS) {
        struct http_field *field = &s->fields.items[s->fields.count++];
        str_cut(step, ' ', &field->name, &field->value);
        buf_add_char(&s->block, 0);
        add_short_text(&s->block, &field->name);
        add_short_text(&s->block, &field->value);
    }
}

struct session {
    struct http2_owner owner;
    struct http2 *http2;
    struct stream *stream;
};

static void accept_first(struct http2_owner *owner, struct stream *stream)
{
    struct session *session = CONTAINER_OF(owner, struct session, owner);
    if (session->stream)
        stream_abort(stream);
    else
        session->stream = stream;
}

static void forget_session(struct http2_owner *owner)
{
    CONTAINER_OF(owner, struct session, owner)->http2 = NULL;
}

/* A session gets these frames, and its stream this text. Either result may be NULL. */
static void exchange(bool serves, struct str frames, struct str text, struct buf *frames_out,
                     struct buf *text_out)
{
    struct peer peer = {.step = trickle_step(frames) * 32, .heard = frames_out};
    struct session s = {.owner = {accept_first, forget_session}};
    if (serves) {
        s.http2 = http2_serve(peer_start(&peer), &s.owner);
        peer_send(&peer, frames);
    } else {
        s.http2 = http2_connect(peer_start(&peer), true, &s.owner);
        s.stream = http2_open(s.http2);
    }
    if (s.stream)
        stream_write(s.stream, text);
    peer_send(&peer, STR(""));
    if (!serves)
        peer_send(&peer, frames);
    if (s.stream && text_out)
        peer_read_all(s.stream, text_out);
    peer.heard = NULL;
    stream_close(s.stream);
    if (s.http2)
        http2_close(s.http2);
    peer_hang_up(&peer);
}

static bool was_sent(const struct script *s, struct str name, struct str value)
{
    FOR_EACH(field, s->fields)
        if (str_eq_nocase(field->name, name) && str_eq(str_trim(field->value), value))
            return true;
    return s->has_any_frame || str_eq_nocase(name, STR("cookie"));
}

static void check_fields_were_sent(const struct script *s, const struct http_fields *fields)
{
    FOR_EACH(field, *fields)
        CHECK(was_sent(s, field->name, field->value));
}

static bool check_head(const struct script *s, struct str *text, struct http_head *head)
{
    if (s->is_response) {
        do {
            if (http1_read_response(text, 0, false, head, &err) != HTTP1_DONE)
                return false;
            char status[] = {(char)('0' + head->status / 100), (char)('0' + head->status / 10 % 10),
                             (char)('0' + head->status % 10)};
            CHECK(was_sent(s, STR(":status"), BYTES(status)));
            check_fields_were_sent(s, &head->fields);
        } while (head->status < 200);
        return true;
    }
    /* What follows a CONNECT is a tunnel's. */
    if (http1_read_request(text, 0, head, &err) != HTTP1_DONE ||
        str_eq(head->method, STR("CONNECT")))
        return false;
    CHECK(was_sent(s, STR(":method"), head->method) && was_sent(s, STR(":path"), head->target));
    CHECK(was_sent(s, STR(":authority"), head->authority) ||
          was_sent(s, STR("host"), head->authority));
    check_fields_were_sent(s, &head->fields);
    return true;
}

/* It holds nothing that was not sent, and no second message. Returns whether it is whole. */
static bool check_message(const struct script *s, struct str text)
{
    static struct http_head head;
    static struct http_fields trailers;
    if (!check_head(s, &text, &head))
        return false;
    struct http1_body body = http1_body_of(&head);
    struct str due = buf_str(&s->body), piece;
    enum http1_status status;
    while ((status = http1_read_body(&body, &text, &piece, &trailers, &err)) == HTTP1_DATA)
        CHECK(s->has_any_frame || str_consume(&due, piece));
    if (status != HTTP1_DONE)
        return false;
    CHECK_STR(text, "");
    if (head.framing == HTTP_BODY_STREAMED) {
        CHECK(s->has_any_frame || (s->ended && !due.len));
        check_fields_were_sent(s, &trailers);
    }
    return true;
}

/* Sends the message on, as the proxy does to its other side. */
static void check_passed_on(const struct script *s, struct str text)
{
    static struct buf get;
    AUTO_BUF struct buf frames = {0}, again = {0};
    if (!get.len)
        exchange(false, STR(""), PLAIN_GET, &get, NULL);
    exchange(s->is_response, s->is_response ? buf_str(&get) : STR(""), text, &frames, NULL);
    exchange(!s->is_response, buf_str(&frames), s->is_response ? PLAIN_GET : STR(""), NULL, &again);
    check_message(s, buf_str(&again));
}

static void seed_scripts(void)
{
    static const char *const heads[] = {
        ":method POST|:scheme https|:authority a.test|:path /a?b|te trailers|",
        ":method OPTIONS|:scheme http|:path *|host a.test|",
        ":method HEAD|:scheme http|:authority a.test|:path /|host A.test|",
        ":method CONNECT|:authority a.test:443|",
        ":status 200|",
        ":status 103|link </a>||:status 204|",
        ":status 304|",
    };
    static const struct str tails[] = {
        STR_INIT("cookie a=1|x-a b|cookie b=2|."),
        STR_INIT("content-length 5||=ab|=cde|."),
        STR_INIT("content-length 0||=GET / HTTP/1.1\r\nHost: b\r\n\r\n|."),
        STR_INIT("content-type application/grpc|content-length 1||=a|grpc-status 0|."),
        STR_INIT("trailer x-a|transfer-encoding chunked||=0\r\n\r\n|x-a b\r\nx-c: d|."),
        STR_INIT("|=a|!\x06\0\0pingpong|!\x08\0\x01\0\0\0\x09|!\x03\0\x01\0\0\0\x07"),
        STR_INIT("|!\x01\x05\x03\x82\x84\x86\x01\x01z|!\x07\0\0\0\0\0\0\0\0\0\0"),
    };
    for (size_t i = 0; i < ARRAY_LEN(heads) * ARRAY_LEN(tails); i++) {
        AUTO_BUF struct buf seed = {0};
        buf_add(&seed, str_from(heads[i / ARRAY_LEN(tails)]));
        buf_add(&seed, tails[i % ARRAY_LEN(tails)]);
        fuzz_seed(buf_str(&seed));
    }
}

FUZZ(http2, "", seed_scripts)
{
    struct script s = {.is_response = str_starts(input, STR(":status"))};
    AUTO_BUF struct buf text = {0};
    buf_add(&s.frames, s.is_response ? STR("") : HTTP2_PREFACE);
    add_frame(&s.frames, SETTINGS, 0, 0, STR(""));
    for (struct str step; str_next(&input, '|', &step);)
        take_step(&s, step);
    exchange(!s.is_response, buf_str(&s.frames), s.is_response ? PLAIN_GET : STR(""), NULL, &text);
    if (check_message(&s, buf_str(&text)))
        check_passed_on(&s, buf_str(&text));
    buf_free(&s.frames);
    buf_free(&s.block);
    buf_free(&s.body);
}

/* ---- Exec ---- */

static enum stream_status read_exec(struct str frames, size_t step, struct buf *out)
{
    struct peer peer = {.unsent = frames, .step = step, .hung_up = true};
    struct stream *stream = kube_exec_stream(peer_start(&peer), true);
    enum stream_status status = peer_read_all(stream, out);
    stream_abort(stream);
    peer_hang_up(&peer);
    return status;
}

/* A split anywhere changes nothing, and only the cluster's word ends it in order. */
FUZZ_PART(outside, 'x', exec, "tests/unit/kube_exec_test.c", NULL)
{
    AUTO_BUF struct buf whole = {0}, split = {0};
    enum stream_status status = read_exec(input, SIZE_MAX, &whole);
    CHECK_INT(read_exec(input, trickle_step(input), &split), status);
    CHECK_STR(buf_str(&split), buf_str(&whole));
    CHECK(status == STREAM_FAILED || (status == STREAM_END && str_has(input, '{')));
}
