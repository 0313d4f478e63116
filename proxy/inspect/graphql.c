/* The grammar of executable documents. Only what stands at a definition's root is remembered. */
#include "proxy/inspect/graphql.h"

#include "base/map.h"
#include "base/text.h"
#include "proxy/inspect/graphql_lexer.h"

struct selection {
    struct str name;
    bool is_spread;
};

struct definition {
    enum policy_operation type; /* OPERATION_NONE for a fragment */
    struct str name;
    struct selection *roots;
    size_t root_count;
    bool reached;
    struct definition *next; /* to be visited */
};

/* The first error sticks, and then no token matches, so every loop ends. */
struct parser {
    struct graphql_lexer lexer;
    unsigned depth;
    struct arena arena;
    struct map operations, fragments, fields;
};

static void parser_free(struct parser *p)
{
    map_free(&p->operations);
    map_free(&p->fragments);
    map_free(&p->fields);
    arena_free(&p->arena);
}

static bool failed(const struct parser *p)
{
    return p->lexer.kind == TOKEN_INVALID;
}

static void object_to(struct parser *p, const char *problem)
{
    if (!failed(p))
        p->lexer.problem = problem;
    p->lexer.kind = TOKEN_INVALID;
}

static bool skip(struct parser *p, char kind)
{
    if (p->lexer.kind != kind)
        return false;
    graphql_next_token(&p->lexer);
    return true;
}

static bool skip_word(struct parser *p, const char *word)
{
    return str_eq(p->lexer.token, str_from(word)) && skip(p, TOKEN_NAME);
}

static struct str expect(struct parser *p, char kind)
{
    struct str token = p->lexer.token;
    if (!skip(p, kind))
        object_to(p, "it does not follow the grammar");
    return token;
}

/* Skips an opening bracket. Until `more` has skipped its partner, the parser is one level down. */
static bool enter(struct parser *p, char bracket)
{
    if (!skip(p, bracket))
        return false;
    if (++p->depth > GRAPHQL_DEPTH_MAX)
        object_to(p, "it is nested too deeply");
    return true;
}

static bool more(struct parser *p, char bracket)
{
    if (!failed(p) && !skip(p, bracket))
        return true;
    p->depth--;
    return false;
}

static void read_value(struct parser *p, bool constant);

static void read_named_value(struct parser *p, bool constant)
{
    expect(p, TOKEN_NAME);
    expect(p, ':');
    read_value(p, constant);
}

static void read_value(struct parser *p, bool constant)
{
    if (enter(p, '[')) {
        while (more(p, ']'))
            read_value(p, constant);
    } else if (enter(p, '{')) {
        while (more(p, '}'))
            read_named_value(p, constant);
    } else if ((!constant && skip(p, '$')) || !skip(p, TOKEN_LITERAL)) {
        expect(p, TOKEN_NAME);
    }
}

static void read_arguments(struct parser *p, bool constant)
{
    if (!enter(p, '('))
        return;
    do
        read_named_value(p, constant);
    while (more(p, ')'));
}

static void read_directives(struct parser *p, bool constant)
{
    while (skip(p, '@')) {
        expect(p, TOKEN_NAME);
        read_arguments(p, constant);
    }
}

static void read_variable(struct parser *p)
{
    size_t lists = 0;
    expect(p, '$');
    expect(p, TOKEN_NAME);
    expect(p, ':');
    while (skip(p, '['))
        lists++;
    expect(p, TOKEN_NAME);
    for (skip(p, '!'); lists > 0; lists--) {
        expect(p, ']');
        skip(p, '!');
    }
    if (skip(p, '='))
        read_value(p, true);
    read_directives(p, true);
}

static void read_selections(struct parser *p, struct definition *root_of);

static void note_root(struct parser *p, struct definition *root_of, struct selection selection)
{
    if (root_of)
        *ARENA_PUSH(&p->arena, root_of->roots, root_of->root_count) = selection;
}

static void read_field(struct parser *p, struct definition *root_of)
{
    struct str name = expect(p, TOKEN_NAME);
    if (skip(p, ':'))
        name = expect(p, TOKEN_NAME);
    note_root(p, root_of, (struct selection){name, false});
    read_arguments(p, false);
    read_directives(p, false);
    if (p->lexer.kind == '{')
        read_selections(p, NULL);
}

static void read_spread(struct parser *p, struct definition *root_of)
{
    bool typed = skip_word(p, "on"), named = !typed && p->lexer.kind == TOKEN_NAME;
    struct str name = typed || named ? expect(p, TOKEN_NAME) : STR("");
    read_directives(p, false);
    if (named)
        note_root(p, root_of, (struct selection){name, true});
    else
        read_selections(p, root_of);
}

/* `root_of` is NULL inside a field. */
static void read_selections(struct parser *p, struct definition *root_of)
{
    if (!enter(p, '{')) {
        expect(p, '{');
        return;
    }
    do
        (skip(p, '.') ? read_spread : read_field)(p, root_of);
    while (more(p, '}'));
}

static void read_fragment_head(struct parser *p, struct definition *fragment)
{
    fragment->name = expect(p, TOKEN_NAME);
    if (str_eq(fragment->name, STR("on")) || !skip_word(p, "on"))
        object_to(p, "a fragment needs a name, 'on' and a type");
    expect(p, TOKEN_NAME);
}

static void read_operation_head(struct parser *p, struct definition *operation)
{
    int type = str_choice("query|mutation|subscription", p->lexer.token);
    if (type < 0)
        object_to(p, "only operations and fragments can be sent");
    operation->type = OPERATION_QUERY + (type > 0 ? (unsigned)type : 0);
    expect(p, TOKEN_NAME);
    if (p->lexer.kind == TOKEN_NAME)
        operation->name = expect(p, TOKEN_NAME);
    if (!enter(p, '('))
        return;
    do
        read_variable(p);
    while (more(p, ')'));
}

static void read_definition(struct parser *p)
{
    struct definition *definition = ARENA_NEW(&p->arena, struct definition);
    if (p->lexer.kind == '{')
        definition->type = OPERATION_QUERY;
    else if (skip_word(p, "fragment"))
        read_fragment_head(p, definition);
    else
        read_operation_head(p, definition);
    struct map *known = definition->type ? &p->operations : &p->fragments;
    if (map_get(known, definition->name))
        object_to(p, "two definitions have the same name");
    map_put(known, definition->name, definition);
    read_directives(p, false);
    read_selections(p, definition);
}

static struct definition *select_operation(const struct parser *p, struct str name, struct err *err)
{
    size_t count = p->operations.count;
    if (count == 0 || (count > 1 && map_get(&p->operations, STR(""))))
        err_set(err, "the document has no operation, or a nameless one beside others; correct it");
    else if (name.len == 0 && count > 1)
        err_set(err, "the document has several operations; choose one with 'operationName'");
    else if (name.len == 0)
        return map_next(&p->operations, NULL)->value;
    else if (!map_get(&p->operations, name))
        err_set(err, "'operationName' names no operation of the document; correct it");
    else
        return map_get(&p->operations, name);
    return NULL;
}

/* Visits each fragment once, however often it is spread. */
static bool collect_fields(struct parser *p, struct arena *arena, struct definition *operation,
                           struct texts *out, struct err *err)
{
    struct str *fields = NULL;
    for (struct definition *d = operation; d; d = d->next) {
        for (size_t i = 0; i < d->root_count; i++) {
            struct str name = d->roots[i].name;
            struct definition *known =
                map_get(d->roots[i].is_spread ? &p->fragments : &p->fields, name);
            if (!known && d->roots[i].is_spread)
                return fail(err, "the fragment '%.*s' is not in the document; add it",
                            STR_ARG(str_head(name, 64)));
            if (!known) {
                map_put(&p->fields, name, d);
                *ARENA_PUSH(arena, fields, out->count) = arena_str(arena, name);
            } else if (d->roots[i].is_spread && !known->reached) {
                known->reached = true;
                known->next = d->next;
                d->next = known;
            }
        }
    }
    out->items = fields;
    return fields || fail(err, "the operation selects no field; add one");
}

bool graphql_read(struct arena *arena, struct str document, struct str name,
                  struct graphql_operation *out, struct err *err)
{
    if (!utf8_valid(document))
        return fail(err, "the GraphQL document is not UTF-8; encode it so");
    CLEANUP(parser_free) struct parser p = {.lexer.text = document};
    graphql_next_token(&p.lexer);
    while (p.lexer.kind != TOKEN_END && !failed(&p))
        read_definition(&p);
    if (failed(&p))
        return fail(err, "the GraphQL document cannot be read near byte %zu: %s; correct it",
                    p.lexer.at, p.lexer.problem);
    struct definition *operation = select_operation(&p, name, err);
    if (!operation)
        return false;
    *out = (struct graphql_operation){operation->type, .name = arena_str(arena, operation->name)};
    return collect_fields(&p, arena, operation, &out->fields, err);
}
