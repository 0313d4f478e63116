/* The Lua files that are compiled in. */
#pragma once

#include "base/buf.h"

struct builtin_profile {
    const char *id, *file, *source;
};

/* In order of id; a NULL id ends it. */
extern const struct builtin_profile builtin_profiles[];

/* NULL if there is none. */
const struct builtin_profile *builtin_find(const char *id);

/* Appends a first profile to edit. */
void builtin_scaffold(struct buf *out, const char *id);
