#include "policy/prove/logic.h"

enum { PROPAGATION_ROUNDS = 4 };

static formula add_node(struct logic *l, const struct node *node)
{
    struct node *copy = ARENA_NEW(&l->arena, struct node);
    *copy = *node;
    *ARENA_PUSH(&l->arena, l->nodes, l->count) = copy;
    return (formula)(l->count - 1) * 2;
}

void logic_open(struct logic *l, const struct prove_limits *limits)
{
    *l = (struct logic){.budget.limits = *limits};
    add_node(l, &(struct node){.kind = NODE_ALL});
}

void logic_close(struct logic *l)
{
    map_free(&l->known);
    buf_free(&l->key);
    free(l->stack);
    arena_free(&l->arena);
}

/* What a key starts with. It has no padding, and keeps what follows aligned. */
struct heading {
    uint32_t kind, variable, detail;
};

/* A node that is made once for each kind, variable, detail and body. Its `text` and `parts` are a
 * copy of the body. */
static formula intern(struct logic *l, struct node node, uint32_t detail, struct str body)
{
    struct entry {
        formula formula;
        char key[];
    };
    struct heading heading = {node.kind, node.variable, detail};
    l->key.len = 0;
    buf_add(&l->key, (struct str){(const char *)&heading, sizeof heading});
    buf_add(&l->key, body);
    if (!budget_spend(&l->budget, 8 + body.len / 4))
        return NEVER;
    struct entry *entry = map_get(&l->known, buf_str(&l->key));
    if (entry)
        return entry->formula;
    budget_hold(&l->budget, sizeof node + 4 * sizeof(struct map_entry) + l->key.len);
    entry = arena_alloc(&l->arena, 1, sizeof *entry + l->key.len + 1);
    memcpy(entry->key, l->key.ptr, l->key.len);
    node.text = (struct str){entry->key + sizeof heading, body.len};
    node.parts = (const void *)node.text.ptr;
    entry->formula = add_node(l, &node);
    map_put(&l->known, (struct str){entry->key, l->key.len}, entry);
    return entry->formula;
}

formula logic_range(struct logic *l, uint32_t variable, uint64_t low, uint64_t high)
{
    const uint64_t ends[] = {low, high};
    struct node node = {.kind = NODE_RANGE, .variable = variable, .low = low, .high = high};
    return intern(l, node, 0, (struct str){(const char *)ends, sizeof ends});
}

formula logic_glob(struct logic *l, uint32_t variable, bool decoded, enum glob_dialect dialect,
                   struct str source, const struct glob *glob)
{
    if (glob == &glob_anything)
        return ALWAYS;
    if (!glob->step_count) {
        dialect = GLOB_LITERAL;
        source = glob->prefix;
    }
    struct node node = {.kind = NODE_GLOB, .variable = variable, .glob = glob, .decoded = decoded};
    return intern(l, node, 2 * dialect + decoded, source);
}

formula logic_literal(struct logic *l, uint32_t variable, struct str text)
{
    formula f =
        intern(l, (struct node){.kind = NODE_GLOB, .variable = variable}, 2 * GLOB_LITERAL, text);
    struct node *node = node_of(l, f);
    if (f != NEVER && !node->glob) {
        struct glob *glob = ARENA_NEW(&l->arena, struct glob);
        glob->prefix = node->text;
        node->glob = glob;
    }
    return f;
}

formula logic_some(struct logic *l, uint32_t variable, formula inner)
{
    struct node node = {.kind = NODE_SOME, .variable = variable, .inner = inner};
    return inner == NEVER ? NEVER : intern(l, node, inner, STR(""));
}

formula logic_member(struct logic *l, uint32_t variable, struct str text)
{
    return intern(l, (struct node){.kind = NODE_MEMBER, .variable = variable}, 0, text);
}

void logic_push(struct logic *l, formula part)
{
    if (l->height == l->room) {
        l->room = size_max(64, 2 * l->room);
        l->stack = mem_resize(l->stack, l->room, sizeof *l->stack);
    }
    l->stack[l->height++] = part;
}

static int compare_formulas(const void *a, const void *b)
{
    formula x = *(const formula *)a, y = *(const formula *)b;
    return (x > y) - (x < y);
}

static void sort(struct logic *l, formula *parts, size_t count)
{
    size_t sorted = 1;
    while (sorted < count && parts[sorted - 1] <= parts[sorted])
        sorted++;
    if (sorted < count && budget_spend(&l->budget, 16 * count))
        qsort(parts, count, sizeof *parts, compare_formulas);
}

formula logic_all(struct logic *l, size_t from)
{
    size_t flat = l->height;
    for (size_t i = from; i < flat && !l->budget.spent; i++) {
        formula part = l->stack[i];
        const struct node *node = node_of(l, part);
        if (part == NEVER) {
            l->height = from;
            return NEVER;
        }
        bool nested = part % 2 == 0 && node->kind == NODE_ALL;
        size_t count = nested ? node->count : 1;
        for (size_t j = 0; j < count; j++)
            logic_push(l, nested ? node->parts[j] : part);
        budget_spend(&l->budget, count);
    }
    size_t total = l->height - flat, count = 0;
    l->height = from;
    if (!total)
        return ALWAYS;
    formula *parts = l->stack + flat;
    sort(l, parts, total);
    for (size_t i = 0; i < total; i++) {
        if (count && parts[count - 1] == negate(parts[i]))
            return NEVER;
        if (!count || parts[count - 1] != parts[i])
            parts[count++] = parts[i];
    }
    if (count == 1)
        return parts[0];
    return intern(l, (struct node){.kind = NODE_ALL, .count = count}, 0,
                  (struct str){(const char *)parts, count * sizeof *parts});
}

formula logic_any(struct logic *l, size_t from)
{
    for (size_t i = from; i < l->height; i++)
        l->stack[i] = negate(l->stack[i]);
    return negate(logic_all(l, from));
}

formula logic_join(struct logic *l, formula (*how)(struct logic *, size_t), const formula *parts,
                   size_t count)
{
    size_t from = l->height;
    for (size_t i = 0; i < count; i++)
        logic_push(l, parts[i]);
    return how(l, from);
}

void logic_begin_pass(struct logic *l)
{
    l->pass++;
    logic_bind(l, ALWAYS, ALWAYS);
}

void logic_bind(struct logic *l, formula f, formula value)
{
    struct node *node = node_of(l, f);
    node->pass = l->pass;
    node->notes[0] = value ^ (f % 2);
}

/* Whether or not f itself is bound. */
static formula rewrite_parts(struct logic *l, formula f, uint32_t variable)
{
    const struct node *node = node_of(l, f);
    if (node->kind != NODE_ALL)
        return node->variable == variable ? NEVER ^ (f % 2) : f;
    size_t from = l->height;
    bool changed = false;
    for (size_t i = 0; i < node->count; i++) {
        formula part = logic_rewrite(l, node->parts[i], variable);
        if (!budget_spend(&l->budget, 1) || part == NEVER) {
            l->height = from;
            return NEVER ^ (f % 2);
        }
        changed |= part != node->parts[i];
        if (part != ALWAYS)
            logic_push(l, part);
    }
    if (changed)
        return logic_all(l, from) ^ (f % 2);
    l->height = from;
    return f;
}

formula logic_rewrite(struct logic *l, formula f, uint32_t variable)
{
    const struct node *node = node_of(l, f);
    if (node->pass != l->pass)
        logic_bind(l, f, rewrite_parts(l, f, variable));
    return node->notes[0] ^ (f % 2);
}

formula logic_propagate(struct logic *l, formula f)
{
    for (int round = 0; round < PROPAGATION_ROUNDS; round++) {
        const struct node *node = node_of(l, f);
        if (f % 2 || node->kind != NODE_ALL)
            break;
        logic_begin_pass(l);
        for (size_t i = 0; i < node->count; i++)
            logic_bind(l, node->parts[i], ALWAYS);
        size_t from = l->height;
        for (size_t i = 0; i < node->count; i++)
            logic_push(l, rewrite_parts(l, node->parts[i], NO_VARIABLE));
        formula simpler = logic_all(l, from);
        if (simpler == f)
            break;
        f = simpler;
    }
    return f;
}
