#include "base/settings.h"

#include "tests/unit/check.h"

static struct arena arena;
static struct err err;

TEST(every_default_is_valid_and_canonical)
{
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        enum setting found;
        const char *value;
        CHECK(setting_find(setting_kinds[each].key, &found, &err) && found == each);
        if (setting_kinds[each].type == SETTING_IS_PATH && !*setting_kinds[each].fallback)
            continue; /* unset, which cannot be typed */
        CHECK(setting_parse(&arena, each, setting_kinds[each].fallback, &value, &err));
        CHECK_STR(value, setting_kinds[each].fallback);
    }
}

TEST(values_cross_a_channel)
{
    struct settings sent = {0}, got = {0};
    CHECK(setting_parse(&arena, SETTING_OCSF_JSON_ENABLED, " ON\n",
                        &sent.values[SETTING_OCSF_JSON_ENABLED], &err));
    AUTO_BUF struct buf bytes = {0};
    settings_layout(&(struct wire){.out = &bytes}, &sent);
    struct wire in = {.in = buf_str(&bytes)};
    CHECK(wire_decode(&in, settings_layout, &got));
    CHECK(settings_on(&got, SETTING_OCSF_JSON_ENABLED));
    CHECK_INT(settings_number(&got, SETTING_GATEWAY_IDLE_SECONDS), 300);
    arena_free(&in.arena);
}
