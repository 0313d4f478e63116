/* Reads the members of a JSON object by type. The first failure sticks, and a member that nobody
 * asked for is one, so read them all and then call fields_check. A null counts as absent. */
#pragma once

#include "base/json.h"

struct fields {
    struct arena *arena;
    yyjson_val *object; /* NULL is an empty one */
    bool is_query;      /* every value is text, also numbers and switches */
    /* The rest starts zeroed. */
    const char **asked;
    size_t asked_count;
    const char *failure;
};

/* Text holds no NUL. NULL if it is absent. */
const char *fields_text(struct fields *fields, const char *name);
/* The same, but its absence is a failure; never NULL. */
const char *fields_required_text(struct fields *fields, const char *name);
/* The index of the value in "one|other|third"; 0 if it is absent. */
unsigned fields_choice(struct fields *fields, const char *name, const char *choices);
/* From 0 to max, which is at most INT64_MAX. */
uint64_t fields_number(struct fields *fields, const char *name, uint64_t fallback, uint64_t max);
/* False if it is absent. */
bool fields_switch(struct fields *fields, const char *name);
/* An array of text, ending with NULL; empty if it is absent. */
const char *const *fields_texts(struct fields *fields, const char *name);
/* An object whose values are all text; NULL if it is absent. */
yyjson_val *fields_text_map(struct fields *fields, const char *name);
/* Anything; NULL if it is absent. */
yyjson_val *fields_any(struct fields *fields, const char *name);

/* Records a failure of the caller's own finding: fields_reject(f, "port", "must not be 0"). */
PRINTF(3, 4) void fields_reject(struct fields *fields, const char *name, const char *format, ...);

MUST_USE bool fields_check(const struct fields *fields, struct err *err);
