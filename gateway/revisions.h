/* The policies of sandboxes, as the store has them. */
#pragma once

#include "base/msg_link.h"
#include "gateway/gateway.h"

struct effective_policy {
    struct str text;
    uint64_t version;
    bool is_global;
};

/* Saves a new sandbox's first policy, inside the transaction that creates it. The text has been
 * checked. */
MUST_USE bool revisions_begin(struct db *db, const char *sandbox_id, struct str text,
                              struct err *err);
/* What the sandbox is to run under. */
MUST_USE bool revisions_effective(struct db *db, struct arena *arena, const char *sandbox_id,
                                  struct effective_policy *out, struct err *err);
