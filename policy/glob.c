/* From a pattern to its steps. */
#include "policy/glob.h"

#include "policy/target.h"

enum { NESTING_MAX = 16 };

#define ALL UINT64_MAX
static const struct glob_set any_byte = {{ALL, ALL, ALL, ALL}};
static const struct glob_set not_slash = {{~(1ULL << '/'), ALL, ALL, ALL}};
static const struct glob_set not_dot = {{~(1ULL << '.'), ALL, ALL, ALL}};

const struct glob glob_anything = {
    .steps = &(const struct glob_step){.op = GLOB_MANY, .set = &any_byte},
    .step_count = 1,
};

struct compiler {
    struct arena *arena;
    struct err *err;
    struct str rest;
    char separator;
    const struct glob_set *wild; /* what '*' and '?' consume */
    bool respell;
    struct glob_step *steps;
    uint16_t count;
};

/* What came just before, which decides the meaning of "**". */
enum place { AT_START, AFTER_SEPARATOR, INSIDE_PART };

static uint16_t emit(struct compiler *c, struct glob_step step)
{
    c->steps[c->count] = step;
    return c->count++;
}

/* Takes one literal from *text. */
static void emit_literal(struct compiler *c, struct str *text)
{
    char spelling[3] = {text->ptr[0]};
    size_t length = 1;
    if (c->respell)
        length = target_spell_next(text, spelling);
    else
        *text = str_skip(*text, 1);
    for (size_t i = 0; i < length; i++)
        emit(c, (struct glob_step){.op = GLOB_BYTE, .byte = (uint8_t)spelling[i]});
}

static void emit_literals(struct compiler *c, struct str text)
{
    while (text.len)
        emit_literal(c, &text);
}

static bool next_is(const struct compiler *c, char byte)
{
    return c->rest.len && c->rest.ptr[0] == byte;
}

static bool ends_sequence(const struct compiler *c, unsigned depth)
{
    return !c->rest.len || (depth && (next_is(c, ',') || next_is(c, '}')));
}

static enum place compile_stars(struct compiler *c, enum place place, unsigned depth)
{
    size_t stars = 0;
    while (str_consume(&c->rest, STR("*")))
        stars++;
    bool before_separator = next_is(c, c->separator);
    bool deep = stars > 1 && place != INSIDE_PART && (before_separator || ends_sequence(c, depth));
    struct glob_step many = {.op = GLOB_MANY, .set = deep ? &any_byte : c->wild};
    if (!deep || !before_separator || place != AFTER_SEPARATOR) {
        emit(c, many);
        return INSIDE_PART;
    }
    /* Between two separators it may stand for no part at all. */
    uint16_t fork = emit(c, (struct glob_step){.op = GLOB_FORK});
    emit(c, many);
    emit_literal(c, &c->rest);
    c->steps[fork].to = c->count;
    return AFTER_SEPARATOR;
}

static bool compile_class(struct compiler *c)
{
    bool negated = str_consume(&c->rest, STR("!")) || str_consume(&c->rest, STR("^"));
    /* A ']' that comes first is a member. */
    size_t length = 1 + str_find(str_skip(c->rest, 1), ']');
    if (length >= c->rest.len)
        return fail(c->err, "a '[' is never closed");
    const uint8_t *members = (const uint8_t *)c->rest.ptr;
    struct glob_set *set = ARENA_NEW(c->arena, struct glob_set);
    for (size_t i = 0; i < length; i++) {
        unsigned first = members[i];
        if (i + 2 < length && members[i + 1] == '-')
            i += 2;
        if (members[i] < first)
            return fail(c->err, "a range in '[...]' runs backwards");
        for (unsigned byte = first; byte <= members[i]; byte++)
            set->bits[byte / 64] |= 1ULL << byte % 64;
    }
    for (size_t i = 0; negated && i < ARRAY_LEN(set->bits); i++)
        set->bits[i] = ~set->bits[i] & c->wild->bits[i];
    c->rest = str_skip(c->rest, length + 1);
    emit(c, (struct glob_step){.op = GLOB_ONE, .set = set});
    return true;
}

static bool compile_sequence(struct compiler *c, enum place place, unsigned depth);

static bool compile_choice(struct compiler *c, enum place place, unsigned depth)
{
    if (depth > NESTING_MAX)
        return fail(c->err, "'{' is nested more than %d deep", NESTING_MAX);
    uint16_t jumps = 0; /* those that await the end, linked through `to` */
    for (;;) {
        uint16_t fork =
            emit(c, (struct glob_step){.op = GLOB_FORK, .to = (uint16_t)(c->count + 1)});
        if (!compile_sequence(c, place, depth))
            return false;
        if (!str_consume(&c->rest, STR(",")))
            break;
        jumps = emit(c, (struct glob_step){.op = GLOB_JUMP, .to = jumps});
        c->steps[fork].to = c->count;
    }
    while (jumps) {
        struct glob_step *jump = &c->steps[jumps];
        jumps = jump->to;
        jump->to = c->count;
    }
    return str_consume(&c->rest, STR("}")) || fail(c->err, "a '{' is never closed");
}

static bool compile_atom(struct compiler *c, enum place place, unsigned depth)
{
    if (str_consume(&c->rest, STR("[")))
        return compile_class(c);
    if (str_consume(&c->rest, STR("{")))
        return compile_choice(c, place, depth + 1);
    if (str_consume(&c->rest, STR("?"))) {
        emit(c, (struct glob_step){.op = GLOB_ONE, .set = c->wild});
        return true;
    }
    if (next_is(c, '}'))
        return fail(c->err, "a '}' closes nothing");
    if (str_consume(&c->rest, STR("\\")) && !c->rest.len)
        return fail(c->err, "a '\\' escapes nothing");
    emit_literal(c, &c->rest);
    return true;
}

static bool compile_sequence(struct compiler *c, enum place place, unsigned depth)
{
    while (!ends_sequence(c, depth)) {
        if (next_is(c, '*')) {
            place = compile_stars(c, place, depth);
            continue;
        }
        bool separator = next_is(c, c->separator);
        if (!compile_atom(c, place, depth))
            return false;
        place = separator ? AFTER_SEPARATOR : INSIDE_PART;
    }
    return true;
}

/* A literal path, and all below it. */
static void compile_subtree(struct compiler *c, struct str root)
{
    emit_literals(c, root);
    emit(c, (struct glob_step){.op = GLOB_FORK, .to = (uint16_t)(c->count + 3)});
    emit_literals(c, STR("/"));
    emit(c, glob_anything.steps[0]);
}

static struct str literal_text(const struct compiler *c, size_t first, size_t end)
{
    if (first == end)
        return STR("");
    char *text = arena_alloc(c->arena, end - first, 1);
    for (size_t i = first; i < end; i++)
        text[i - first] = (char)c->steps[i].byte;
    return (struct str){text, end - first};
}

/* Keeps as steps only what lies between the literal ends. */
static bool finish(const struct compiler *c, struct glob *out)
{
    size_t first = 0;
    while (first < c->count && c->steps[first].op == GLOB_BYTE)
        first++;
    size_t end = first;
    for (size_t i = first; i < c->count; i++)
        if (c->steps[i].op != GLOB_BYTE)
            end = size_max(end, size_max(i + 1, c->steps[i].to));
    if (end - first > GLOB_STEPS_MAX)
        return fail(c->err, "its wildcards span more than %d bytes", GLOB_STEPS_MAX);
    struct glob_step *steps = arena_alloc(c->arena, end - first, sizeof *steps);
    for (size_t i = first; i < end; i++) {
        steps[i - first] = c->steps[i];
        if (c->steps[i].to)
            steps[i - first].to -= (uint16_t)first;
    }
    *out = (struct glob){literal_text(c, 0, first), literal_text(c, end, c->count), steps,
                         end - first};
    return true;
}

bool glob_compile(struct arena *arena, struct str pattern, enum glob_dialect dialect,
                  struct glob *out, struct err *err)
{
    if (pattern.len > GLOB_LENGTH_MAX)
        return fail(err, "it is longer than %d bytes", GLOB_LENGTH_MAX);
    bool needs_star = dialect == GLOB_HOST || dialect == GLOB_BINARY;
    if (dialect == GLOB_LITERAL || (needs_star && !str_has(pattern, '*'))) {
        *out = (struct glob){.prefix = arena_str(arena, pattern)};
        return true;
    }
    bool dotted = dialect == GLOB_DOTTED || dialect == GLOB_HOST;
    AUTO_FREE struct glob_step *steps = mem_alloc(3 * pattern.len + 1, sizeof *steps);
    struct compiler c = {
        .arena = arena,
        .err = err,
        .rest = pattern,
        .separator = dotted ? '.' : '/',
        .wild = dotted ? &not_dot : &not_slash,
        .respell = dialect == GLOB_PATH || dialect == GLOB_SELECTOR,
        .steps = steps,
    };
    if (dialect == GLOB_SELECTOR)
        c.wild = &any_byte;
    if (dialect == GLOB_SELECTOR && str_ends(pattern, STR("/**")))
        compile_subtree(&c, str_head(pattern, pattern.len - 3));
    else if (!compile_sequence(&c, AT_START, 0))
        return false;
    return finish(&c, out);
}
