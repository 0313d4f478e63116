/* Profiles are read more leniently than policies, and spell a few things in their own way. */
#include "policy/load.h"
#include "providers/profile_load.h"

/* Where common programs really are, after links. The patterns that start anywhere are for
 * interpreters, which run whatever they are given in any case. */
static const struct {
    const char *name;
    struct str paths;
} binary_sets[] = {
    {"@curl", STR_INIT("/usr/bin/curl /usr/local/bin/curl "
                       "/home/linuxbrew/.linuxbrew/Cellar/curl/*/bin/curl /nix/store/*/bin/curl")},
    {"@git", STR_INIT("/usr/bin/git /usr/local/bin/git "
                      "/home/linuxbrew/.linuxbrew/Cellar/git/*/bin/git /nix/store/*/bin/git")},
    {"@node", STR_INIT("**/bin/node /usr/bin/node-* **/bin/bun **/bin/bun.exe **/bin/deno")},
    {"@python", STR_INIT("**/bin/python3.* **/bin/python3 **/bin/python")},
};

struct members {
    struct doc_node *items;
    size_t count;
};

struct doc_node tree_scalar(struct str text, struct position at)
{
    return (struct doc_node){.kind = DOC_SCALAR, .at = at, .text = text};
}

void tree_set(struct arena *arena, struct doc_node *map, const char *key,
              const struct doc_node *value)
{
    struct doc_node *items = arena_alloc(arena, map->count + 1, sizeof *items);
    size_t count = 0;
    FOR_EACH(item, *map)
        if (!str_eq(item->key, str_from(key)))
            items[count++] = *item;
    if (value) {
        items[count] = *value;
        items[count].key = str_from(key);
        items[count++].key_at = value->at;
    }
    *map = (struct doc_node){DOC_MAP, map->at, {0}, items, count, map->key, map->key_at, false};
}

static struct doc_node wrapped(struct arena *arena, const char *key, const struct doc_node *value)
{
    struct doc_node map = {.at = value->at};
    tree_set(arena, &map, key, value);
    return map;
}

static void respell_endpoint(struct schema_reader *reader, struct doc_node *node)
{
    const struct doc_node *limit = doc_get(node, "json_rpc_max_body_bytes");
    if (limit) {
        struct doc_node section = wrapped(reader->arena, "max_body_bytes", limit);
        tree_set(reader->arena, node, "json_rpc", &section);
        tree_set(reader->arena, node, "json_rpc_max_body_bytes", NULL);
    }
    if (doc_get(node, "credential_binding")) {
        schema_warn(reader, schema_where(node, "credential_binding"),
                    "'credential_binding' is for policies, and is ignored here");
        tree_set(reader->arena, node, "credential_binding", NULL);
    }
}

static void respell_refresh(struct arena *arena, struct doc_node *node)
{
    static const char *const durations[] = {"refresh_before", "max_lifetime"};
    for (size_t i = 0; i < ARRAY_LEN(durations); i++) {
        const char *older = arena_printf(arena, "%s_seconds", durations[i]);
        const struct doc_node *seconds = doc_get(node, older);
        if (!seconds)
            continue;
        struct doc_node duration = tree_scalar(
            str_from(arena_printf(arena, "%.*ss", STR_ARG(seconds->text))), seconds->at);
        if (seconds->kind != DOC_NULL && !str_eq(seconds->text, STR("0")) &&
            !doc_get(node, durations[i]))
            tree_set(arena, node, durations[i], &duration);
        tree_set(arena, node, older, NULL);
    }
    const struct doc_node *written = doc_get(node, "strategy");
    if (written && written->kind == DOC_SCALAR) {
        char *name = arena_cstr(arena, written->text);
        for (char *dash; (dash = strchr(name, '-'));)
            *dash = '_';
        struct doc_node strategy = tree_scalar(str_from(name), written->at);
        tree_set(arena, node, "strategy", &strategy);
    }
}

static void add_binary(struct arena *arena, struct members *list, const struct doc_node *entry)
{
    if (entry->kind != DOC_SCALAR) {
        *ARENA_PUSH(arena, list->items, list->count) = *entry;
        return;
    }
    for (size_t i = 0; i < ARRAY_LEN(binary_sets); i++) {
        if (!str_eq(entry->text, str_from(binary_sets[i].name)))
            continue;
        for (struct str rest = binary_sets[i].paths, path; str_next(&rest, ' ', &path);) {
            struct doc_node member = tree_scalar(arena_str(arena, path), entry->at);
            add_binary(arena, list, &member);
        }
        return;
    }
    *ARENA_PUSH(arena, list->items, list->count) = wrapped(arena, "path", entry);
}

static struct doc_node normalize(struct schema_reader *reader, const struct schema_type *type,
                                 struct doc_node node);

static const struct schema_field *find_field(struct schema_reader *reader,
                                             const struct schema_type *type,
                                             const struct doc_node *member)
{
    const char *near = NULL;
    for (const struct schema_field *field = type->fields; field->key; field++) {
        if (str_eq(member->key, str_from(field->key)))
            return field;
        if (str_distance(member->key, str_from(field->key)) <= 1 + member->key.len / 5)
            near = field->key;
    }
    schema_warn(reader, member->key_at, "unknown key '%.80s' is ignored%s", member->key.ptr,
                near ? arena_printf(reader->arena, "; did you mean '%s'?", near) : "");
    return NULL;
}

static struct members known_members(struct schema_reader *reader, const struct schema_type *type,
                                    struct doc_node node)
{
    if (type == &policy_endpoint_type)
        respell_endpoint(reader, &node);
    else if (type == &profile_refresh_type)
        respell_refresh(reader->arena, &node);
    struct members kept = {0};
    FOR_EACH(member, node) {
        const struct schema_field *field = find_field(reader, type, member);
        bool empty = member->kind == DOC_NULL || (member->kind == DOC_SCALAR && !member->text.len);
        if (!field || empty)
            continue;
        /* A misspelt key in `mcp` would loosen it, so there it stays an error. */
        bool strict = strcmp(field->key, "mcp") == 0;
        *ARENA_PUSH(reader->arena, kept.items, kept.count) =
            strict ? *member : normalize(reader, field->type, *member);
    }
    return kept;
}

static struct members entries(struct schema_reader *reader, const struct schema_type *type,
                              const struct doc_node *node)
{
    struct members list = {0};
    FOR_EACH(item, *node) {
        if (type == &profile_binaries_type)
            add_binary(reader->arena, &list, item);
        else
            *ARENA_PUSH(reader->arena, list.items, list.count) = *item;
    }
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = normalize(reader, type->item, list.items[i]);
    return list;
}

static struct doc_node normalize(struct schema_reader *reader, const struct schema_type *type,
                                 struct doc_node node)
{
    /* Lua has one empty table for both. */
    if (node.kind == DOC_LIST && !node.count && type->kind != SCHEMA_LIST)
        node.kind = DOC_MAP;
    const struct doc_node *glob = type->bare ? doc_get(&node, "glob") : NULL;
    if (glob && glob->text.len && !(doc_get(&node, "any") && doc_get(&node, "any")->count))
        return (struct doc_node){DOC_SCALAR, glob->at, glob->text,  NULL,
                                 0,          node.key, node.key_at, false};

    struct members members;
    if (type->kind == SCHEMA_OBJECT && node.kind == DOC_MAP)
        members = known_members(reader, type, node);
    else if ((type->kind == SCHEMA_LIST && node.kind == DOC_LIST) ||
             (type->kind == SCHEMA_MAP && node.kind == DOC_MAP))
        members = entries(reader, type, &node);
    else
        return node;
    node.items = members.items;
    node.count = members.count;
    return node;
}

struct doc_node profile_normalize(struct schema_reader *reader, const struct doc_node *tree)
{
    return normalize(reader, &profile_type, *tree);
}
