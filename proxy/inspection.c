#include "proxy/inspection.h"

#include "proxy/grpc.h"
#include "proxy/gunzip.h"
#include "proxy/inspect/graphql.h"
#include "proxy/inspect/rpc.h"
#include "proxy/swap.h"

enum { FIRST_LOOK = 16 << 10 };

static enum outcome refuse(struct inspection *in, enum refusal_kind kind)
{
    in->refusal = kind;
    return OUTCOME_REFUSED;
}

static enum outcome want(struct inspection *in, size_t bytes)
{
    in->wanted = bytes;
    return OUTCOME_WAIT;
}

void inspection_hold(struct inspection *in, struct proxy *proxy, const struct http_head *head)
{
    if (in->head)
        return;
    in->proxy = proxy;
    in->head = ARENA_NEW(&in->arena, struct http_head);
    http_head_copy(&in->arena, head, in->head);
    in->whole = head->framing == HTTP_BODY_NONE;
}

static void settle_account(struct inspection *in)
{
    in->proxy->held_bytes -= in->charged;
    in->charged = in->raw.len + in->decoded.len;
    in->proxy->held_bytes += in->charged;
}

static void frame_by_length(struct inspection *in)
{
    in->head->has_length |= in->head->framing != HTTP_BODY_NONE || in->raw.len;
    in->head->framing = in->raw.len ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
    in->head->length = in->raw.len;
}

static bool has_room(struct inspection *in)
{
    settle_account(in);
    if (in->proxy->held_bytes <= SWAP_BODIES_MAX)
        return true;
    in->refusal = REFUSAL_BUSY;
    return fail(&in->proxy->err, "too many bodies are being inspected; send fewer at once");
}

bool inspection_took(struct inspection *in, bool whole)
{
    in->whole = whole;
    if (whole)
        frame_by_length(in);
    if (whole || in->raw.len > in->wanted)
        in->wanted = 0;
    return has_room(in);
}

/* OUTCOME_REFUSED says only that the body is longer than `limit`. */
static enum outcome await_whole(struct inspection *in, size_t limit)
{
    if (in->raw.len > limit || (in->head->framing == HTTP_BODY_SIZED && in->head->length > limit))
        return OUTCOME_REFUSED;
    return in->whole ? OUTCOME_READY : want(in, limit);
}

/* Points *body at what has come, without its Content-Encoding. It stops soon after `limit`. */
static bool decode(struct inspection *in, size_t limit, struct buf **body, struct err *err)
{
    struct str encoding, piece;
    *body = &in->raw;
    if (!strict_header(in->head, "Content-Encoding", &encoding, err))
        return false;
    if (!encoding.len || !in->raw.len || str_eq_nocase(encoding, STR("identity")))
        return true;
    if (str_choice("gzip|x-gzip", encoding) < 0)
        return fail(err, "the body has a Content-Encoding other than gzip");
    *body = &in->decoded;
    in->decoded.len = 0;
    struct gunzip *gunzip = gunzip_new();
    gunzip_add(gunzip, buf_str(&in->raw));
    bool sound = true;
    while (sound && in->decoded.len <= limit && gunzip_has_more(gunzip)) {
        sound = gunzip_next(gunzip, &piece, err);
        buf_add(&in->decoded, piece);
    }
    sound &= !in->whole || in->decoded.len > limit || gunzip_is_whole(gunzip);
    gunzip_free(gunzip);
    return sound || fail(err, "the body's gzip data is damaged");
}

/* ---- Pushes ---- */

/* What is wanted doubles, so reading from the start each time stays linear. */
static enum outcome read_push(struct inspection *in)
{
    struct err *why = &in->proxy->err;
    struct buf *start;
    if (!decode(in, GIT_UPDATES_MAX, &start, why))
        return refuse(in, REFUSAL_GIT);
    enum git_status status = git_read_updates(&in->arena, str_head(buf_str(start), GIT_UPDATES_MAX),
                                              &in->contents, &in->git_reply, why);
    bool too_long = start->len > GIT_UPDATES_MAX || in->raw.len > GIT_UPDATES_MAX;
    buf_free(&in->decoded);
    if (status == GIT_READ && !in->contents.count)
        contents_add(&in->arena, &in->contents, CONTENT_OTHER)->updates_nothing = true;
    if (status != GIT_PARTIAL)
        return status == GIT_READ ? OUTCOME_READY : refuse(in, REFUSAL_GIT);
    if (!too_long && !in->whole)
        return want(in, size_min(FIRST_LOOK + 2 * in->raw.len, GIT_UPDATES_MAX));
    if (too_long)
        err_set(why, "the push lists over %d MiB of refs; push fewer at once",
                GIT_UPDATES_MAX >> 20);
    else
        err_set(why, "the push ends inside its list of refs; push with git itself");
    return refuse(in, too_long ? REFUSAL_BODY_TOO_LARGE : REFUSAL_GIT);
}

/* ---- JSON protocols ---- */

static const struct reader {
    bool (*read)(struct arena *arena, const struct http_head *head, const struct target *target,
                 struct str body, struct contents *out, struct err *err);
    enum refusal_kind invalid;
    const char *option;
} readers[] = {
    [PROTOCOL_GRAPHQL] = {graphql_read_http, REFUSAL_GRAPHQL, "graphql_max_body_bytes"},
    [PROTOCOL_MCP] = {mcp_read_http, REFUSAL_MCP, "mcp.max_body_bytes"},
    [PROTOCOL_JSON_RPC] = {rpc_read_http, REFUSAL_JSON_RPC, "json_rpc.max_body_bytes"},
};

static uint32_t body_limit(const struct policy_endpoint *e)
{
    if (e->protocol == PROTOCOL_GRAPHQL)
        return e->graphql_max_body_bytes;
    return e->protocol == PROTOCOL_MCP ? e->mcp.max_body_bytes : e->json_rpc.max_body_bytes;
}

static enum outcome check_head(struct inspection *in, enum policy_protocol protocol)
{
    struct err *why = &in->proxy->err;
    enum mcp_revision revision = MCP_2025_03_26;
    if (protocol == PROTOCOL_MCP && !mcp_read_revision(in->head, &revision, why))
        return refuse(in, REFUSAL_MCP_UNKNOWN_REVISION);
    bool has_get = protocol != PROTOCOL_JSON_RPC && revision < MCP_2026_07_28;
    if (str_choice(has_get ? "POST|GET" : "POST", in->head->method) >= 0)
        return OUTCOME_READY;
    err_set(why, "protocol %s does not take this method here; use POST",
            policy_protocol_name(protocol));
    if (protocol != PROTOCOL_MCP)
        return refuse(in, readers[protocol].invalid);
    /* To an MCP client, 405 means that the server keeps no stream or does not end sessions. */
    return refuse(in, has_get ? REFUSAL_MCP_METHOD : REFUSAL_MCP_STATELESS_METHOD);
}

static enum outcome read_json(struct inspection *in, const struct policy_endpoint *e,
                              const struct target *target)
{
    const struct reader *reader = &readers[e->protocol];
    struct err *why = &in->proxy->err;
    if (check_head(in, e->protocol) == OUTCOME_REFUSED)
        return OUTCOME_REFUSED;
    enum outcome outcome = await_whole(in, body_limit(e));
    if (outcome == OUTCOME_WAIT)
        return outcome;
    if (outcome == OUTCOME_REFUSED) {
        err_set(why, "the body is longer than %u bytes; send less, or raise the endpoint's '%s'",
                body_limit(e), reader->option);
        return refuse(in, REFUSAL_BODY_TOO_LARGE);
    }
    if (!reader->read(&in->arena, in->head, target, buf_str(&in->raw), &in->contents, why))
        return refuse(in, reader->invalid);
    for (size_t i = 0; i < in->contents.count; i++)
        in->contents.items[i].size = in->raw.len;
    return OUTCOME_READY;
}

enum outcome inspection_read(struct inspection *in, const struct policy_endpoint *selected,
                             const struct target *target)
{
    if (in->read_as == selected->protocol)
        return OUTCOME_READY;
    in->contents = (struct contents){0};
    enum outcome outcome =
        selected->protocol == PROTOCOL_REST ? read_push(in) : read_json(in, selected, target);
    in->read_as = outcome == OUTCOME_READY ? selected->protocol : PROTOCOL_NONE;
    return outcome;
}

/* ---- Middleware ---- */

/* Gives run->body or run->unreadable. False if it has to wait. */
static bool offer_body(struct inspection *in, struct middleware_run *run)
{
    struct err why;
    /* Its client may wait for an answer before it ends the body, and its messages carry lengths. */
    if (grpc_is_framed(in->head)) {
        run->unreadable = "a gRPC stream cannot be held";
        return true;
    }
    enum outcome outcome = await_whole(in, MIDDLEWARE_BODY_MAX);
    if (outcome == OUTCOME_WAIT)
        return false;
    if (outcome == OUTCOME_READY && !decode(in, MIDDLEWARE_BODY_MAX, &run->body, &why))
        run->unreadable = arena_cstr(&in->arena, str_from(why.text));
    else if (outcome == OUTCOME_REFUSED || run->body->len > MIDDLEWARE_BODY_MAX)
        run->unreadable =
            arena_printf(&in->arena, "the body is longer than %d MiB", MIDDLEWARE_BODY_MAX >> 20);
    return true;
}

static void adopt_rewritten_body(struct inspection *in)
{
    if (in->middleware.body == &in->decoded) {
        buf_free(&in->raw);
        in->raw = in->decoded;
        in->decoded = (struct buf){0};
        http_remove(&in->head->fields, STR("content-encoding"));
    }
    in->middleware.rewrote_body = false;
    frame_by_length(in);
}

enum outcome inspection_filter(struct inspection *in, struct route *route,
                               const struct target *shown)
{
    struct middleware_run *run = &in->middleware;
    if (!run->route) {
        if (!offer_body(in, run))
            return OUTCOME_WAIT;
        if (!has_room(in))
            return OUTCOME_REFUSED;
        run->route = route;
        run->method = in->head->method;
        run->path = arena_str(&in->arena, shown->path);
        run->query = arena_str(&in->arena, shown->query);
        run->fields = &in->head->fields;
        run->upgrade = in->head->upgrade.len > 0;
    }
    enum outcome outcome = middleware_advance(run);
    if (outcome != OUTCOME_READY)
        return outcome;
    if (run->rewrote_body)
        adopt_rewritten_body(in);
    buf_free(&in->decoded);
    settle_account(in);
    in->filtered = true;
    in->read_as = PROTOCOL_NONE;
    return OUTCOME_READY;
}

void inspection_drop_body(struct inspection *in)
{
    if (!in->head)
        return;
    buf_free(&in->raw);
    buf_free(&in->decoded);
    settle_account(in);
}

void inspection_end(struct inspection *in)
{
    if (!in->head)
        return;
    middleware_end(&in->middleware);
    inspection_drop_body(in);
    arena_free(&in->arena);
    *in = (struct inspection){0};
}
