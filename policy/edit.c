/* An edit's lifetime, and changes to whole rules. */
#include "policy/edit.h"

#include "policy/load.h"
#include "policy/merge.h"
#include "policy/print.h"

static struct policy_rule *append_rule(struct policy_edit *edit, const struct policy_rule *rule)
{
    struct policy_rule *added = ARENA_PUSH(edit->arena, edit->rules, edit->draft.rules.count);
    *added = *rule;
    edit->draft.rules.items = edit->rules;
    return added;
}

struct policy_edit policy_edit_begin(struct arena *arena, const struct policy *base)
{
    struct policy_edit edit = {.arena = arena, .draft = *base};
    edit.draft.rules.count = 0;
    FOR_EACH(rule, base->rules)
        append_rule(&edit, rule);
    return edit;
}

bool policy_edit_finish(struct policy_edit *edit, const struct policy **out, struct err *err)
{
    AUTO_ARENA struct arena scratch = {0};
    struct str text = policy_yaml(&edit->draft, &scratch);
    return (edit->effective ? policy_parse_effective : policy_parse)("", text, out, err);
}

void policy_edit_note(struct policy_edit *edit, const char *format, ...)
{
    AUTO_BUF struct buf note = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&note, format, args);
    va_end(args);
    *ARENA_PUSH(edit->arena, edit->notes, edit->note_count) =
        arena_cstr(edit->arena, buf_str(&note));
}

void policy_need(struct arena *arena, const char ***list, const char *item)
{
    size_t count = cstr_list_count(*list);
    *list = (const char **)array_copy(arena, (const void *)*list, count, 2, sizeof item);
    (*list)[count] = item;
}

struct policy_rule *policy_edit_find(struct policy_edit *edit, struct str key)
{
    for (size_t i = 0; i < edit->draft.rules.count; i++)
        if (str_eq(edit->rules[i].key, key))
            return &edit->rules[i];
    return NULL;
}

bool policy_edit_add_rule(struct policy_edit *edit, const struct policy_rule *rule, struct err *err)
{
    struct policy_rule *existing = policy_edit_find(edit, rule->key);
    if (existing)
        return merge_rule(edit->arena, existing, rule, err);
    append_rule(edit, rule);
    return true;
}

struct str policy_edit_add_apart(struct policy_edit *edit, const struct policy_rule *rule,
                                 const char *stem)
{
    struct str key = str_from(stem);
    for (unsigned n = 2; policy_edit_find(edit, key); n++)
        key = str_from(arena_printf(edit->arena, "%s_%u", stem, n));
    struct policy_rule *added = append_rule(edit, rule);
    added->key = added->name = key;
    return key;
}

static void drop_rule(struct policy_edit *edit, struct policy_rule *rule)
{
    size_t after = --edit->draft.rules.count - (size_t)(rule - edit->rules);
    memmove(rule, rule + 1, after * sizeof *rule);
}

bool policy_edit_remove_rule(struct policy_edit *edit, struct str key)
{
    struct policy_rule *rule = policy_edit_find(edit, key);
    if (rule)
        drop_rule(edit, rule);
    return rule != NULL;
}

size_t policy_edit_remove_expired(struct policy_edit *edit, uint64_t now)
{
    size_t count = edit->draft.rules.count;
    for (size_t i = count; i--;)
        if (policy_rule_has_expired(&edit->rules[i], now))
            drop_rule(edit, &edit->rules[i]);
    return count - edit->draft.rules.count;
}

static void remove_port(struct arena *arena, struct policy_endpoint *endpoint, uint16_t port)
{
    uint32_t *kept = NULL;
    size_t count = 0;
    FOR_EACH(each, endpoint->ports)
        if (*each != port)
            *ARENA_PUSH(arena, kept, count) = *each;
    endpoint->ports.items = kept;
    endpoint->ports.count = count;
}

static bool remove_from_rule(struct arena *arena, struct policy_rule *rule, struct str host,
                             uint16_t port)
{
    struct policy_endpoint *endpoints = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < rule->endpoints.count; i++) {
        struct policy_endpoint endpoint = rule->endpoints.items[i];
        bool emptied = false;
        if (str_eq(endpoint.host.text, host) && endpoint_has_port(&endpoint, port)) {
            remove_port(arena, &endpoint, port);
            emptied = !endpoint.ports.count;
            endpoints = endpoints ? endpoints : UNSHARE(arena, rule->endpoints, 0);
        }
        if (endpoints && !emptied)
            endpoints[kept] = endpoint;
        kept += !emptied;
    }
    rule->endpoints.count = kept;
    return endpoints != NULL;
}

bool policy_edit_remove_endpoint(struct policy_edit *edit, struct str host, uint16_t port)
{
    bool found = false;
    for (size_t i = edit->draft.rules.count; i--;) {
        if (!remove_from_rule(edit->arena, &edit->rules[i], host, port))
            continue;
        found = true;
        if (!edit->rules[i].endpoints.count)
            drop_rule(edit, &edit->rules[i]);
    }
    return found;
}

struct str policy_edit_add_provider(struct policy_edit *edit, struct str provider,
                                    const struct policy_rule *rule)
{
    struct str name = key_from_name(edit->arena, provider);
    while (str_consume(&name, STR("_")))
        continue;
    while (str_ends(name, STR("_")))
        name.len--;
    name = name.len ? name : STR("unnamed");
    const char *stem = arena_printf(edit->arena, PROVIDER_PREFIX "%.*s", STR_ARG(name));
    edit->effective = true;
    return policy_edit_add_apart(edit, rule, stem);
}
