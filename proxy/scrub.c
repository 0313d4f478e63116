#include "proxy/scrub.h"

enum {
    WHOLE_MAX = 64 * 1024,
    MARGIN_STEP = 4096,
    /* Needles that requests have added are kept for later ones, up to this many. */
    ADDED_MAX = 4,
};

static void learn_key(struct scrub *scrub, const struct keyring_key *key)
{
    if (keyring_reach(key, &scrub->host, scrub->port, STR("")))
        needles_add_key(&scrub->needles, key->value, key->placeholder);
}

void scrub_learn(struct scrub *scrub, const struct keyring *keyring)
{
    FOR_EACH(key, keyring->keys)
        learn_key(scrub, key);
    FOR_EACH(key, keyring->retired)
        learn_key(scrub, key);
}

void scrub_aim(struct scrub *scrub, const struct keyring *keyring, const struct host *host,
               uint16_t port)
{
    scrub_end(scrub);
    if (scrub->port == port && scrub->generation == keyring->generation &&
        host_equal(&scrub->host, host) && scrub->needles.count <= scrub->learnt + ADDED_MAX)
        return;
    needles_free(&scrub->needles);
    scrub->host = *host;
    scrub->port = port;
    scrub->generation = keyring->generation;
    scrub_learn(scrub, keyring);
    scrub->learnt = scrub->needles.count;
}

void scrub_end(struct scrub *scrub)
{
    arena_clear(&scrub->arena);
    gunzip_free(scrub->gunzip);
    scrub->gunzip = NULL;
    buf_free(&scrub->held);
    scrub->range.kind = RANGE_NONE;
    scrub->found = scrub->masks = scrub->sized = scrub->is_grpc = false;
    scrub->grpc = (struct grpc_framing){0};
    scrub->skip = scrub->left = 0;
}

void scrub_free(struct scrub *scrub)
{
    scrub_end(scrub);
    arena_free(&scrub->arena);
    needles_free(&scrub->needles);
}

bool scrub_request(struct scrub *scrub, struct http_head *head, struct err *err)
{
    size_t margin = (needles_longest(&scrub->needles) / MARGIN_STEP + 1) * MARGIN_STEP;
    scrub->range = range_widen(head, margin, &scrub->arena);
    http_remove(&head->fields, STR("accept-encoding"));
    http_remove(&head->fields, STR("grpc-accept-encoding"));
    return (http_add(&head->fields, STR("Accept-Encoding"), STR("identity")) &&
            (!grpc_is_framed(head) ||
             http_add(&head->fields, STR("Grpc-Accept-Encoding"), STR("identity")))) ||
           fail(err, "the request has too many headers; send fewer");
}

/* ---- Heads ---- */

void scrub_text(struct scrub *scrub, struct str text, struct buf *out)
{
    size_t at;
    for (const struct needle *needle; (needle = needles_find(&scrub->needles, text, &at));) {
        scrub->found = true;
        buf_add(out, str_head(text, at));
        buf_add(out, needle->replacement);
        text = str_skip(text, at + needle->text.len);
    }
    buf_add(out, text);
}

static struct str scrubbed(struct scrub *scrub, struct str text)
{
    size_t at;
    if (!needles_find(&scrub->needles, text, &at))
        return text;
    AUTO_BUF struct buf copy = {0};
    scrub_text(scrub, text, &copy);
    return arena_str(&scrub->arena, buf_str(&copy));
}

static void scrub_each_field(struct scrub *scrub, struct http_fields *fields)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        struct http_field field = fields->items[i];
        field.value = scrubbed(scrub, field.value);
        /* A placeholder cannot be a field's name. */
        if (scrubbed(scrub, field.name).ptr == field.name.ptr)
            fields->items[kept++] = field;
    }
    fields->count = kept;
}

void scrub_fields(struct scrub *scrub, struct http_fields *fields)
{
    arena_clear(&scrub->arena);
    scrub_each_field(scrub, fields);
}

void scrub_head(struct scrub *scrub, struct http_head *head)
{
    scrub_fields(scrub, &head->fields);
    head->reason = scrubbed(scrub, head->reason);
    head->upgrade = scrubbed(scrub, head->upgrade);
}

/* Does the media type hold one of these words? */
static bool type_has(const struct http_head *head, struct str words)
{
    const struct http_field *field = http_find(&head->fields, STR("content-type"));
    for (struct str word; field && str_next(&words, '|', &word);)
        if (str_contains(field->value, word))
            return true;
    return false;
}

bool scrub_wants_whole(const struct http_head *head)
{
    return head->framing == HTTP_BODY_SIZED && head->length <= WHOLE_MAX &&
           !type_has(head, STR("event-stream|ndjson"));
}

static bool is_download(const struct http_head *head)
{
    return head->framing == HTTP_BODY_SIZED && http_find(&head->fields, STR("content-type")) &&
           !type_has(head, STR("text|json|xml|yaml|javascript|urlencoded"));
}

static bool choose_decoder(struct scrub *scrub, struct http_head *head, struct err *err)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        if (!str_eq_nocase(head->fields.items[i].name, STR("content-encoding")))
            continue;
        for (struct str rest = head->fields.items[i].value, name; str_next(&rest, ',', &name);) {
            name = str_trim(name);
            if (!name.len || str_eq_nocase(name, STR("identity")))
                continue;
            if (!http_list_has(STR("gzip,x-gzip"), name) || scrub->gunzip || head->status == 206)
                return fail(err,
                            "it has Content-Encoding '%.*s' though none was asked for, and "
                            "cannot be searched for keys",
                            STR_ARG(str_head(name, 32)));
            scrub->gunzip = gunzip_new();
        }
    }
    if (scrub->gunzip)
        http_remove(&head->fields, STR("content-encoding"));
    return true;
}

static bool check_grpc_encoding(const struct http_head *head, struct err *err)
{
    const struct http_field *encoding = http_find(&head->fields, STR("grpc-encoding"));
    return !encoding || str_eq_nocase(encoding->value, STR("identity")) ||
           fail(err,
                "its gRPC messages are compressed with '%.*s', and cannot be searched for keys; "
                "turn compression off in the client",
                STR_ARG(str_head(encoding->value, 32)));
}

static void promise_length(struct scrub *scrub, struct http_head *head, uint64_t length)
{
    scrub->sized = head->has_length = true;
    scrub->left = head->length = length;
    head->framing = length ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
}

static enum scrub_plan plan_body(struct scrub *scrub, struct http_head *head, struct str arrived)
{
    bool sized = head->framing == HTTP_BODY_SIZED && !scrub->gunzip;
    bool whole = sized && head->length <= size_min(arrived.len, WHOLE_MAX);
    struct str body = str_head(arrived, head->length);
    size_t at;
    if (whole && !needles_find(&scrub->needles, body, &at))
        return SCRUB_NOTHING;
    /* Offsets into a part, and the length of a download or a message, matter more than a
     * placeholder in it. */
    scrub->is_grpc = grpc_is_framed(head);
    scrub->masks = head->status == 206 || scrub->is_grpc || (sized && !whole && is_download(head));
    if (sized && (scrub->masks || whole)) {
        promise_length(scrub, head, scrub->masks ? head->length : scrubbed(scrub, body).len);
    } else if (head->framing == HTTP_BODY_SIZED) {
        head->framing = HTTP_BODY_STREAMED;
        head->has_length = false;
    }
    return SCRUB_BODY;
}

enum scrub_plan scrub_response(struct scrub *scrub, struct http_head *head, struct str arrived,
                               struct err *err)
{
    scrub_head(scrub, head);
    bool has_body = head->framing != HTTP_BODY_NONE;
    if (has_body && !(check_grpc_encoding(head, err) && choose_decoder(scrub, head, err)))
        return SCRUB_REFUSED;
    bool left_alone = scrub->range.kind == RANGE_LEFT_ALONE;
    if (head->status == 206 && left_alone && !range_check_unit(head, err))
        return SCRUB_REFUSED;
    if (head->status != 206 || !scrub->range.kind || left_alone)
        return has_body ? plan_body(scrub, head, arrived) : SCRUB_NOTHING;
    if (!range_narrow(&scrub->range, head, &scrub->arena, &scrub->skip, err))
        return SCRUB_REFUSED;
    if (!has_body)
        return SCRUB_NOTHING;
    scrub->masks = true;
    promise_length(scrub, head, head->length);
    return SCRUB_BODY;
}

/* ---- Bodies ---- */

static void emit(struct scrub *scrub, struct str piece, struct scrub_sink *sink)
{
    size_t skipped = size_min(scrub->skip, piece.len);
    scrub->skip -= skipped;
    piece = str_skip(piece, skipped);
    if (scrub->sized) {
        piece = str_head(piece, scrub->left);
        scrub->left -= piece.len;
    }
    if (piece.len)
        sink->write(sink, piece);
}

static void emit_mask(struct scrub *scrub, size_t length, struct scrub_sink *sink)
{
    const struct str stars =
        STR("****************************************************************");
    for (; length; length -= size_min(length, stars.len))
        emit(scrub, str_head(stars, length), sink);
}

/* Writes all that more input cannot change, and returns how much of the text that was. */
static size_t pass(struct scrub *scrub, struct str text, bool last, struct scrub_sink *sink)
{
    size_t decided = last ? text.len : needles_undecided(&scrub->needles, text), done = 0, at;
    for (const struct needle *needle;
         (needle = needles_find(&scrub->needles, str_skip(text, done), &at)) &&
         done + at < decided;) {
        scrub->found = true;
        emit(scrub, str_head(str_skip(text, done), at), sink);
        if (scrub->masks)
            emit_mask(scrub, needle->text.len, sink);
        else
            emit(scrub, needle->replacement, sink);
        done += at + needle->text.len;
    }
    emit(scrub, str_skip(str_head(text, decided), done), sink);
    return size_max(done, decided);
}

static void search(struct scrub *scrub, struct str piece, struct scrub_sink *sink)
{
    struct buf *held = &scrub->held;
    held->secret = true;
    if (held->len) {
        /* This much decides all that was held, and the rest need not be copied. */
        struct str bridge = str_head(piece, needles_longest(&scrub->needles));
        buf_add(held, bridge);
        buf_consume(held, pass(scrub, buf_str(held), false, sink));
        if (bridge.len == piece.len)
            return;
        piece = str_skip(piece, bridge.len - held->len);
        buf_clear(held);
    }
    buf_add(held, str_skip(piece, pass(scrub, piece, false, sink)));
}

static void pass_held(struct scrub *scrub, struct scrub_sink *sink)
{
    pass(scrub, buf_str(&scrub->held), true, sink);
    buf_clear(&scrub->held);
}

/* The end of a gRPC message is never held back: the next one may wait for an answer to it. */
static void search_body(struct scrub *scrub, struct str piece, struct scrub_sink *sink)
{
    if (!scrub->is_grpc)
        search(scrub, piece, sink);
    for (struct str part; scrub->is_grpc && piece.len > 0;) {
        bool complete = grpc_next(&scrub->grpc, &piece, &part);
        search(scrub, part, sink);
        if (complete)
            pass_held(scrub, sink);
    }
}

void scrub_write(struct scrub *scrub, struct str piece, struct scrub_sink *sink)
{
    if (scrub->gunzip)
        gunzip_add(scrub->gunzip, piece);
    else
        search_body(scrub, piece, sink);
}

bool scrub_has_more(const struct scrub *scrub)
{
    return scrub->gunzip && gunzip_has_more(scrub->gunzip);
}

bool scrub_resume(struct scrub *scrub, struct scrub_sink *sink, struct err *err)
{
    struct str piece;
    if (!gunzip_next(scrub->gunzip, &piece, err))
        return false;
    search_body(scrub, piece, sink);
    return true;
}

bool scrub_finish(struct scrub *scrub, struct scrub_sink *sink, struct err *err)
{
    if (scrub->gunzip && !gunzip_is_whole(scrub->gunzip))
        return fail(err, "its gzip data ends too soon");
    pass_held(scrub, sink);
    return !scrub->left || fail(err, "it is shorter than it says");
}
