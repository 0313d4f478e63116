/* Puts keys into one request, in any version of HTTP: in place of their placeholders, or as a
 * signature (docs/keys.md). After a refusal, `refusal` has its kind and proxy->err the reason,
 * which names no key, variable or placeholder.
 *
 *     swap_head, and if swap_is_pending: swap_hold, swap_add_body..., swap_finish
 */
#pragma once

#include "providers/placeholder.h"
#include "proxy/route.h"
#include "proxy/scrub.h"

enum {
    SWAP_BODY_MAX = 10 << 20,   /* of a body that is held, to be rewritten or signed */
    SWAP_BODIES_MAX = 64 << 20, /* of all of them together, and those that are inspected */
};

/* Zeroed means ready. One serves request after request. */
struct swap {
    struct scrub scrub; /* for the response */
    enum refusal_kind refusal;
    bool wants_body;
    struct buf body;        /* if it was wanted: what to send once the head has gone */
    struct http_head *head; /* from swap_hold on */

    /* Private. */
    struct route *route;
    struct arena arena;
    struct buf text;
    struct str path, decoded_path;
    struct str *used; /* placeholders */
    size_t used_count;
    bool rewrites, only_masks; /* of the body */
    enum key_spelling body_spelling;
    size_t charged; /* to proxy->held_bytes */
    struct aws_signer *aws;
    struct script_signer *script;
};

/* For a request that the policy allows, whose target is in origin form. `judged` is the target as
 * the policy saw it, and `endpoint` gave its options, or is NULL. The head then borrows from the
 * swap. */
MUST_USE bool swap_head(struct swap *swap, struct route *route, const struct target *judged,
                        const struct policy_endpoint *endpoint, struct http_head *head);

/* Must the head wait, for its body or for a script? */
static inline bool swap_is_pending(const struct swap *swap)
{
    return swap->wants_body || swap->script;
}

/* Copies the head to swap->head. */
void swap_hold(struct swap *swap, const struct http_head *head);
/* Sets `refusal` if there is too much. */
void swap_add_body(struct swap *swap, struct str piece);
/* Call it once all the body that is wanted has been added. With OUTCOME_WAIT, call again when the
 * route's owner is woken. With OUTCOME_READY, send swap->head and then swap->body. */
MUST_USE enum outcome swap_finish(struct swap *swap);

/* Appends a whole text, such as a WebSocket message, with keys for its placeholders. */
MUST_USE bool swap_message(struct swap *swap, struct str text, enum key_spelling spelling,
                           struct buf *out);

static inline bool swap_has_keys(const struct swap *swap)
{
    return swap->used_count > 0;
}

/* Are its keys still attached and bound, and the route's addresses still fit for them? Ask before
 * the head leaves. */
MUST_USE bool swap_is_still_allowed(struct swap *swap);
/* For a request under way when the keyring changes: asks the same, and has the response searched
 * for the new keys too. Refuses if it was not being searched at all. */
MUST_USE bool swap_follow_keyring(struct swap *swap);

/* Wipes all that the request and its response left. */
void swap_end(struct swap *swap);
void swap_free(struct swap *swap);

/* Appends a request's target with PLACEHOLDER_SHOWN for each placeholder. */
void swap_redact(const struct keyring *keyring, struct str target, struct buf *out);
