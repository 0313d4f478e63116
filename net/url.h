/* An absolute http or https URL, taken apart. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

/* Borrows from the parsed text. */
struct url {
    bool encrypted;
    struct str authority; /* as written */
    struct str host;      /* without brackets */
    uint16_t port;
    struct str path, query; /* either may be empty; the query has its '?' */
};

/* Refuses a user name, spaces and bytes that are not ASCII, and drops a fragment. err never quotes
 * `text`. */
MUST_USE bool url_parse(struct str text, struct url *out, struct err *err);

/* The URL that a Location field means, in an answer from `base`. It is not checked. */
const char *url_join(struct arena *arena, const struct url *base, struct str location);
