/* An agent's request to run one command with one more path, as the gateway reads it. */
#include "gateway/queue_command.h"
#include "tests/fuzz/fuzz.h"

static void seed_requests(void)
{
    static const char *const wishes[] = {
        "\"grant\":\"ssh\"",      "\"read\":\"~/a/./b//c\"", "\"write\":\"/a/.GIT/hooks\"",
        "\"write\":\"/state/a\"", "\"read\":\"/usr/.\"",     "\"read\":\"/a/../\\u00e9\"",
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(wishes); i++)
        fuzz_seed(str_from(arena_printf(
            &arena, "{\"reason\":\" a\",\"command\":[\"/bin/$(a)\",\"b\\n\"],%s}", wishes[i])));
}

FUZZ_PART(fragments, 'c', command, "tests/unit/fields_test.c", seed_requests)
{
    /* The home has to exist. */
    static const char *host_env[] = {"HOME=/usr/lib", NULL};
    static struct gateway gateway = {.state = "/state"};
    const struct sandbox_spec spec = {.workdir = "/work", .host_env = host_env};
    AUTO_FOOTING struct footing footing = {.gateway = &gateway};
    struct chunk chunk = {0};
    struct err err;
    yyjson_val *stored;
    if (!command_read(&footing, &spec, input, &chunk, &err))
        return;
    CHECK(json_parse(&footing.arena, chunk.rule, &stored, &err));
    CHECK_STR(json_get_text(stored, "workdir"), spec.workdir);
    CHECK_STR(json_str(yyjson_ptr_get(stored, "/command/0")), chunk.denial.binary);
    CHECK(str_consists_of(str_from(chunk.summary), " _./:@%+=,*-"));
    if (strcmp(json_get_text(stored, "access"), "grant") == 0)
        return;
    const char *path = arena_printf(&footing.arena, "%s/", json_get_text(stored, "target"));
    CHECK(path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../"));
    CHECK(!strcasestr(path, "/.git/") && !str_starts(str_from(path), STR("/state/")));
    CHECK(!str_starts(STR("/usr/lib/"), str_from(path)));
}
