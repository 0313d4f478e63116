/* A policy that loads is the same policy once it has been printed, as YAML or as JSON. */
#include "policy/print.h"
#include "tests/fuzz/fuzz.h"

static void check_loads_as(struct str text, const struct policy *policy)
{
    AUTO_POLICY const struct policy *again = NULL;
    struct err err;
    if (!policy_parse("printed", text, &again, &err))
        FAIL("%s in:\n%.*s", err.text, STR_ARG(text));
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(policy_yaml(again, &arena), policy_yaml(policy, &arena));
}

FUZZ(policy, "tests/unit/policy*_test.c tests/unit/doc_test.c tests/unit/gate*_test.c", NULL)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct err err = {""};
    if (!policy_parse("input", input, &policy, &err)) {
        CHECK(str_starts(str_from(err.text), STR("input:")));
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    check_loads_as(policy_yaml(policy, &arena), policy);
    struct json json = json_object(&arena);
    policy_json(policy, json);
    json_write(&text, json);
    check_loads_as(buf_str(&text), policy);
}
