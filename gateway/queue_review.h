/* Checks a chunk against a sandbox's policy as it is now. */
#pragma once

#include "gateway/chunks.h"
#include "policy/draft.h"

#define NOTHING_NEW "it allows nothing new: the policy covers it, or a deny rule overrides it"
#define UNDER_GLOBAL_POLICY \
    "a global policy is in force, so nothing can be approved; lift it with 'ultari policy delete " \
    "--global'"

/* What a sandbox's chunks are checked against. It holds until the loop next runs, or the policy is
 * changed. Zeroed but for the first two, it is ready to be loaded. */
struct footing {
    struct gateway *gateway;
    const char *sandbox_id; /* NULL stands for one with the default policy */

    struct arena arena;
    struct settings settings;
    uint64_t version;
    bool is_global;
    const struct policy *effective;
    /* Without its temporary rules, which must not hide the risk of a rule that outlasts them.
     * It is a draft: see policy/edit.h. */
    const struct policy *lasting;
    const char *hash;
    /* Rules that are about to be saved together. A review takes them as part of the policy. */
    struct {
        struct policy_rule *items;
        size_t count;
    } ahead;
};

MUST_USE bool footing_load(struct footing *footing, struct err *err);
void footing_free(struct footing *footing);
#define AUTO_FOOTING CLEANUP(footing_free)

/* Would the sandbox now let the denied call through? */
bool footing_allows(struct footing *footing, const struct msg_denial *denial, struct err *why);
/* The lasting policy with the rule. It borrows from both. */
struct policy_edit footing_candidate(const struct footing *footing, struct arena *arena,
                                     const struct policy_rule *rule);

/* Lives in the footing's arena. */
struct review {
    struct policy_rule rule; /* with the terms */
    bool covered;            /* the lasting policy allows all that it asks for */
    const char *obstacle;    /* why it cannot be approved; NULL if it can */
    yyjson_val *json;        /* for struct chunk */
};

/* Fails only if the terms do not fit the chunk. */
MUST_USE bool review_make(struct footing *footing, const struct chunk *chunk,
                          const struct draft_terms *terms, struct review *out, struct err *err);

/* May it be approved? Unless `accepted` is NULL, it must have the category of each finding and the
 * name of each note. */
MUST_USE bool review_check(const struct review *review, const char *const *accepted,
                           struct err *err);
