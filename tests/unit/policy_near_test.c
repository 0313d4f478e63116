#include "policy/near.h"
#include "policy/print.h"
#include "tests/unit/check.h"

#define CURL "binaries: [{path: /usr/bin/curl}]"
#define RULES \
    "network_policies:\n" \
    "  exact: {endpoints: [{host: a.example.com, port: 443}], " CURL "}\n" \
    "  other: {endpoints: [{host: a.example.org, port: 443}], " CURL "}\n" \
    "  any: {endpoints: [{any_public: true}], " CURL "}\n" \
    "  wild: {endpoints: [{host: '*.example.com', port: 80}], " CURL "}\n"

static const struct policy *parsed(const char *text)
{
    const struct policy *policy = NULL;
    struct err err;
    if (!policy_parse("p.yaml", str_from(text), &policy, &err))
        FAIL("%s", err.text);
    return policy;
}

TEST(the_near_rules_are_all_that_can_match_the_host)
{
    static const char *const expected[] = {"exact any wild ", "other any ", "exact other any wild ",
                                           "exact any wild "};
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *policy = parsed(RULES);
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        struct policy_edit near = policy_edit_near(&arena, policy, &policy->rules.items[i]);
        AUTO_BUF struct buf keys = {0};
        FOR_EACH(rule, near.draft.rules)
            buf_printf(&keys, "%s ", rule->key.ptr);
        CHECK_STR(buf_str(&keys), expected[i]);
    }
}

TEST(a_variant_has_the_hash_that_it_has_alone)
{
    static const char *const texts[] = {
        RULES,
        "version: 1\nprocess: {run_as_user: sandbox}\n" RULES "network_middlewares:\n"
        "  m: {middleware: openshell/regex, endpoints: {include: [a.example.org]}}\n"
        "network_overrides: {unpinned: true}\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_POLICY const struct policy *base = parsed(texts[i]);
        AUTO_FREE struct policy_hasher *shared = NULL;
        FOR_EACH(rule, base->rules) {
            struct policy_edit edit = policy_edit_begin(&arena, base);
            policy_edit_add_apart(&edit, rule, rule->key.ptr);
            CHECK_STR(str_from(policy_hash_variant(&edit.draft, &shared).text),
                      policy_hash(&edit.draft).text);
        }
    }
}
