/* A table of predictions for `policy test`: reading it, checking it, and rows that it lacks. */
#pragma once

#include "policy/explain.h"

struct prediction {
    struct position at;
    struct str name;
    struct question question;
    enum verdict expect;
    enum layer layer; /* LAYER_NONE and an empty rule predict nothing */
    struct str rule;
};

struct predictions {
    const struct prediction *items;
    size_t count;
};

/* The result lives in the arena. An empty file has no rows. Errors start with "FILE:LINE:COLUMN: ".
 */
MUST_USE bool predictions_parse(struct arena *arena, const char *file, struct str text,
                                struct predictions *out, struct err *err);
/* Adds a row to an array, as predictions_parse reads it. */
void prediction_write(const struct prediction *row, struct json array);

/* What came of a row, offline or live. */
struct result {
    enum verdict verdict;
    enum layer layer;
    const char *rule; /* NULL if none decided */
    const char *reason;
};

/* How the result differs from the row; NULL if it does not. */
const char *prediction_fault(struct arena *arena, const struct prediction *row,
                             const struct result *result);

/* Would a plain list of the policy's hosts get this row wrong? */
bool prediction_defeats_host_list(const struct policy *policy, const struct prediction *row,
                                  const struct host *host);

/* Whoever can say what the policy does. */
struct oracle {
    bool (*ask)(void *context, const struct question *question, struct answer *out);
    void *context;
};

/* For each rule, a request that it allows, and ones that differ from it by one thing and are not
 * allowed. Each has the oracle's answer as its prediction. Rows of `known` are left out. */
struct predictions predictions_suggest(struct arena *arena, const struct policy *policy,
                                       struct predictions known, const struct oracle *oracle);
