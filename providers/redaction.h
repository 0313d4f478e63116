/* Keeps secrets out of the errors of a profile's script, which are shown, logged and stored. It
 * guards against a careless script, not against one that disguises what it knows. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

struct redaction_source {
    struct str text;
    bool is_secret; /* as a whole; otherwise it may only hold some */
};

/* Zeroed means empty. */
struct redaction {
    struct redaction_source *sources;
    size_t count;
};

/* Both copy the text into the arena. */
void redaction_add_secret(struct redaction *self, struct arena *arena, struct str secret);
void redaction_add_document(struct redaction *self, struct arena *arena, struct str document);

/* The start of `error`, less each secret, and each word of a source that looks like a token. */
const char *redaction_apply(const struct redaction *self, struct arena *arena, struct str error);
