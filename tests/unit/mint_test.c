#include "providers/mint.h"
#include "tests/unit/check.h"

static const struct profile_refresh renewing = {
    .strategy = STRATEGY_OAUTH2_REFRESH_TOKEN,
    .token_url = STR_INIT("https://login.microsoftonline.com/organizations/oauth2/v2.0/token"),
    .refresh_before.ms = 300000,
    .max_lifetime.ms = 3600000,
};

TEST(answers_fall_into_their_classes)
{
    static const struct {
        unsigned status;
        enum mint_recovery recovery;
        const char *body;
    } cases[] = {
        {200, MINT_DONE, "{\"access_token\": \"a\"}"},
        {200, MINT_RETRY, "<html>a captive portal</html>"},
        {200, MINT_RETRY, "{\"access_token\": \"a\\r\\nX: y\"}"},
        {200, MINT_REAUTHORIZE, "{\"error\": \"invalid_grant\"}"},
        {302, MINT_FIX_CONFIGURATION, ""},
        {400, MINT_FIX_CONFIGURATION, "{\"error\": \"echoed-secret\"}"},
        {400, MINT_RETRY, "{\"error\": \"temporarily_unavailable\"}"},
        {429, MINT_RETRY, ""},
        {500, MINT_RETRY, "{\"error\": \"invalid_grant\"}"},
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct minted got = oauth_read(&arena, &renewing, cases[i].status, str_from(cases[i].body));
        CHECK_INT(got.recovery, cases[i].recovery);
        CHECK(!str_contains(str_from(got.error), STR("echoed")));
    }
}

TEST(a_rotated_refresh_token_is_kept_even_without_an_access_token)
{
    AUTO_ARENA struct arena arena = {0};
    struct minted got = oauth_read(&arena, &renewing, 200, STR("{\"refresh_token\": \"r\"}"));
    CHECK_STR(json_str(yyjson_obj_get(got.material, "refresh_token")), "r");
}

TEST(a_lifetime_may_be_text_and_is_capped)
{
    AUTO_ARENA struct arena arena = {0};
    struct str body = STR("{\"access_token\": \"a\", \"expires_in\": \"7200\"}");
    uint64_t told_ms = oauth_read(&arena, &renewing, 200, body).lifetime_ms;
    CHECK_INT(told_ms, 7200000);
    CHECK_INT(mint_lifetime_ms(&renewing, told_ms), 3600000);
    CHECK_INT(mint_renewal_ms(&renewing, 3600000), 3300000);
    CHECK_INT(mint_renewal_ms(&renewing, 60000), 15000);
}

TEST(a_tenant_changes_only_a_url_of_microsoft)
{
    AUTO_ARENA struct arena arena = {0};
    struct json material = json_object(&arena);
    json_add_text(material, "tenant_id", "example.com");
    CHECK_STR(oauth_url(&arena, &renewing, json_freeze(material)),
              "https://login.microsoftonline.com/example.com/oauth2/v2.0/token");
    const struct profile_refresh other = {.token_url = STR("https://login.example.com/a/token")};
    CHECK_STR(oauth_url(&arena, &other, json_freeze(material)),
              "https://login.example.com/a/token");
}
