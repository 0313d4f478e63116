/* A tier: a name for a list of presets. docs/presets.md has the format. */
#pragma once

#include "policy/schema.h"

enum tier_access { TIER_AS_WRITTEN, TIER_READ, TIER_READ_ONLY, TIER_READ_WRITE };

struct tier_member {
    struct position at;
    struct str name;
    enum tier_access access;
};

static inline bool tier_member_only_reads(const struct tier_member *member)
{
    return member->access == TIER_READ || member->access == TIER_READ_ONLY;
}

struct tier {
    struct position at;
    struct str name, label, description;
    ARRAY_OF(struct tier_member) presets;
};

struct tiers {
    struct position at;
    ARRAY_OF(struct tier) tiers;
};

/* Those of the file or, with NULL, the built-in ones. They live in the arena. */
MUST_USE bool tiers_load(struct arena *arena, const char *file, struct tiers *out, struct err *err);
/* NULL if there is none; err then lists those that there are. */
const struct tier *tiers_find(const struct tiers *tiers, const char *name, struct err *err);
