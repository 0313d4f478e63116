#include "policy/prove/solve.h"

enum {
    DEPTH_MAX = 4096,
    FEW_ATOMS = 4,
    CASES_MAX = 8, /* in breadth and in depth */
    UNBOUNDED = INT32_MAX,
};

void solver_open(struct solver *s, const struct prove_limits *limits)
{
    *s = (struct solver){.languages.arena = &s->logic.arena};
    logic_open(&s->logic, limits);
}

void solver_close(struct solver *s)
{
    logic_close(&s->logic);
}

uint32_t solver_add_variable(struct solver *s, struct variable variable)
{
    *ARENA_PUSH(&s->logic.arena, s->variables, s->count) = variable;
    return (uint32_t)s->count - 1;
}

struct atoms {
    formula *items;
    size_t count;
};

/* The cases of one formula over one variable. */
struct split {
    struct solver *solver;
    struct logic *logic;
    struct arena arena;
    formula whole;
    uint32_t variable;
    struct atoms atoms;

    /* For a set: the globs within its atoms, and for each atom the members that satisfy it. */
    struct atoms globs, *satisfiers;
    struct map kinds_of_member;
};

static bool solve(struct solver *s, formula f);

static void add_atom(struct arena *arena, struct atoms *atoms, formula atom)
{
    *ARENA_PUSH(arena, atoms->items, atoms->count) = atom;
}

/* Pushes those that this pass has not met. */
static void push_atoms(struct logic *l, formula f)
{
    struct node *node = node_of(l, f);
    if (node->pass == l->pass || !budget_spend(&l->budget, 1 + node->count))
        return;
    node->pass = l->pass;
    if (node->kind != NODE_ALL)
        logic_push(l, f - f % 2);
    for (size_t i = 0; i < node->count; i++)
        push_atoms(l, node->parts[i]);
}

static void choose_variable(struct split *split)
{
    struct logic *l = split->logic;
    size_t from = l->height, early_atoms = 0;
    logic_begin_pass(l);
    push_atoms(l, split->whole);
    uint32_t lowest = NO_VARIABLE, early = NO_VARIABLE;
    for (size_t i = from; i < l->height; i++) {
        uint32_t variable = node_of(l, l->stack[i])->variable;
        lowest = variable < lowest ? variable : lowest;
        if (split->solver->variables[variable].early) {
            early = variable;
            early_atoms++;
        }
    }
    split->variable = early_atoms && early_atoms <= FEW_ATOMS ? early : lowest;
    for (size_t i = from; i < l->height; i++)
        if (node_of(l, l->stack[i])->variable == split->variable)
            add_atom(&split->arena, &split->atoms, l->stack[i]);
    l->height = from;
}

/* Call it in a pass that has bound the atoms that hold. */
static bool solve_case(struct split *split)
{
    return solve(split->solver, logic_rewrite(split->logic, split->whole, split->variable));
}

static struct value *value_of(const struct split *split)
{
    return &split->solver->variables[split->variable].value;
}

/* ---- Numbers ---- */

static bool try_number(struct split *split, uint64_t number)
{
    struct logic *l = split->logic;
    logic_begin_pass(l);
    FOR_EACH(atom, split->atoms)
        if (node_of(l, *atom)->low <= number && number <= node_of(l, *atom)->high)
            logic_bind(l, *atom, ALWAYS);
    if (!budget_spend(&l->budget, split->atoms.count) || !solve_case(split))
        return false;
    value_of(split)->number = number;
    return true;
}

/* In ascending order, each number at which an atom changes. */
static bool split_number(struct split *split)
{
    for (uint64_t number = 0, next; !split->logic->budget.spent; number = next) {
        if (try_number(split, number))
            return true;
        next = UINT64_MAX;
        FOR_EACH(atom, split->atoms) {
            const struct node *range = node_of(split->logic, *atom);
            uint64_t edge = range->low > number ? range->low : range->high + 1;
            next = edge > number && edge < next ? edge : next;
        }
        if (next == UINT64_MAX)
            break;
    }
    return false;
}

/* ---- Texts ----
 * If a formula cannot hold unless one of some globs matches, only their texts need a search. */

/* How much there is to search for f's cheapest such globs; UNBOUNDED if it has none. */
static uint32_t cost_of_need(struct logic *l, formula f, uint32_t variable)
{
    enum { PREFIX_WORTH = 64, NO_PREFIX = 100 * 1000 };
    struct node *node = node_of(l, f);
    if (node->pass == l->pass)
        return node->notes[f % 2];
    uint64_t all = UNBOUNDED, negation = node->kind == NODE_ALL ? 0 : UNBOUNDED;
    if (node->kind == NODE_GLOB && node->variable == variable)
        all = node->glob->prefix.len > 1 ? 1 + PREFIX_WORTH / node->glob->prefix.len : NO_PREFIX;
    for (size_t i = 0; i < node->count; i++) {
        all = size_min(all, cost_of_need(l, node->parts[i], variable));
        negation += cost_of_need(l, negate(node->parts[i]), variable);
    }
    node->pass = l->pass;
    node->notes[0] = (uint32_t)all;
    node->notes[1] = (uint32_t)size_min(negation, UNBOUNDED);
    return node->notes[f % 2];
}

/* Sets the cost of f, and of the parts that it comes from, to 0. */
static void mark_need(struct logic *l, formula f)
{
    struct node *node = node_of(l, f);
    if (!node->notes[f % 2])
        return;
    node->notes[f % 2] = 0;
    formula cheapest = NEVER;
    uint32_t least = UNBOUNDED;
    for (size_t i = 0; i < node->count; i++) {
        formula part = node->parts[i];
        if (f % 2) {
            mark_need(l, negate(part));
        } else if (node_of(l, part)->notes[part % 2] < least) {
            least = node_of(l, part)->notes[part % 2];
            cheapest = part;
        }
    }
    if (cheapest != NEVER)
        mark_need(l, cheapest);
}

static bool search_cells(struct split *split, const struct atoms *atoms, formula must_hold,
                         bool (*visit)(void *, const struct cell *))
{
    struct logic *l = split->logic;
    logic_begin_pass(l);
    node_of(l, ALWAYS)->notes[0] = UNBOUNDED;
    bool bounded = cost_of_need(l, must_hold, split->variable) < UNBOUNDED;
    if (bounded)
        mark_need(l, must_hold);
    struct cell_glob *globs = arena_alloc(&split->arena, atoms->count, sizeof *globs);
    for (size_t i = 0; i < atoms->count; i++) {
        const struct node *node = node_of(l, atoms->items[i]);
        bool needed = bounded && node->pass == l->pass && !node->notes[0];
        globs[i] = (struct cell_glob){node->glob, node->decoded, needed};
    }
    struct solver *s = split->solver;
    return cells_search(&(struct cell_search){&l->budget, &s->languages,
                                              s->variables[split->variable].language, globs,
                                              atoms->count, visit, split});
}

static void bind_cell(struct logic *l, const struct atoms *atoms, const struct cell *cell)
{
    logic_begin_pass(l);
    for (size_t i = 0; i < cell->count; i++)
        logic_bind(l, atoms->items[cell->matched[i]], ALWAYS);
}

static bool solve_text(struct split *split, struct str text)
{
    if (!solve_case(split))
        return false;
    value_of(split)->text = arena_str(&split->logic->arena, text);
    return true;
}

static bool try_cell(void *context, const struct cell *cell)
{
    struct split *split = context;
    bind_cell(split->logic, &split->atoms, cell);
    return solve_text(split, cell->text);
}

static bool split_text(struct split *split)
{
    struct logic *l = split->logic;
    struct str examples = str_from(split->solver->variables[split->variable].examples);
    for (struct str example; str_next(&examples, '|', &example);) {
        logic_begin_pass(l);
        FOR_EACH(atom, split->atoms)
            logic_bind(l, *atom, truth(glob_match(node_of(l, *atom)->glob, example)));
        if (solve_text(split, example))
            return true;
    }
    return search_cells(split, &split->atoms, split->whole, try_cell);
}

/* ---- Sets ----
 * Members that satisfy the same atoms are of one kind. A set is as good as one with a member of
 * each of its kinds, so the atoms become questions about those members alone. */

static bool add_kind_of_member(void *context, const struct cell *cell)
{
    struct split *split = context;
    struct logic *l = split->logic;
    bind_cell(l, &split->globs, cell);
    AUTO_BUF struct buf satisfied = {0};
    for (size_t i = 0; i < split->atoms.count; i++) {
        formula inner = node_of(l, split->atoms.items[i])->inner;
        if (logic_rewrite(l, inner, split->variable) == ALWAYS)
            buf_add(&satisfied, (struct str){(const char *)&i, sizeof i});
    }
    if (!budget_spend(&l->budget, split->atoms.count + satisfied.len) || !satisfied.len ||
        map_get(&split->kinds_of_member, buf_str(&satisfied)))
        return false;
    budget_hold(&l->budget, satisfied.len);
    map_put(&split->kinds_of_member, arena_str(&split->arena, buf_str(&satisfied)), split);
    formula member = logic_member(l, split->variable, cell->text);
    for (size_t at = 0, i; at < satisfied.len; at += sizeof i) {
        memcpy(&i, satisfied.ptr + at, sizeof i);
        add_atom(&split->arena, &split->satisfiers[i], member);
    }
    return false;
}

static bool split_set(struct split *split)
{
    struct logic *l = split->logic;
    size_t from = l->height;
    logic_begin_pass(l);
    FOR_EACH(atom, split->atoms)
        push_atoms(l, node_of(l, *atom)->inner);
    for (size_t i = from; i < l->height; i++)
        add_atom(&split->arena, &split->globs, l->stack[i]);
    l->height = from;
    FOR_EACH(atom, split->atoms)
        logic_push(l, node_of(l, *atom)->inner);
    formula any_inner = logic_any(l, from);

    split->satisfiers = arena_alloc(&split->arena, split->atoms.count, sizeof *split->satisfiers);
    search_cells(split, &split->globs, any_inner, add_kind_of_member);
    logic_begin_pass(l);
    for (size_t i = 0; i < split->atoms.count; i++) {
        const struct atoms *members = &split->satisfiers[i];
        logic_bind(l, split->atoms.items[i],
                   logic_join(l, logic_any, members->items, members->count));
    }
    return solve_case(split);
}

static bool solve_with(struct split *split, formula atom, formula value)
{
    logic_begin_pass(split->logic);
    logic_bind(split->logic, atom, value);
    return solve(split->solver, logic_rewrite(split->logic, split->whole, NO_VARIABLE));
}

/* Leaving out the later members first keeps the set small, and its texts short. */
static bool split_member(struct split *split)
{
    formula last = ALWAYS;
    FOR_EACH(atom, split->atoms)
        last = *atom > last ? *atom : last;
    arena_free(&split->arena); /* the search goes as deep as there are members */
    if (solve_with(split, last, NEVER))
        return true;
    if (!solve_with(split, last, ALWAYS))
        return false;
    struct value *set = value_of(split);
    *ARENA_PUSH(&split->logic->arena, set->members, set->count) = node_of(split->logic, last)->text;
    return true;
}

static bool split_formula(struct solver *s, formula f)
{
    static bool (*const splitters[])(struct split *) = {
        [NODE_RANGE] = split_number,
        [NODE_GLOB] = split_text,
        [NODE_SOME] = split_set,
        [NODE_MEMBER] = split_member,
    };
    struct split split = {.solver = s, .logic = &s->logic, .whole = f};
    choose_variable(&split);
    s->logic.budget.spent |= ++s->depth > DEPTH_MAX;
    bool holds = budget_spend(&s->logic.budget, 64) && split.atoms.count &&
                 splitters[node_of(&s->logic, split.atoms.items[0])->kind](&split);
    s->depth--;
    map_free(&split.kinds_of_member);
    arena_free(&split.arena);
    return holds;
}

static bool solve(struct solver *s, formula f)
{
    struct logic *l = &s->logic;
    if (f == NEVER || node_of(l, f)->refuted[f % 2])
        return false;
    formula simple = logic_propagate(l, f);
    bool *refuted = &node_of(l, simple)->refuted[simple % 2];
    if (l->budget.spent)
        return false;
    if (simple == ALWAYS || (simple != NEVER && !*refuted && split_formula(s, simple)))
        return true;
    *refuted = node_of(l, f)->refuted[f % 2] = true;
    return false;
}

static bool is_short_conjunction(const struct logic *l, formula f)
{
    const struct node *node = node_of(l, f);
    return f % 2 == 0 && node->count && node->count <= CASES_MAX;
}

/* Takes the ways in which the claim can fail one by one. In each, the rules that both sides share
 * become facts that cancel before any text is searched. */
static bool refute(struct solver *s, formula given, formula claim, int depth)
{
    struct logic *l = &s->logic;
    const struct node *node = node_of(l, claim);
    if (depth < CASES_MAX && is_short_conjunction(l, claim)) {
        for (size_t i = 0; i < node->count; i++)
            if (refute(s, given, node->parts[i], depth + 1))
                return true;
        return false;
    }
    /* Of a few alternatives, the one that was built last is the most involved. */
    formula last = node->count ? negate(node->parts[node->count - 1]) : NEVER;
    if (depth < CASES_MAX && claim % 2 && node->count <= CASES_MAX &&
        is_short_conjunction(l, last)) {
        formula others_fail = logic_join(l, logic_all, node->parts, node->count - 1);
        return refute(s, ALL(l, given, others_fail), last, depth + 1);
    }
    return solve(s, ALL(l, given, negate(claim)));
}

bool solver_refute(struct solver *s, formula given, formula claim)
{
    if (ALL(&s->logic, given, negate(claim)) == NEVER || !budget_spend(&s->logic.budget, s->count))
        return false;
    for (size_t i = 0; i < s->count; i++)
        s->variables[i].value = (struct value){0};
    return refute(s, given, claim, 0) && !s->logic.budget.spent;
}
