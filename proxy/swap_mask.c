/* Keys that stand behind a mask (docs/srt.md). Nobody has said where in a request they belong, so
 * they go wherever the workload put them; and where they may not go, the mask does, harmlessly. */
#include "proxy/swap_parts.h"

bool swap_unmasks(const struct swap *swap, const struct keyring_key *key)
{
    return key && keyring_is_mask(key) && swap_is_bound(swap, key) &&
           (swap->route->secure || key->auth_style == AUTH_MASK_EVEN_PLAIN);
}

bool swap_unmasks_any(const struct swap *swap)
{
    FOR_EACH(key, swap->route->proxy->keyring->keys)
        if (swap_unmasks(swap, key))
            return true;
    return false;
}

const struct policy_endpoint *swap_mask_signing(struct swap *swap, const struct http_head *head)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    const struct http_field *field =
        keyring->keys.count ? http_find(&head->fields, STR("authorization")) : NULL;
    struct str scope = field ? field->value : STR(""), date, region, service;
    struct placeholder_found found;
    /* AWS4-HMAC-SHA256 Credential=KEY/DATE/REGION/SERVICE/aws4_request, ... */
    if (!str_starts(scope, STR("AWS4-HMAC-SHA256 ")) ||
        !placeholder_next(keyring, &scope, &found) || !swap_unmasks(swap, found.key) ||
        !str_eq(found.key->variable, STR("AWS_ACCESS_KEY_ID")) || !str_consume(&scope, STR("/")) ||
        !str_next(&scope, '/', &date) || !str_next(&scope, '/', &region) ||
        !str_next(&scope, '/', &service) || !str_consists_of(region, "-_") ||
        !str_consists_of(service, "-_"))
        return NULL;
    struct policy_endpoint *terms = ARENA_NEW(&swap->arena, struct policy_endpoint);
    terms->credential_signing = SIGNING_SIGV4;
    terms->signing_region = region;
    terms->signing_service = service;
    return terms;
}
