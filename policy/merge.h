/* What the files that edit a policy share. Nothing outside policy/ needs it. */
#pragma once

#include "policy/policy.h"

/* Points an ARRAY_OF at a copy of its own with room for `more` items, and yields the copy. */
#define UNSHARE(arena, array, more) \
    ((void *)((array).items = array_copy(arena, (array).items, (array).count, more, \
                                         sizeof(__typeof__(*(array).items)))))
void *array_copy(struct arena *arena, const void *items, size_t count, size_t more, size_t size);

/* In lower case, with '_' for all but letters and digits. */
struct str key_from_name(struct arena *arena, struct str name);

/* allow_HOST_PORT */
struct str key_for_endpoint(struct arena *arena, struct str host, uint32_t port);

bool endpoint_has_port(const struct policy_endpoint *endpoint, uint32_t port);
/* The same, or it is for any port. */
bool endpoint_takes_port(const struct policy_endpoint *endpoint, uint32_t port);
bool endpoints_share_port(const struct policy_endpoint *a, const struct policy_endpoint *b);
/* Have they the same host and the same set of ports? */
bool endpoints_coincide(const struct policy_endpoint *a, const struct policy_endpoint *b);
/* The first binary of `rule` that `other` does not list, or NULL. */
const struct policy_binary *binary_missing_from(const struct policy_rule *rule,
                                                const struct policy_rule *other);

/* Replaces `access` by the rules that it stands for. */
void endpoint_spell_access(struct arena *arena, struct policy_endpoint *endpoint);
/* Each does nothing if the endpoint has that rule. The first spells out `access` beforehand. */
void endpoint_add_allow(struct arena *arena, struct policy_endpoint *endpoint,
                        const struct policy_matcher *matcher);
void endpoint_add_deny(struct arena *arena, struct policy_endpoint *endpoint,
                       const struct policy_matcher *matcher);

/* Drops the allow rules that may write, and makes GET of "*". False if none is left. */
bool endpoint_keep_reading_rules(struct arena *arena, struct policy_endpoint *endpoint);

/* See policy_edit_add_rule. */
MUST_USE bool merge_rule(struct arena *arena, struct policy_rule *into,
                         const struct policy_rule *rule, struct err *err);
