#include "providers/mint.h"

#include "base/encode.h"

#define MICROSOFT "https://login.microsoftonline.com/"

enum { SOONEST_RENEWAL_MS = 500, LONGEST_LIFETIME_SECONDS = 10 * 366 * 86400 };

static const char *required_material(enum profile_strategy strategy)
{
    if (strategy == STRATEGY_SCRIPT)
        return "";
    return strategy == STRATEGY_OAUTH2_REFRESH_TOKEN ? "client_id|refresh_token"
                                                     : "client_id|client_secret";
}

static bool is_material(const struct profile_refresh *refresh, struct str name)
{
    FOR_EACH(declared, refresh->material)
        if (str_eq(declared->name, name))
            return true;
    return refresh->strategy == STRATEGY_SCRIPT ||
           str_choice(required_material(refresh->strategy), name) >= 0 ||
           str_choice("client_secret|tenant_id", name) >= 0;
}

static bool require(yyjson_val *material, struct str name, struct err *err)
{
    return json_str(yyjson_obj_getn(material, name.ptr, name.len)).len ||
           fail(err, "the material lacks %.*s; give it with --material or --secret-material-env",
                STR_ARG(name));
}

bool mint_check_material(const struct profile_refresh *refresh, yyjson_val *material,
                         struct err *err)
{
    for (struct str names = str_from(required_material(refresh->strategy)), name;
         str_next(&names, '|', &name);)
        if (!require(material, name, err))
            return false;
    FOR_EACH(declared, refresh->material)
        if (declared->required && !require(material, declared->name, err))
            return false;
    size_t i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(material, i, count, key, value)
        if (!is_material(refresh, json_str(key)))
            return fail(err,
                        "entry %zu of the material is not one that %s or the profile takes, and "
                        "none can replace the token_url; remove it",
                        i + 1, profile_strategy_name(refresh->strategy));
    struct str tenant = json_str(yyjson_obj_get(material, "tenant_id"));
    if (!str_consists_of(tenant, "-.") || str_starts(tenant, STR(".")))
        return fail(err, "tenant_id takes a domain or an id; check it");
    return refresh->strategy == STRATEGY_SCRIPT || refresh->token_url.len || tenant.len ||
           fail(err, "the profile has no token_url for this credential; add one");
}

struct str oauth_url(struct arena *arena, const struct profile_refresh *refresh,
                     yyjson_val *material)
{
    const char *tenant = json_get_text(material, "tenant_id");
    struct str rest = refresh->token_url, usual;
    if (!rest.len)
        rest = STR(MICROSOFT "organizations/oauth2/v2.0/token");
    if (!*tenant || !str_consume(&rest, STR(MICROSOFT)) || !str_cut(rest, '/', &usual, &rest))
        return refresh->token_url;
    return str_from(arena_printf(arena, MICROSOFT "%s/%.*s", tenant, STR_ARG(rest)));
}

static void add_field(struct buf *form, const char *name, struct str value)
{
    if (!value.len)
        return;
    buf_printf(form, "&%s=", name);
    percent_encode(form, value);
}

void oauth_form(struct buf *out, const struct profile_refresh *refresh, yyjson_val *material)
{
    AUTO_ARENA struct arena arena = {0};
    bool renews = refresh->strategy == STRATEGY_OAUTH2_REFRESH_TOKEN;
    buf_printf(out, "grant_type=%s", renews ? "refresh_token" : "client_credentials");
    add_field(out, "client_id", json_str(yyjson_obj_get(material, "client_id")));
    add_field(out, "client_secret", json_str(yyjson_obj_get(material, "client_secret")));
    if (renews)
        add_field(out, "refresh_token", json_str(yyjson_obj_get(material, "refresh_token")));
    add_field(out, "scope", str_from(texts_join(&arena, refresh->scopes, " ")));
}

static struct minted refusal(struct arena *arena, const struct profile_refresh *refresh,
                             unsigned status, struct str code)
{
    static const char known[] = "temporarily_unavailable|server_error|invalid_grant|invalid_client|"
                                "invalid_request|invalid_scope|unauthorized_client|"
                                "unsupported_grant_type";
    enum { FIRST_LASTING = 2, INVALID_GRANT = 2 };
    int place = str_choice(known, code);
    struct minted out = {.recovery = MINT_FIX_CONFIGURATION};
    if (status >= 500 || status == 408 || status == 429 || (place >= 0 && place < FIRST_LASTING) ||
        (status == 200 && !code.len))
        out.recovery = MINT_RETRY;
    else if (place == INVALID_GRANT && refresh->strategy == STRATEGY_OAUTH2_REFRESH_TOKEN)
        out.recovery = MINT_REAUTHORIZE;
    out.code = place < 0 ? "oauth_failed" : arena_printf(arena, "oauth_%.*s", STR_ARG(code));
    out.error = arena_printf(arena, "the token endpoint answered %u with %s; %s", status,
                             place < 0 ? "no usable token" : code.ptr,
                             out.recovery == MINT_RETRY ? "it will be asked again"
                             : out.recovery == MINT_REAUTHORIZE
                                 ? "sign in again, and configure the new refresh_token"
                                 : "check the material, and the profile's token_url and scopes");
    return out;
}

/* Some servers write it as text. */
static uint64_t lifetime_of(yyjson_val *expires_in)
{
    uint64_t seconds = 0;
    if (yyjson_get_num(expires_in) > 0 && yyjson_get_num(expires_in) < LONGEST_LIFETIME_SECONDS)
        return (uint64_t)(yyjson_get_num(expires_in) * 1000);
    return str_to_u64(json_str(expires_in), LONGEST_LIFETIME_SECONDS, &seconds) ? seconds * 1000
                                                                                : 0;
}

struct minted oauth_read(struct arena *arena, const struct profile_refresh *refresh,
                         unsigned status, struct str body)
{
    yyjson_val *answer;
    struct err ignored;
    if (!json_parse(arena, body, &answer, &ignored))
        answer = NULL;
    struct minted out = {.value = json_str(yyjson_obj_get(answer, "access_token")),
                         .lifetime_ms = lifetime_of(yyjson_obj_get(answer, "expires_in"))};
    if (status != 200 || !out.value.len || strcspn(out.value.ptr, "\r\n") != out.value.len)
        out = refusal(arena, refresh, status, json_str(yyjson_obj_get(answer, "error")));
    struct str rotated = json_str(yyjson_obj_get(answer, "refresh_token"));
    if (status == 200 && rotated.len && refresh->strategy == STRATEGY_OAUTH2_REFRESH_TOKEN) {
        struct json material = json_object(arena);
        json_add_str(material, "refresh_token", rotated);
        out.material = json_freeze(material);
    }
    return out;
}

uint64_t mint_lifetime_ms(const struct profile_refresh *refresh, uint64_t told_ms)
{
    return told_ms ? size_min(told_ms, refresh->max_lifetime.ms) : refresh->max_lifetime.ms;
}

uint64_t mint_renewal_ms(const struct profile_refresh *refresh, uint64_t lifetime_ms)
{
    /* A token that lives little longer than the margin would be renewed without pause. */
    uint64_t margin_ms = size_min(refresh->refresh_before.ms, lifetime_ms - lifetime_ms / 4);
    return size_max(lifetime_ms - margin_ms, SOONEST_RENEWAL_MS);
}
