/* An open WebSocket whose frames are read. What goes up is decoded and framed afresh, so the server
 * gets exactly what was judged. What comes down is too, if it may hold a key. No timer ends it. */
#include "proxy/client.h"

#include "base/text.h"
#include "net/websocket.h"
#include "proxy/message.h"

/* A larger buffer is given back after its message. */
enum { KEPT_BYTES = 4096 };

struct direction {
    struct ws_reader reader;
    bool continues; /* part of the present message has been sent on */
    bool ended;
};

struct websocket {
    struct direction up, down;
    struct messages messages;
    bool judging;   /* messages.text is whole */
    size_t charged; /* to proxy->held_bytes */
};

enum turn { TURN_AGAIN, TURN_WAIT, TURN_OVER };

/* For the loop's thread; nothing in them outlasts one piece. */
static char space[WS_PIECE_MAX];
static struct buf clean;

static void send_frames(struct client *client, struct stream *to, bool secret)
{
    struct buf *frames = &client->proxy->text;
    (secret ? stream_write_secret : stream_write)(to, buf_str(frames));
    if (secret)
        explicit_bzero(frames->ptr, frames->len);
}

static struct buf *no_frames(struct client *client)
{
    client->proxy->text.len = 0;
    return &client->proxy->text;
}

/* Tells both sides, and the client why: that is in proxy->err. */
static enum turn hang_up(struct client *client, enum ws_close_code code)
{
    const struct websocket *self = client->websocket;
    const struct ws_reader *down = &self->down.reader;
    if (!down->closed && !(down->skims && down->in_frame)) {
        ws_write_close(no_frames(client), code, str_from(client->proxy->err.text), false);
        send_frames(client, client->stream, false);
    }
    if (!self->up.reader.closed) {
        ws_write_close(no_frames(client), code, STR(""), true);
        send_frames(client, client->upstream->stream, false);
    }
    client_close(client);
    return TURN_OVER;
}

static enum turn refuse(struct client *client, enum refusal_kind kind, enum ws_close_code code,
                        const char *reason)
{
    request_refuse_admitted(&client->request, &client->route, kind, reason);
    return hang_up(client, code);
}

static enum turn cut_off(struct client *client)
{
    client_drop_upstream(client, upstream_abort);
    client_abort(client);
    return TURN_OVER;
}

static void pass_on(struct client *client, struct direction *direction, struct ws_piece piece)
{
    bool up = direction->reader.masked, control = piece.opcode >= WS_CLOSE;
    if (!piece.data.len && !piece.last)
        return;
    enum ws_opcode opcode = direction->continues && !control ? WS_CONTINUATION : piece.opcode;
    if (!control)
        direction->continues = !piece.last;
    ws_write(no_frames(client), opcode, piece.last, up, piece.data);
    send_frames(client, up ? client->upstream->stream : client->stream,
                up && client->websocket->messages.text.secret);
}

/* ---- Up ---- */

/* A few compressed bytes make a large message, so it counts until the server has taken it. False if
 * there is no room for it; one of a single piece always has room. */
static bool charge(struct client *client, size_t bytes)
{
    struct proxy *proxy = client->proxy;
    proxy->held_bytes = proxy->held_bytes - client->websocket->charged + bytes;
    client->websocket->charged = bytes;
    return bytes <= WS_PIECE_MAX || proxy->held_bytes <= SWAP_BODIES_MAX;
}

static enum turn refuse_as_busy(struct client *client)
{
    return refuse(client, REFUSAL_BUSY, WS_TRY_LATER,
                  "too many large messages are under way; send fewer at once");
}

static void drop_text(struct websocket *self)
{
    struct buf *text = &self->messages.text;
    self->judging = false;
    if (text->secret || text->capacity > KEPT_BYTES) {
        buf_free(text);
        text->secret = false;
    }
    text->len = 0;
}

static enum turn judge_text(struct client *client)
{
    struct websocket *self = client->websocket;
    enum outcome outcome = messages_admit_text(&self->messages);
    self->judging = true;
    if (outcome != OUTCOME_READY)
        return outcome == OUTCOME_WAIT ? TURN_WAIT : hang_up(client, WS_POLICY_VIOLATION);
    /* Middleware and keys may have made it longer. */
    if (!charge(client, self->messages.text.len))
        return refuse_as_busy(client);
    pass_on(client, &self->up, (struct ws_piece){WS_TEXT, buf_str(&self->messages.text), true});
    drop_text(self);
    return TURN_AGAIN;
}

static enum turn collect_text(struct client *client, struct ws_piece piece)
{
    struct websocket *self = client->websocket;
    struct proxy *proxy = client->proxy;
    struct buf *text = &self->messages.text;
    if (text->len + piece.data.len > MESSAGE_TEXT_MAX) {
        err_set(&proxy->err, "a text message may have at most %d MiB; send it in parts",
                MESSAGE_TEXT_MAX >> 20);
        return refuse(client, REFUSAL_BODY_TOO_LARGE, WS_TOO_BIG, proxy->err.text);
    }
    if (!charge(client, text->len + piece.data.len))
        return refuse_as_busy(client);
    buf_add(text, piece.data);
    if (!piece.last)
        return TURN_AGAIN;
    return utf8_valid(buf_str(text))
               ? judge_text(client)
               : refuse(client, REFUSAL_MALFORMED, WS_NOT_UTF8, "a text message is not UTF-8");
}

static enum turn take_from_client(struct client *client, struct ws_piece piece)
{
    struct websocket *self = client->websocket;
    if (piece.opcode == WS_TEXT)
        return collect_text(client, piece);
    if (piece.opcode == WS_BINARY && !messages_admit_binary(&self->messages))
        return hang_up(client, WS_POLICY_VIOLATION);
    pass_on(client, &self->up, piece);
    return TURN_AGAIN;
}

/* ---- Down ---- */

static void gather(struct scrub_sink *sink, struct str piece)
{
    (void)sink;
    buf_add(&clean, piece);
}

static enum turn take_from_server(struct client *client, struct ws_piece piece)
{
    struct scrub *scrub = &client->request.swap.scrub;
    struct scrub_sink sink = {gather};
    size_t length = piece.data.len, at;
    clean.len = 0;
    if (piece.opcode < WS_CLOSE) {
        scrub_write(scrub, piece.data, &sink);
        if (piece.last && !scrub_finish(scrub, &sink, &client->proxy->err))
            return cut_off(client);
        piece.data = buf_str(&clean);
    } else if (needles_find(&scrub->needles, piece.data, &at)) {
        /* A placeholder might not fit. */
        piece.data.len = piece.opcode == WS_CLOSE ? 2 : 0;
        scrub->found = true;
    }
    pass_on(client, &client->websocket->down, piece);
    if (scrub->found) {
        stream_wipe_input(client->upstream->stream);
        explicit_bzero(space, length);
    }
    return TURN_AGAIN;
}

/* ---- Both ---- */

static enum turn reject_frame(struct client *client, bool up)
{
    struct err *why = &client->proxy->err;
    err_prefix(why, "%s broke the WebSocket protocol", up ? "the client" : "the upstream");
    return refuse(client, up ? REFUSAL_MALFORMED : REFUSAL_UPSTREAM, WS_PROTOCOL_ERROR, why->text);
}

/* Takes pieces off *input until more is needed, which is TURN_AGAIN. */
static enum turn take_pieces(struct client *client, struct direction *direction, struct str *input,
                             struct stream *to)
{
    struct ws_reader *reader = &direction->reader;
    for (;;) {
        struct ws_piece piece;
        struct str before = *input;
        enum ws_status status = ws_read(reader, input, space, &piece, &client->proxy->err);
        if (status == WS_INVALID)
            return reject_frame(client, reader->masked);
        if (reader->skims)
            stream_write(to, str_head(before, before.len - input->len));
        if (status == WS_PARTIAL)
            return TURN_AGAIN;
        if (reader->skims)
            continue;
        enum turn turn = (reader->masked ? take_from_client : take_from_server)(client, piece);
        if (turn != TURN_AGAIN)
            return turn;
        if (stream_congested(to))
            return TURN_WAIT;
    }
}

static enum turn pass_ending(struct client *client, struct direction *direction,
                             enum stream_status status, struct stream *to)
{
    if (status == STREAM_FAILED)
        return cut_off(client);
    (status == STREAM_END ? stream_shutdown : stream_cut)(to);
    direction->ended = true;
    return TURN_WAIT;
}

static enum turn carry(struct client *client, struct direction *direction, struct stream *from,
                       struct stream *to)
{
    if (direction->ended)
        return stream_error(from) ? cut_off(client) : TURN_WAIT;
    /* The inflater may hold more, so the first round waits for no input. */
    for (size_t seen = 0, round = 0; !stream_congested(to); round++) {
        struct str input;
        enum stream_status status = stream_read_more(from, seen, &input);
        if (status != STREAM_OK && round)
            return status == STREAM_AGAIN ? TURN_WAIT : pass_ending(client, direction, status, to);
        struct str rest = input;
        enum turn turn = take_pieces(client, direction, &rest, to);
        if (turn == TURN_OVER)
            return turn;
        stream_consume(from, input.len - rest.len);
        seen = rest.len;
        if (turn == TURN_WAIT || status == STREAM_AGAIN)
            break;
    }
    return TURN_WAIT;
}

bool websocket_carry(struct client *client)
{
    struct websocket *self = client->websocket;
    struct stream *server = client->upstream->stream;
    /* A new policy may have needed a hash that has only now arrived. */
    if (route_advance(&client->route) == OUTCOME_REFUSED)
        return hang_up(client, WS_POLICY_VIOLATION) == TURN_OVER;
    enum turn turn = self->judging ? judge_text(client) : TURN_AGAIN;
    if (turn == TURN_AGAIN)
        turn = carry(client, &self->up, client->stream, server);
    if (turn != TURN_OVER && !self->messages.text.len && !stream_congested(server))
        charge(client, 0);
    if (turn != TURN_OVER)
        turn = carry(client, &self->down, server, client->stream);
    if (turn != TURN_OVER && stream_error(server) && stream_error(client->stream))
        turn = cut_off(client);
    return turn == TURN_OVER || (self->up.ended && self->down.ended && client_close(client));
}

bool websocket_begin(struct client *client, bool deflate)
{
    struct websocket *self = client->websocket = NEW(struct websocket);
    self->up.reader = (struct ws_reader){.masked = true, .deflate = deflate};
    self->down.reader = (struct ws_reader){.deflate = deflate,
                                           .skims = !scrub_is_needed(&client->request.swap.scrub)};
    self->messages = (struct messages){.upgrade = &client->request, .route = &client->route};
    client_enter(client, CLIENT_WEBSOCKET);
    if (!messages_review(&self->messages))
        hang_up(client, WS_POLICY_VIOLATION);
    return true;
}

void websocket_reconsider(struct client *client)
{
    client->route.asking = false; /* only a held message makes an appeal */
    if (!request_still_passes(&client->request, &client->route, true) ||
        !messages_review(&client->websocket->messages))
        hang_up(client, WS_POLICY_VIOLATION);
}

bool websocket_is_delivering(const struct client *client)
{
    return !client->websocket->up.ended;
}

void websocket_free(struct client *client)
{
    struct websocket *self = client->websocket;
    if (!self)
        return;
    charge(client, 0);
    ws_reader_free(&self->up.reader);
    ws_reader_free(&self->down.reader);
    messages_free(&self->messages);
    free(self);
}
