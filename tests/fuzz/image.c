/* What an image says of itself: its name, or else a manifest or configuration in JSON followed by
 * a NUL and a file, which stands for its /etc/passwd and its policy. */
#include "drivers/image/config.h"
#include "drivers/image/manifest.h"
#include "drivers/image/reference.h"
#include "policy/policy.h"
#include "tests/fuzz/fuzz.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define BLOB "{\"digest\":\"" DIGEST "\",\"size\":1"

static struct err err;
static struct str accounts;

static void seed_metadata(void)
{
    fuzz_seed(STR("h.test:5000/a/b:1@" DIGEST));
    fuzz_seed(STR("{\"config\":" BLOB "},\"layers\":[" BLOB "}]}"));
    fuzz_seed(
        STR("{\"manifests\":[" BLOB ",\"platform\":{\"os\":\"linux\",\"variant\":\"v1\"}}]}"));
    fuzz_seed(STR("{\"User\":\"u:u\",\"Env\":[\"A=b\",\"OPENSHELL_X=1\"]}\0u:x:5:6::/:/bin/sh\n"));
    fuzz_seed(
        STR("\0version: 1\nnetwork_policies: {a: {public_only: false, binaries: [{path: /b}], "
            "endpoints: [{host: a.test, port: 1, access: full, "
            "request_body_credential_rewrite: false}]}}"));
}

/* The parts go into a URL, and the short spelling must name the same image. */
static void check_name(struct arena *arena, const char *text)
{
    struct reference name, again;
    if (!reference_parse(arena, text, &name, &err))
        return;
    CHECK(str_consists_of(str_from(name.registry), "-_.:[]"));
    CHECK(str_consists_of(str_from(name.repository), "-_./") && !strstr(name.repository, "/."));
    CHECK(str_consists_of(str_from(name.version), "-_.:"));
    CHECK(reference_parse(arena, name.name, &again, &err));
    CHECK_STR(again.registry, name.registry);
    CHECK_STR(again.repository, name.repository);
    CHECK_STR(again.version, name.version);
}

static bool read_accounts(UNUSED const struct image_files *files, UNUSED const char *path,
                          struct buf *out, bool *found, UNUSED struct err *error)
{
    buf_add(out, accounts);
    *found = accounts.len > 0;
    return true;
}

static void check_config(struct arena *arena, yyjson_val *given)
{
    struct image_config config;
    if (!image_config_read(arena, given, &(struct image_files){read_accounts}, &config, &err))
        return;
    CHECK(config.uid != UINT32_MAX && config.gid != UINT32_MAX);
    CHECK(!config.user || (config.uid && str_consists_of(str_from(config.user), "-_.")));
    for (const char *const *variable = config.env; *variable; variable++)
        CHECK(strchr(*variable, '=') > *variable &&
              !str_starts(str_from(*variable), STR("OPENSHELL_")));
}

static void check_policy(struct arena *arena)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct str yaml;
    if (!image_policy(arena, &(struct image_files){read_accounts}, &yaml, &err) || !yaml.len)
        return;
    CHECK(policy_parse("printed", yaml, &policy, &err) && !policy->overrides.at.line);
    FOR_EACH(rule, policy->rules) {
        CHECK(rule->public_only);
        FOR_EACH(endpoint, rule->endpoints)
            CHECK(!endpoint->request_body_credential_rewrite);
    }
}

/* A digest becomes part of a path and of a URL. */
static int refuse_blob(UNUSED struct blobs *blobs, const struct descriptor *blob, struct err *error)
{
    struct str digits = str_from(blob->digest);
    CHECK(str_consume(&digits, STR("sha256:")) && digits.len == 64);
    CHECK(strspn(digits.ptr, "0123456789abcdef") == 64 && blob->size <= IMAGE_TEXT_MAX);
    err_set(error, "there are no blobs");
    return -1;
}

FUZZ(image, "tests/unit/image_test.c", seed_metadata)
{
    AUTO_ARENA struct arena arena = {0};
    struct str text;
    yyjson_val *root;
    str_cut(input, '\0', &text, &accounts);
    check_name(&arena, arena_cstr(&arena, text));
    if (!text.len)
        check_policy(&arena);
    if (!json_parse(&arena, text, &root, &err))
        return;
    check_config(&arena, root);
    struct store nowhere = {.arena = &arena, .path = "/dev/null"};
    const char *id;
    CHECK(!manifest_install(&(struct blobs){refuse_blob, &nowhere, "test"}, root, &id, &err));
}
