#include "providers/vault.h"
#include "tests/unit/check.h"

static const struct vault vault = {.key = {1}, .id = {2}};

TEST(a_secret_opens_only_whole_and_under_its_own_label_and_key)
{
    AUTO_ARENA struct arena arena = {0};
    const struct vault other = {.key = {3}, .id = {2}};
    const struct str secret = STR("a secret that is longer than a block"), label = STR("0/p/KEY");
    struct str plain;
    for (size_t len = 0; len <= secret.len; len++) {
        struct str sealed = vault_seal(&vault, &arena, label, str_head(secret, len));
        CHECK(vault_unseal(&vault, &arena, label, sealed, &plain));
        CHECK(str_eq(plain, str_head(secret, len)));
        CHECK(!str_eq(sealed, vault_seal(&vault, &arena, label, str_head(secret, len))));
        CHECK(!vault_unseal(&vault, &arena, STR("0/q/KEY"), sealed, &plain));
        CHECK(!vault_unseal(&other, &arena, label, sealed, &plain));
        for (size_t i = 0; i < sealed.len; i++) {
            char *changed = arena_cstr(&arena, sealed);
            changed[i] ^= 1;
            CHECK(!vault_unseal(&vault, &arena, label, (struct str){changed, sealed.len}, &plain));
            CHECK(!vault_unseal(&vault, &arena, label, str_head(sealed, i), &plain));
        }
    }
}
