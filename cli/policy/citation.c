#include "cli/policy/citation.h"

#include "policy/print.h"

static const struct policy_rule *find_rule(const struct policy *policy, struct str key)
{
    for (size_t i = 0; policy && i < policy->rules.count; i++)
        if (str_eq(policy->rules.items[i].key, key))
            return &policy->rules.items[i];
    return NULL;
}

/* An approved rule has its proposal's name, with a number after it if that was taken. */
static bool was_approved(const struct subject *subject, const struct policy_rule *rule)
{
    yyjson_arr_iter chunks = yyjson_arr_iter_with(yyjson_obj_get(subject->approvals, "chunks"));
    for (yyjson_val *chunk; rule->binaries.count && (chunk = yyjson_arr_iter_next(&chunks));) {
        yyjson_val *binaries = yyjson_obj_get(yyjson_obj_get(chunk, "proposed_rule"), "binaries");
        struct str rest = rule->key;
        uint64_t number;
        if (str_eq(json_str(yyjson_obj_get(yyjson_arr_get_first(binaries), "path")),
                   rule->binaries.items[0].path.text) &&
            str_consume(&rest, json_str(yyjson_obj_get(chunk, "rule_name"))) &&
            (!rest.len || (str_consume(&rest, STR("_")) && str_to_u64(rest, UINT32_MAX, &number))))
            return true;
    }
    return false;
}

static void find_origin(const struct subject *subject, const struct policy_rule *rule,
                        struct citation *citation)
{
    struct str key = rule->key;
    citation->origin = "own";
    if (str_consume(&key, STR(PROVIDER_PREFIX))) {
        citation->origin = "provider";
        citation->from = key.ptr;
    } else if (rule->preset.len || subject->policy->preset.name.len) {
        citation->origin = "preset";
        citation->from = rule->preset.len ? rule->preset.ptr : subject->policy->preset.name.ptr;
    }
    if (!citation->from && !find_rule(subject->on_disk, rule->key) && was_approved(subject, rule))
        citation->origin = "approval";
}

/* `twin` has the parts of `rule` in the same order. */
static uint32_t line_in(const struct policy_rule *twin, const struct policy_rule *rule,
                        const struct policy_endpoint *endpoint,
                        const struct policy_matcher *matcher)
{
    uint32_t line = twin->at.line;
    for (size_t i = 0; i < size_min(rule->endpoints.count, twin->endpoints.count); i++) {
        const struct policy_endpoint *e = &rule->endpoints.items[i],
                                     *its = &twin->endpoints.items[i];
        if (e == endpoint && its->at.line)
            line = its->at.line;
        for (size_t j = 0; j < size_min(e->rules.count, its->rules.count); j++)
            if (&e->rules.items[j].allow == matcher && its->rules.items[j].at.line)
                return its->rules.items[j].at.line;
        for (size_t j = 0; j < size_min(e->deny_rules.count, its->deny_rules.count); j++)
            if (&e->deny_rules.items[j] == matcher && its->deny_rules.items[j].at.line)
                return its->deny_rules.items[j].at.line;
    }
    return line;
}

struct citation subject_cite(struct subject *subject, const struct policy_rule *rule,
                             const struct policy_endpoint *endpoint,
                             const struct policy_matcher *matcher)
{
    struct citation citation = {0};
    find_origin(subject, rule, &citation);
    const struct policy_rule *twin = find_rule(subject->on_disk, rule->key);
    if (twin && policy_parts_equal(&policy_rule_type, twin, rule)) {
        citation.file = subject->file;
    } else {
        twin = find_rule(&subject->written, rule->key);
        bool from_flag = subject->base && !find_rule(subject->base, rule->key);
        citation.file = twin->file || from_flag ? twin->file : subject->written.file;
    }
    citation.line = citation.file ? line_in(twin, rule, endpoint, matcher) : 0;
    if (!citation.line || !citation.file[0])
        citation = (struct citation){.origin = citation.origin, .from = citation.from};
    return citation;
}

struct citation subject_cite_answer(struct subject *subject, const struct answer *answer)
{
    if (answer->rule)
        return subject_cite(subject, answer->rule, answer->endpoint, answer->matcher);
    if (!answer->denial)
        return (struct citation){0};
    size_t index = (size_t)(answer->denial - subject->policy->overrides.deny.items);
    uint32_t line = subject->written.overrides.deny.items[index].at.line;
    return (struct citation){line ? subject->written.file : NULL, line, "own", NULL};
}

const char *citation_text(struct arena *arena, const struct citation *citation)
{
    const char *origin = citation->from
                             ? arena_printf(arena, "%s %s", citation->origin, citation->from)
                             : citation->origin;
    return citation->file ? arena_printf(arena, "%s:%u, %s", citation->file, citation->line, origin)
                          : origin;
}
