#include "proxy/message.h"

#include "base/text.h"
#include "policy/match.h"
#include "proxy/inspect/graphql.h"

enum { SUBSCRIPTIONS_BYTES_MAX = 256 * 1024 };

/* Of both graphql-transport-ws and the older graphql-ws. */
#define GRAPHQL_STARTS "subscribe|start"
#define GRAPHQL_UPKEEP "connection_init|connection_terminate|ping|pong|complete|stop"

static bool refuse(struct messages *self, enum refusal_kind kind, const char *reason)
{
    request_refuse_admitted(self->upgrade, self->route, kind, reason);
    return false;
}

/* ---- Rules ---- */

static bool read_graphql(struct arena *arena, struct str text, struct contents *out,
                         struct err *err)
{
    yyjson_val *root;
    if (!strict_json(arena, text, &root, err) || !strict_object(root, "type|payload", err))
        return false;
    struct str type = json_str(yyjson_obj_get(root, "type"));
    if (str_choice(GRAPHQL_STARTS, type) >= 0)
        return graphql_read_object(arena, yyjson_obj_get(root, "payload"), out, err);
    return str_choice(GRAPHQL_UPKEEP, type) >= 0 ||
           fail(err, "the message's type is not one of GraphQL over WebSocket; send 'subscribe'");
}

/* A subscription outlasts its message, so a later policy must be able to judge it again. */
static void remember_subscription(struct messages *self, struct str text)
{
    struct proxy *proxy = self->route->proxy;
    struct buf *kept = &self->subscriptions;
    if (kept->len + text.len >= SUBSCRIPTIONS_BYTES_MAX ||
        proxy->held_bytes + text.len >= SWAP_BODIES_MAX) {
        self->lost_count = true;
        return;
    }
    proxy->held_bytes += text.len + 1;
    buf_add(kept, text);
    buf_add_char(kept, '\0');
}

static bool pass_graphql(struct messages *self, struct str text, bool fresh)
{
    AUTO_ARENA struct arena arena = {0};
    struct contents contents = {0};
    struct err *why = &self->route->proxy->err;
    if (!read_graphql(&arena, text, &contents, why))
        return refuse(self, REFUSAL_GRAPHQL, why->text);
    bool lasts = false;
    FOR_EACH(content, contents) {
        content->carrier = CARRIER_TEXT;
        if (!request_pass_message(self->upgrade, self->route, content, fresh))
            return false;
        lasts |=
            content->kind != CONTENT_GRAPHQL || content->operation.type == OPERATION_SUBSCRIPTION;
    }
    if (fresh && lasts)
        remember_subscription(self, text);
    return true;
}

/* Rules do not look inside other messages, so one verdict serves until the policy changes. */
static bool pass_plain(struct messages *self, bool may_wait)
{
    const struct request_content any = {.carrier = CARRIER_TEXT};
    if (self->text_passes)
        return true;
    self->route->asking = may_wait && !self->sent_text;
    self->text_passes = request_pass_message(self->upgrade, self->route, &any, !self->sent_text);
    self->sent_text |= self->text_passes;
    if (!self->route->waiting)
        route_end_call(self->route);
    return self->text_passes;
}

static bool pass_rules(struct messages *self, bool fresh)
{
    return self->upgrade->socket.graphql ? pass_graphql(self, buf_str(&self->text), fresh)
                                         : pass_plain(self, true);
}

bool messages_review(struct messages *self)
{
    struct route *route = self->route;
    self->filtered = middleware_covers(route);
    self->credentialed = !self->upgrade->socket.uninspected_credentials &&
                         keyring_covers(route->proxy->keyring, &route->host, route->port);
    self->text_passes = false;
    if (self->lost_count)
        return refuse(self, REFUSAL_POLICY,
                      "the policy has changed, and the connection has had too many subscriptions "
                      "to judge them again; reconnect");
    for (struct str rest = buf_str(&self->subscriptions), each; str_next(&rest, '\0', &each);)
        if (!pass_graphql(self, each, false))
            return false;
    return !self->sent_text || pass_plain(self, false);
}

/* ---- Middleware ---- */

static void begin_filter(struct messages *self)
{
    size_t path_length = request_show_target(self->upgrade, self->route, &self->target);
    self->middleware = (struct middleware_run){
        .route = self->route,
        .method = STR(WEBSOCKET_TEXT),
        .path = str_head(buf_str(&self->target), path_length),
        .query = str_skip(buf_str(&self->target), path_length),
        .body = &self->text,
    };
}

static bool end_filter(struct messages *self, enum outcome outcome)
{
    if (outcome == OUTCOME_REFUSED) {
        decision_log(self->route, &self->middleware.decision);
        err_set(&self->route->proxy->err, "%s", self->middleware.decision.reason);
    }
    bool rewrote = self->middleware.rewrote_body;
    bool missed = outcome == OUTCOME_READY && middleware_was_missed(&self->middleware, self->route);
    middleware_end(&self->middleware);
    if (missed)
        return refuse(self, REFUSAL_MIDDLEWARE_REQUIRED, self->route->proxy->err.text);
    if (outcome == OUTCOME_READY && rewrote && !utf8_valid(buf_str(&self->text)))
        return refuse(self, REFUSAL_MIDDLEWARE_FAILED, "middleware left text that is not UTF-8");
    return outcome == OUTCOME_READY;
}

/* ---- Keys ---- */

static bool put_keys_in(struct messages *self)
{
    struct swap *swap = &self->upgrade->swap;
    bool rewrites = self->upgrade->socket.rewrites_keys;
    if (!(rewrites || self->credentialed) || !placeholder_is_in(buf_str(&self->text)))
        return true;
    if (!rewrites)
        return refuse(self, REFUSAL_KEY_IN_BODY,
                      "the message has a placeholder; set 'websocket_credential_rewrite' on the "
                      "endpoint to have it replaced");
    AUTO_BUF struct buf original = self->text;
    self->text = (struct buf){.secret = true};
    bool json = str_has(STR("{[\""), str_trim(buf_str(&original)).ptr[0]);
    return swap_message(swap, buf_str(&original), json ? SPELL_JSON : SPELL_PLAIN, &self->text) ||
           refuse(self, swap->refusal, self->route->proxy->err.text);
}

enum outcome messages_admit_text(struct messages *self)
{
    if (!self->middleware.route) {
        if (!pass_rules(self, !self->filtered))
            return self->route->waiting ? OUTCOME_WAIT : OUTCOME_REFUSED;
        if (self->filtered)
            begin_filter(self);
    }
    if (self->middleware.route) {
        enum outcome outcome = middleware_advance(&self->middleware);
        if (outcome == OUTCOME_WAIT)
            return outcome;
        /* The text may have changed meanwhile, and so may the policy. */
        if (!end_filter(self, outcome) || !pass_rules(self, true))
            return OUTCOME_REFUSED;
    }
    return put_keys_in(self) ? OUTCOME_READY : OUTCOME_REFUSED;
}

bool messages_admit_binary(struct messages *self)
{
    if (self->upgrade->socket.graphql)
        return refuse(self, REFUSAL_GRAPHQL, "a binary message cannot be judged; send it as text");
    /* Many servers take either kind of message for the same command. */
    if (!pass_plain(self, false))
        return false;
    if (self->credentialed)
        return refuse(self, REFUSAL_KEY_UNINSPECTED,
                      "a credential is bound here, so binary messages need "
                      "'allow_uninspected_credentials' on the endpoint");
    return !self->filtered || !middleware_is_required(self->route) ||
           refuse(self, REFUSAL_MIDDLEWARE_REQUIRED,
                  "middleware that fails closed cannot read a binary message; exclude the host");
}

void messages_free(struct messages *self)
{
    middleware_end(&self->middleware);
    buf_free(&self->text);
    buf_free(&self->target);
    self->route->proxy->held_bytes -= self->subscriptions.len;
    buf_free(&self->subscriptions);
}
