/* Stored approval hooks, and their routes. */
#pragma once

#include "gateway/queue_review.h"
#include "plugins/hook.h"

extern const struct feature feature_hooks;

struct hook {
    const char *name; /* NULL if there is none */
    const char *hash;
    struct str source;
    uint64_t added_ms;
};

/* In the caller's transaction: checks and stores one, and tells nobody. */
MUST_USE bool hooks_stage(struct request *request, const char *name, const char *source);

/* The first whose name comes after `name`. */
MUST_USE bool hooks_next(struct db *db, struct arena *arena, const char *name, struct hook *out,
                         struct err *err);

/* Fills in what any hook is shown of the chunk. It borrows from the footing. */
MUST_USE bool hooks_prepare(struct footing *footing, const struct chunk *chunk,
                            struct hook_turn *turn, struct err *err);
