#include "tests/unit/keyring_support.h"

#include "tests/unit/check.h"

struct keyring *test_keyring(const char *fields, const char *const *values,
                             const struct keyring *previous)
{
    AUTO_ARENA struct arena arena = {0};
    struct err err;
    struct profile profile;
    const char *text = arena_printf(&arena, "id: p\ndisplay_name: P\n%s\n", fields);
    if (!profile_parse(&arena, "p.yaml", str_from(text), &profile, &err))
        FAIL("%s", err.text);
    struct keyring_source source = {STR("p"), STR("attachment"), .profile = &profile};
    for (; *values; values++) {
        struct keyring_value *value =
            (struct keyring_value *)ARENA_PUSH(&arena, source.values.items, source.values.count);
        str_cut(str_from(*values), '=', &value->key, &value->value);
    }
    AUTO_POLICY const struct policy *policy = policy_default();
    AUTO_BUF struct buf encoded = {.secret = true};
    keyring_encode(&encoded, &source, 1, policy);
    struct keyring *keyring;
    CHECK(keyring_decode(buf_str(&encoded), previous, &keyring, &err));
    return keyring;
}
