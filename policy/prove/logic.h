/* Boolean formulas about variables. Equal formulas are one node, so that what two policies share
 * cancels as they are put together. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "policy/glob.h"
#include "policy/prove/budget.h"

/* Twice a node's index, plus one if negated. */
typedef uint32_t formula;
enum { ALWAYS, NEVER };

enum node_kind {
    NODE_ALL,    /* the conjunction of `parts`; with none, ALWAYS */
    NODE_RANGE,  /* a number is from `low` to `high` */
    NODE_GLOB,   /* a text, or a member of a set, matches `glob` */
    NODE_SOME,   /* a set has a member for which `inner` holds */
    NODE_MEMBER, /* a set has `text` as a member */
};

struct node {
    enum node_kind kind;
    uint32_t variable;
    const formula *parts; /* ascending */
    size_t count;
    uint64_t low, high;
    const struct glob *glob;
    bool decoded; /* as in struct cell_glob */
    formula inner;
    struct str text;

    bool refuted[2]; /* it, or its negation, is known never to hold */
    /* A note that lasts for one pass. */
    uint32_t pass;
    uint32_t notes[2];
};

struct logic {
    struct budget budget;
    struct arena arena;
    struct node **nodes;
    size_t count;
    struct map known;
    struct buf key;
    formula *stack;
    size_t height, room;
    uint32_t pass;
};

void logic_open(struct logic *l, const struct prove_limits *limits);
void logic_close(struct logic *l);

static inline struct node *node_of(const struct logic *l, formula f)
{
    return l->nodes[f / 2];
}

static inline formula negate(formula f)
{
    return f ^ 1;
}

static inline formula truth(bool value)
{
    return value ? ALWAYS : NEVER;
}

/* ---- Atoms ---- */

formula logic_range(struct logic *l, uint32_t variable, uint64_t low, uint64_t high);
/* Borrows the glob, which `dialect` and `source` identify. */
formula logic_glob(struct logic *l, uint32_t variable, bool decoded, enum glob_dialect dialect,
                   struct str source, const struct glob *glob);
formula logic_literal(struct logic *l, uint32_t variable, struct str text);
formula logic_some(struct logic *l, uint32_t variable, formula inner);
formula logic_member(struct logic *l, uint32_t variable, struct str text);

/* ---- Connectives ----
 * Note l->height, push the parts, then take them off again as one formula. */

void logic_push(struct logic *l, formula part);
formula logic_all(struct logic *l, size_t from);
formula logic_any(struct logic *l, size_t from);

formula logic_join(struct logic *l, formula (*how)(struct logic *, size_t), const formula *parts,
                   size_t count);
#define JOIN(l, how, ...) \
    logic_join(l, how, (const formula[]){__VA_ARGS__}, ARRAY_LEN(((const formula[]){__VA_ARGS__})))
#define ALL(l, ...) JOIN(l, logic_all, __VA_ARGS__)
#define ANY(l, ...) JOIN(l, logic_any, __VA_ARGS__)

/* ---- Substitution ----
 * Begin a pass, bind nodes, then rewrite any number of formulas. */

enum { NO_VARIABLE = INT32_MAX };

void logic_begin_pass(struct logic *l);
void logic_bind(struct logic *l, formula f, formula value);
/* Atoms of `variable` that are not bound become NEVER. */
formula logic_rewrite(struct logic *l, formula f, uint32_t variable);
/* An equivalent formula, in whose parts those that must hold anyway are taken to hold. */
formula logic_propagate(struct logic *l, formula f);
