/* What the readers of bodies share: JSON that every parser reads alike, and their result. */
#pragma once

#include "base/json.h"
#include "net/http.h"
#include "policy/content.h"
#include "policy/target.h"

enum { STRICT_DEPTH_MAX = 256, STRICT_BATCH_MAX = 1024 };

/* What one request or message carries. Each must pass gate_content. */
struct contents {
    struct request_content *items;
    size_t count;
};

struct request_content *contents_add(struct arena *arena, struct contents *contents,
                                     enum content_kind kind);
/* Appends one in words, cut short if need be: "query Name {a b}", "tools/call search". Nothing for
 * CONTENT_OTHER. It is the workload's text. */
void content_describe(const struct request_content *content, struct buf *out);

/* Refuses repeated keys at any depth. */
MUST_USE bool strict_json(struct arena *arena, struct str text, yyjson_val **out, struct err *err);

/* For an object whose members `names` ("one|other") decide what is run. Refuses a key that a
 * lenient server could take for one of those, and anything but an object. */
MUST_USE bool strict_object(yyjson_val *object, const char *names, struct err *err);
/* Which of `names` a lenient server could take the key for; empty if none. */
struct str strict_lookalike(struct str key, const char *names);

/* The value of a header that may come only once; empty if it is absent. */
MUST_USE bool strict_header(const struct http_head *head, const char *name, struct str *value,
                            struct err *err);

/* Reads the body of a POST, which must be declared as plain JSON in UTF-8, and whose URL must not
 * have any of `names` as a parameter. */
MUST_USE bool strict_posted_json(struct arena *arena, const struct http_head *head,
                                 const struct target *target, const char *names, struct str body,
                                 yyjson_val **out, struct err *err);
/* Refuses a query string that servers split or decode differently. */
MUST_USE bool strict_query(const struct target *target, struct err *err);
/* An array must have from 1 to `max` members. */
MUST_USE bool strict_batch(yyjson_val *value, size_t max, struct err *err);
