/* Splits a language into cells: sets of texts that match just the same globs. It runs all their
 * automata together, breadth first, so each cell is found once, by a shortest text. */
#pragma once

#include "policy/glob.h"
#include "policy/prove/budget.h"
#include "policy/prove/language.h"

struct cell_glob {
    const struct glob *glob;
    bool decoded; /* it reads a path's decoded form */
    bool needed;  /* if any glob is, only cells that match one of those are of interest */
};

struct cell {
    struct str text;
    const uint32_t *matched; /* indexes of globs, ascending */
    size_t count;
};

struct cell_search {
    struct budget *budget;
    struct languages *languages;
    enum language_name language;
    const struct cell_glob *globs;
    size_t count;
    /* The cell lasts for the call. True ends the search. It may start other searches. */
    bool (*visit)(void *context, const struct cell *cell);
    void *context;
};

/* True if a visit ended it. */
bool cells_search(const struct cell_search *search);
