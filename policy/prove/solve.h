/* Finds values that make a formula hold. It takes one variable at a time, and tries one value from
 * each cell that the formula's atoms can tell apart. */
#pragma once

#include "policy/prove/cells.h"
#include "policy/prove/logic.h"

/* A number, a text or a set of texts, as its atoms say. */
struct variable {
    enum language_name language;
    const char *examples; /* texts to try first, as "one|other"; may be NULL */
    bool early;           /* take it first if it has few atoms; the rule is the lowest first */

    /* After a success, in the logic's arena. Where any value will do, it is left zeroed. */
    struct value {
        uint64_t number;
        struct str text;
        struct str *members; /* as few as will do */
        size_t count;
    } value;
};

struct solver {
    struct logic logic;
    struct languages languages;
    struct variable *variables;
    size_t count;
    size_t depth;
};

/* A solver must not move. */
void solver_open(struct solver *s, const struct prove_limits *limits);
void solver_close(struct solver *s);
/* Variables are numbered from 0. */
uint32_t solver_add_variable(struct solver *s, struct variable variable);

/* Can `given` hold while `claim` does not? If so, the variables have values that show it. False if
 * the budget is spent. */
bool solver_refute(struct solver *s, formula given, formula claim);
