#include "proxy/swap_parts.h"

bool swap_refuse(struct swap *swap, enum refusal_kind kind, const char *reason)
{
    struct err *why = &swap->route->proxy->err;
    swap->refusal = kind;
    if (reason != why->text)
        err_set(why, "%s", reason);
    return false;
}

/* ---- Where a key may go ---- */

static enum keyring_reach reach_of(const struct swap *swap, const struct keyring_key *key)
{
    const struct route *route = swap->route;
    if (swap->decoded_path.len &&
        !keyring_reach(key, &route->host, route->port, swap->decoded_path))
        return KEY_UNBOUND;
    return keyring_reach(key, &route->host, route->port, swap->path);
}

bool swap_is_bound(const struct swap *swap, const struct keyring_key *key)
{
    return reach_of(swap, key) != KEY_UNBOUND;
}

static bool is_nearby(const struct route *route)
{
    for (size_t i = 0; i < route->address_count; i++)
        if (address_classify(&route->addresses[i]) == ADDRESS_PUBLIC &&
            !resolver_is_own_address(route->proxy->resolver, &route->addresses[i]))
            return false;
    return !route->unresolved;
}

static bool may_send(struct swap *swap, const struct keyring_key *key)
{
    const struct route *route = swap->route;
    if (!key)
        return swap_refuse(swap, REFUSAL_KEY_UNAVAILABLE,
                           "the request has a placeholder of no attached provider; attach the "
                           "provider, and take the placeholder from a new command's environment");
    enum keyring_reach reach = reach_of(swap, key);
    if (reach == KEY_UNBOUND)
        return swap_refuse(swap, REFUSAL_KEY_MISMATCH,
                           "the credential is not bound to this host, port and path; send it "
                           "only to its profile's endpoints");
    if (!route->secure && (reach != KEY_BOUND_BY_NAME || route->port == 443 || !is_nearby(route)))
        return swap_refuse(swap, REFUSAL_KEY_MISMATCH,
                           "without TLS a credential goes only to a private or host address that "
                           "its profile names exactly; use https");
    return true;
}

bool swap_use(struct swap *swap, const struct keyring_key *key)
{
    if (!may_send(swap, key))
        return false;
    if (!keyring_is_live(key))
        return swap_refuse(swap, REFUSAL_KEY_UNAVAILABLE,
                           "the credential has expired or has no value yet; renew it with 'ultari "
                           "provider update' or 'ultari provider refresh'");
    for (size_t i = 0; i < swap->used_count; i++)
        if (str_eq(swap->used[i], key->placeholder))
            return true;
    *ARENA_PUSH(&swap->arena, swap->used, swap->used_count) =
        arena_str(&swap->arena, key->placeholder);
    return true;
}

bool swap_is_still_allowed(struct swap *swap)
{
    for (size_t i = 0; i < swap->used_count; i++)
        if (!may_send(swap, keyring_find(swap->route->proxy->keyring, swap->used[i])))
            return false;
    return true;
}

bool swap_follow_keyring(struct swap *swap)
{
    bool was_searched = scrub_is_needed(&swap->scrub);
    scrub_learn(&swap->scrub, swap->route->proxy->keyring);
    if (!was_searched && scrub_is_needed(&swap->scrub))
        return swap_refuse(swap, REFUSAL_KEY_UNINSPECTED,
                           "a credential was bound to this endpoint after the request began, so "
                           "the response cannot be searched for it; send the request again");
    return swap_is_still_allowed(swap);
}

/* ---- Bodies ---- */

static void choose_body_spelling(struct swap *swap, const struct http_head *head)
{
    const struct http_field *field = http_find(&head->fields, STR("content-type"));
    if (!field || head->framing == HTTP_BODY_NONE ||
        http_find(&head->fields, STR("content-encoding")))
        return;
    struct str type = str_trim(str_head(field->value, str_find(field->value, ';')));
    if (str_eq_nocase(type, STR("application/json")) || str_ends(type, STR("+json")))
        swap->body_spelling = SPELL_JSON;
    else if (str_eq_nocase(type, STR("application/x-www-form-urlencoded")))
        swap->body_spelling = SPELL_QUERY;
    else if (str_eq_nocase(str_head(type, strlen("text/")), STR("text/")))
        swap->body_spelling = SPELL_PLAIN;
    else
        return;
    swap->rewrites = swap->wants_body = true;
}

static bool refuse_large_body(struct swap *swap)
{
    struct err *why = &swap->route->proxy->err;
    err_set(why, "a body that is rewritten or signed may have at most %d MiB; send it in parts%s",
            SWAP_BODY_MAX >> 20, swap->aws ? ", or use 'credential_signing: sigv4:no_body'" : "");
    return swap_refuse(swap, REFUSAL_BODY_TOO_LARGE, why->text);
}

static bool charge(struct swap *swap, size_t bytes)
{
    struct proxy *proxy = swap->route->proxy;
    if (bytes > SWAP_BODY_MAX - swap->charged)
        return refuse_large_body(swap);
    if (proxy->held_bytes + bytes > SWAP_BODIES_MAX)
        return swap_refuse(swap, REFUSAL_BUSY,
                           "too many bodies are being rewritten or signed; send fewer at once");
    swap->charged += bytes;
    proxy->held_bytes += bytes;
    return true;
}

void swap_add_body(struct swap *swap, struct str piece)
{
    if (swap->refusal || !charge(swap, piece.len))
        return;
    buf_add(&swap->body, piece);
    if (swap->aws)
        swap_aws_add_body(swap, piece);
}

static bool rewrite_body(struct swap *swap)
{
    AUTO_BUF struct buf original = swap->body;
    swap->body = (struct buf){.secret = true};
    swap->rewrites = false;
    return swap_message(swap, buf_str(&original), swap->body_spelling, &swap->body) &&
           (swap->body.len <= original.len || charge(swap, swap->body.len - original.len));
}

/* ---- The request ---- */

bool swap_head(struct swap *swap, struct route *route, const struct target *judged,
               const struct policy_endpoint *endpoint, struct http_head *head)
{
    struct proxy *proxy = route->proxy;
    swap_end(swap);
    swap->route = route;
    swap->text.secret = true;
    scrub_aim(&swap->scrub, proxy->keyring, &route->host, route->port);
    swap->path = arena_str(&swap->arena, judged->path);
    swap->decoded_path = arena_str(&swap->arena, judged->decoded);
    const struct policy_endpoint *for_aws =
        endpoint && endpoint->credential_signing ? endpoint : swap_mask_signing(swap, head);
    if (!(for_aws ? swap_aws_begin(swap, for_aws, head) : swap_script_begin(swap)) ||
        !swap_replace_in_head(swap, head))
        return false;
    if (scrub_is_needed(&swap->scrub) && !scrub_request(&swap->scrub, head, &proxy->err))
        return swap_refuse(swap, REFUSAL_TOO_LARGE, proxy->err.text);
    bool rewrites = endpoint && endpoint->request_body_credential_rewrite;
    bool too_large = head->framing == HTTP_BODY_SIZED && head->length > SWAP_BODY_MAX;
    if (rewrites || (!swap->aws && !too_large && swap_unmasks_any(swap)))
        choose_body_spelling(swap, head);
    swap->only_masks = swap->rewrites && !rewrites;
    swap->wants_body &= head->framing != HTTP_BODY_NONE;
    if (swap->wants_body && too_large)
        return refuse_large_body(swap);
    return !swap->aws || swap->wants_body || swap_aws_sign(swap, head);
}

void swap_hold(struct swap *swap, const struct http_head *head)
{
    swap->head = ARENA_NEW(&swap->arena, struct http_head);
    http_head_copy(&swap->arena, head, swap->head);
}

enum outcome swap_finish(struct swap *swap)
{
    struct http_head *head = swap->head;
    if (swap->refusal || (swap->rewrites && !rewrite_body(swap)))
        return OUTCOME_REFUSED;
    if (swap->wants_body) {
        head->framing = swap->body.len ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
        head->has_length = true;
        head->length = swap->body.len;
    }
    if (swap->script)
        return swap_script_advance(swap);
    return !swap->aws || swap_aws_sign(swap, head) ? OUTCOME_READY : OUTCOME_REFUSED;
}

void swap_end(struct swap *swap)
{
    if (!swap->route)
        return;
    swap_script_end(swap);
    scrub_end(&swap->scrub);
    swap->route->proxy->held_bytes -= swap->charged;
    buf_free(&swap->body);
    buf_clear(&swap->text);
    arena_clear(&swap->arena);
    *swap = (struct swap){.scrub = swap->scrub, .arena = swap->arena, .text = swap->text};
}

void swap_free(struct swap *swap)
{
    swap_end(swap);
    scrub_free(&swap->scrub);
    arena_free(&swap->arena);
    buf_free(&swap->text);
}
