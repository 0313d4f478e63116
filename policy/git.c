/* Reads an endpoint's `git` section, and matches pushes against it. */
#include "policy/load.h"
#include "policy/match.h"

static bool finish_ref(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *ref = value;
    if (!str_starts(ref->text, STR("refs/")) && !str_starts(ref->text, STR("**")))
        return schema_fail(reader, node->at,
                           "'%.*s' is not a whole ref; write it like refs/heads/main",
                           STR_ARG(str_head(ref->text, 80)));
    if (!str_has(ref->text, '*') && (str_has(ref->text, '?') || str_has(ref->text, '[') ||
                                     str_has(ref->text, '{') || str_ends(ref->text, STR("/"))))
        return schema_fail(reader, node->at,
                           "without a '*', '%.80s' is no glob; list each ref, or use '*' or '**'",
                           ref->text.ptr);
    if (strpbrk(ref->text.ptr, " ~:") || str_ends(ref->text, STR(".")))
        return schema_fail(reader, node->at,
                           "git allows no ref like '%.80s'; write one to an entry, with no space, "
                           "'~', ':' or final '.'",
                           ref->text.ptr);
    pattern_compile(reader, node->at, GLOB_REF, ref);
    return ref->glob || schema_fail(reader, node->at, "invalid ref pattern; write a ref or a glob");
}

static const struct schema_type ref_type = {PATTERN_WITH(finish_ref)};
static const struct schema_type ref_list_type = {LIST_OF(ref_type)};

static const struct schema_field push_fields[] = {
    FIELD(policy_push, allow, ref_list_type, FIELD_SHOWN),
    FIELD(policy_push, deny, ref_list_type, 0),
    {"delete", &schema_flag, offsetof(struct policy_push, may_delete), 0},
    {0},
};
static const struct policy_pattern any_ref = {STR_INIT("**"), &glob_anything};
static const struct policy_push push_defaults = {.allow = {&any_ref, 1}};
static const struct schema_type push_type = {OBJECT_OF(policy_push, push_fields),
                                             .defaults = &push_defaults};

static const struct schema_field git_fields[] = {
    FIELD(policy_git, push, push_type, FIELD_REQUIRED),
    {0},
};
const struct schema_type git_type = {OBJECT_OF(policy_git, git_fields)};

bool match_is_push(struct str method, struct str path)
{
    const struct str service = STR(GIT_PUSH_SERVICE);
    if (match_method(STR("GET"), method))
        return false;
    for (; path.len >= service.len; path = str_skip(path, 1))
        if (ascii_lower(path.ptr[0]) == 'g' && str_eq_nocase(str_head(path, service.len), service))
            return true;
    return false;
}

bool match_push(const struct policy_push *push, const struct request_content *update, bool deny)
{
    const struct policy_choice allowed = {.any = {push->allow.items, push->allow.count}},
                               denied = {.any = {push->deny.items, push->deny.count}};
    if (deny)
        return match_choice(&denied, update->ref, true);
    return match_choice(&allowed, update->ref, false) && (push->may_delete || !update->deletes_ref);
}
