/* What the workload holds in place of a key: how one is made, and found again in a request. */
#pragma once

#include "providers/keyring.h"

/* `shape` is a profile's template, or empty for openshell:resolve:env:s<64 hex>_VARIABLE. */
void placeholder_make(struct buf *out, struct str attachment, struct str variable,
                      struct str shape);

/* Has the text anything that looks like one, of this sandbox or not? Here and below, any of its
 * bytes may be percent-encoded. */
bool placeholder_is_in(struct str text);

struct placeholder_found {
    struct str before;
    const struct keyring_key *key; /* NULL if it is unknown */
};

/* Takes the next one, and what is before it, off *rest. */
bool placeholder_next(const struct keyring *keyring, struct str *rest,
                      struct placeholder_found *found);

/* The ways in which a key is written into a request, and so may come back. */
enum key_spelling { SPELL_PLAIN, SPELL_QUERY, SPELL_PATH, SPELL_JSON, SPELLINGS };

void key_spell(struct buf *out, struct str value, enum key_spelling spelling);
