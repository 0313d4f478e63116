#include "drivers/image/config.h"
#include "drivers/image/reference.h"
#include "drivers/image/registry.h"
#include "policy/policy.h"
#include "tests/unit/check.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(references_have_one_spelling)
{
    static const char *const cases[][4] = {
        {"ubuntu", "docker.io", "library/ubuntu", "ubuntu:latest"},
        {"index.docker.io/library/ubuntu:24.04", "docker.io", "library/ubuntu", "ubuntu:24.04"},
        {"team/app:V1", "docker.io", "team/app", "team/app:V1"},
        {"docker.io/library/a/b", "docker.io", "library/a/b", "library/a/b:latest"},
        {"docker.io/a.test/b", "docker.io", "a.test/b", "docker.io/a.test/b:latest"},
        {"localhost/a", "localhost", "a", "localhost/a:latest"},
        {"localhost:5000", "docker.io", "library/localhost", "localhost:5000"},
        {"A.test:5000/a/b_c:1", "a.test:5000", "a/b_c", "a.test:5000/a/b_c:1"},
        {"[::1]:5000/a", "[::1]:5000", "a", "[::1]:5000/a:latest"},
        {"a:1@" DIGEST, "docker.io", "library/a", "a@" DIGEST},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct reference first, again;
        struct err err;
        CHECK(reference_parse(&arena, cases[i][0], &first, &err));
        CHECK_STR(str_from(first.registry), cases[i][1]);
        CHECK_STR(str_from(first.repository), cases[i][2]);
        CHECK_STR(str_from(first.name), cases[i][3]);
        CHECK(reference_parse(&arena, first.name, &again, &err));
        CHECK_STR(str_from(again.registry), first.registry);
        CHECK_STR(str_from(again.repository), first.repository);
    }
}

TEST(what_would_change_a_url_is_no_reference)
{
    static const char *const cases[] = {
        "",          "App",         "a:",         "a/",         "a//b",        "a/../b",
        "../a",      "a?b",         "a:1/../2",   "a:..",       "a b",         "a\r\nb",
        "a@sha256:", "a.test?x=/b", "a.test#x/b", "a.test:0/b", "https://a/b", "u:p@a.test/b",
    };
    AUTO_ARENA struct arena arena = {0};
    struct reference reference;
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK(!reference_parse(&arena, cases[i], &reference, &err));
}

TEST(challenge_parameters)
{
    static const char *const cases[][2] = {
        {"Bearer realm=\"https://a/t?x=1\",service=\"s\"", "https://a/t?x=1"},
        {"Bearer scope=\"a:pull,realm=no\", Realm = yes , b=c", "yes"},
        {"Bearer error=\"a \\\"b\\\", realm=no\",realm=\"y\\es\"", "yes"},
        {"Bearer realm=\"open\\", "open\\"},
        {"Bearer xrealm=no", ""},
        {"Bearer", ""},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_STR(registry_challenge_parameter(&arena, str_from(cases[i][0]), STR("realm")),
                  cases[i][1]);
}

static bool read_sample(const struct image_files *files, const char *path, struct buf *out,
                        bool *found, struct err *err)
{
    (void)files, (void)err;
    *found = true;
    if (strcmp(path, "/etc/passwd") == 0)
        buf_add(out,
                STR("junk\ntoor:x:0:0\nnode:x:12:34::/:/bin/sh\na b:x:5:6\nbig:x:4294967295:1"));
    else if (strcmp(path, "/etc/group") == 0)
        buf_add(out, STR("staff:x:50:node\n"));
    else
        buf_add(out,
                STR("version: 1\nnetwork_policies:\n  a:\n    public_only: false\n"
                    "    endpoints: [{host: a.test, port: 443}]\n    binaries: [{path: /a}]\n"));
    return true;
}

static const struct image_files sample = {read_sample};

static bool read_user(struct arena *arena, const char *user, struct image_config *out)
{
    struct err err;
    struct json config = json_object(arena);
    json_add_text(config, "User", user);
    return image_config_read(arena, json_freeze(config), &sample, out, &err);
}

TEST(users)
{
    static const struct {
        const char *text, *name;
        uint32_t uid, gid;
    } cases[] = {
        {"", "", 0, 0},
        {"toor:staff", "", 0, 0},
        {"root", "", 0, 0},
        {"node", "node", 12, 34},
        {"12:staff", "node", 12, 50},
        {"7", "", 7, 0},
        {"7:8", "", 7, 8},
        {"5", "", 5, 6},
    };
    AUTO_ARENA struct arena arena = {0};
    struct image_config config;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(read_user(&arena, cases[i].text, &config));
        CHECK_INT(config.uid, cases[i].uid);
        CHECK_INT(config.gid, cases[i].gid);
        CHECK_STR(str_from(config.user), cases[i].name);
    }
    CHECK(!read_user(&arena, "big", &config));
    CHECK(!read_user(&arena, "node:absent", &config));
}

TEST(an_images_rules_are_public_only_whatever_they_say)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *policy = NULL;
    struct str yaml;
    struct err err;
    CHECK(image_policy(&arena, &sample, &yaml, &err));
    CHECK(policy_parse("", yaml, &policy, &err));
    CHECK(policy->rules.count == 1 && policy->rules.items[0].public_only);
}
