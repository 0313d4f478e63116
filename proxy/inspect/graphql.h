/* Finds what a GraphQL request would run. No I/O; time and memory are linear in the text. Whatever
 * two servers could read differently is refused. Results live in the arena and borrow nothing. */
#pragma once

#include "proxy/inspect/strict.h"

enum { GRAPHQL_DEPTH_MAX = 128 };

/* Reads an executable document, and gives the operation that `name` selects; with no name, the only
 * one. Its fields come once each, and include those that a directive or a fragment's type may
 * leave out. */
MUST_USE bool graphql_read(struct arena *arena, struct str document, struct str name,
                           struct graphql_operation *out, struct err *err);

/* Adds what one request object (`query`, `operationName`, ids) asks for: its operation, and each
 * persisted query that a server might run in its place. The object comes from strict_json. */
MUST_USE bool graphql_read_object(struct arena *arena, yyjson_val *object, struct contents *out,
                                  struct err *err);

/* The same for a GET, or a POST of one object or a batch. */
MUST_USE bool graphql_read_http(struct arena *arena, const struct http_head *head,
                                const struct target *target, struct str body, struct contents *out,
                                struct err *err);
