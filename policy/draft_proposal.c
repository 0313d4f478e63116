/* Reads what an agent proposes: rules as in a policy, with fewer keys. */
#include "policy/draft.h"
#include "policy/load.h"

enum { NAME_LENGTH_MAX = 64, INTENT_LENGTH_MAX = 2000, PARTS_MAX = 32 };

#define ENDPOINT_KEYS \
    "host|port|ports|protocol|tls|enforcement|access|rules|deny_rules|allowed_ips|" \
    "allow_encoded_slash"

static bool check_keys(struct schema_reader *reader, const struct doc_node *node, const char *keys)
{
    if (node->kind != DOC_MAP)
        return schema_fail(reader, node->at, "expected an object; its keys may be %s", keys);
    FOR_EACH(member, *node)
        if (str_choice(keys, member->key) < 0)
            return schema_fail(reader, member->key_at, "'%.*s' cannot be proposed here; use %s",
                               STR_ARG(str_head(member->key, 80)), keys);
    return true;
}

static bool is_name(struct str name)
{
    return name.len && name.len <= NAME_LENGTH_MAX && ascii_is_alnum(name.ptr[0]) &&
           str_consists_of(name, "_-.");
}

static bool check_endpoint(struct schema_reader *reader, const struct policy_endpoint *e)
{
    if (!e->host.text.len)
        return schema_fail(reader, e->at, "this endpoint has no 'host'; add one");
    if (e->tls || e->protocol == PROTOCOL_TCP)
        return schema_fail(reader, e->at,
                           "'protocol: tcp' and 'tls: skip' cannot be proposed; leave them out, or "
                           "ask a person to write the rule");
    if (e->enforcement)
        return schema_fail(reader, e->at, "'audit' lets every request through; write 'enforce'");
    if (e->ports.count > PARTS_MAX)
        return schema_fail(reader, e->at, "it has more than %d ports; ask for fewer", PARTS_MAX);
    FOR_EACH(rule, e->rules)
        if (str_has(rule->allow.path.text, '?'))
            return schema_fail(
                reader, rule->at,
                "a path cannot hold '?'; leave the query out, or match it with 'query'");
    return true;
}

static bool read_rule(struct schema_reader *reader, const struct doc_node *node,
                      struct policy_rule *rule)
{
    if (!check_keys(reader, node, "name|endpoints|binaries"))
        return false;
    const struct doc_node *endpoints = doc_get(node, "endpoints");
    for (size_t i = 0; endpoints && i < endpoints->count; i++)
        if (!check_keys(reader, &endpoints->items[i], ENDPOINT_KEYS))
            return false;
    if (!schema_read(reader, &policy_rule_type, node, rule))
        return false;
    if (!rule->endpoints.count || !rule->binaries.count)
        return schema_fail(reader, node->at,
                           "a rule needs 'endpoints' and 'binaries'; add at least one of each");
    if (rule->endpoints.count > PARTS_MAX || rule->binaries.count > PARTS_MAX)
        return schema_fail(reader, node->at,
                           "a rule has at most %d endpoints and as many binaries; split it",
                           PARTS_MAX);
    FOR_EACH(e, rule->endpoints)
        if (!check_endpoint(reader, e))
            return false;
    rule->public_only = true;
    return true;
}

static bool read_operation(struct schema_reader *reader, const struct doc_node *node,
                           struct policy_rule *rule)
{
    if (!check_keys(reader, node, "addRule"))
        return false;
    const struct doc_node *add = doc_get(node, "addRule");
    const struct doc_node *body = add ? doc_get(add, "rule") : NULL;
    if (!body)
        return schema_fail(reader, node->at, "an operation needs 'addRule' with a 'rule'; add it");
    if (!check_keys(reader, add, "ruleName|rule") || !read_rule(reader, body, rule))
        return false;
    const struct doc_node *name = doc_get(add, "ruleName");
    name = name && name->text.len ? name : doc_get(body, "name");
    if (!name || !is_name(name->text))
        return schema_fail(reader, add->at,
                           "the rule needs a 'ruleName' that starts with a letter or digit; use at "
                           "most %d of those, '_', '-' and '.'",
                           NAME_LENGTH_MAX);
    rule->key = rule->name = arena_str(reader->arena, name->text);
    return true;
}

bool draft_read_proposal(struct arena *arena, struct str body, struct draft_proposal *out,
                         struct err *err)
{
    AUTO_BUF struct buf warnings = {0};
    struct schema_reader reader = {arena, "proposal", &warnings, err};
    struct doc_node root;
    yyjson_val *json;
    *out = (struct draft_proposal){0};
    if (body.len > PROPOSAL_BYTES_MAX)
        return fail(err, "the proposal is larger than %d bytes; ask for less", PROPOSAL_BYTES_MAX);
    /* Written again, it has none of the escapes and blanks that JSON allows and YAML does not. */
    if (!json_parse(arena, body, &json, err))
        return false;
    struct json again = json_object(arena);
    AUTO_BUF struct buf text = {0};
    json_add_copy(again, "operations", yyjson_obj_get(json, "operations"));
    json_write(&text, again);
    if (!doc_parse(arena, reader.file, buf_str(&text), &root, err))
        return false;
    const struct doc_node *operations = doc_get(&root, "operations");
    if (!operations || operations->kind != DOC_LIST || !operations->count ||
        operations->count > DRAFT_OPERATIONS_MAX)
        return fail(err, "a proposal needs 'operations'; give a list of 1 to %d",
                    DRAFT_OPERATIONS_MAX);
    yyjson_val *intent = yyjson_obj_get(json, "intent_summary");
    if (yyjson_obj_size(json) > 1U + (intent != NULL))
        return fail(err, "a proposal has only 'intent_summary' and 'operations'; remove the rest");
    out->intent = str_head(json_str(intent), INTENT_LENGTH_MAX);
    FOR_EACH(operation, *operations)
        if (!read_operation(&reader, operation, ARENA_PUSH(arena, out->rules, out->rule_count)))
            return false;
    /* Each warning is of a part that would allow nothing, or has no effect. */
    struct str warning, rest;
    str_cut(buf_str(&warnings), '\n', &warning, &rest);
    return !warning.len || fail(err, "%.*s", STR_ARG(warning));
}
