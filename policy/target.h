/* The target of an HTTP request, reduced so that the policy and the upstream
 * server cannot understand it differently. No allocation. */
#pragma once

#include "base/err.h"
#include "base/str.h"

enum {
    TARGET_PATH_MAX = 4096,   /* as the client sent it */
    TARGET_QUERY_MAX = 65536, /* likewise */
};

/* Where target_parse() writes. It is large: keep one per thread, off the stack. */
struct target_space {
    char forward[3 * TARGET_PATH_MAX];
    char path[3 * TARGET_PATH_MAX];
    char decoded[3 * TARGET_PATH_MAX];
    char query[2 * TARGET_QUERY_MAX];
};

/* Borrows from the parsed text and from the space. */
struct target {
    struct str scheme, authority; /* of the absolute form, else empty; not checked */

    struct str sent; /* the path as the client wrote it */

    /* Send `forward`, then `query`. Dot segments, empty segments and ;parameters
     * are gone; the client's escapes are as it wrote them. */
    struct str forward;
    struct str query; /* as sent, with its '?'; empty if there was none */

    /* `forward` in canonical spelling: what rules match and logs show. */
    struct str path;
    /* `path` as read by a server that takes %2F and %5C for '/', and %3B for ';'. Empty
     * if the path has none of them. */
    struct str decoded;
    bool only_slashes_encoded; /* of those, it has just %2F */

    struct str parameters; /* for target_next_parameter() */
    bool query_is_text;    /* its escapes are sound and give UTF-8 without NUL */
};

/* Takes the origin form or the absolute form. On failure answer 400
 * invalid_request_target; err never quotes `text`. */
MUST_USE bool target_parse(struct str text, struct target_space *space, struct target *out,
                           struct err *err);

/* Takes the next decoded pair from *rest, a copy of target.parameters. Pairs that are
 * not text are left out. */
bool target_next_parameter(struct str *rest, struct str *key, struct str *value);

/* Takes one byte or escape from a non-empty *path, writes its canonical spelling
 * and returns that length. A '%' that starts no escape counts as itself. */
size_t target_spell_next(struct str *path, char spelling[3]);
