/* Signs a request afresh for AWS. The client could only sign it with placeholders. */
#include "proxy/swap_parts.h"

#include "providers/sigv4.h"

#include <bearssl.h>

#define UNSIGNED_CHUNKS "STREAMING-UNSIGNED-PAYLOAD-TRAILER"

struct aws_signer {
    struct sigv4 how; /* with no payload if the body is to be hashed */
    br_sha256_context hash;
};

static struct str value_of(const struct http_head *head, struct str name)
{
    const struct http_field *field = http_find(&head->fields, name);
    return field ? field->value : STR("");
}

static const struct keyring_key *key_of(const struct keyring *keyring, uint32_t provider,
                                        struct str variable)
{
    FOR_EACH(key, keyring->keys)
        if (key->provider == provider && str_eq(key->variable, variable))
            return key;
    return NULL;
}

/* A key of the provider that the client signed as, or else of the first that can sign here. */
static bool choose_provider(struct swap *swap, struct str authorization, uint32_t *provider)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    struct placeholder_found found;
    if (placeholder_next(keyring, &authorization, &found)) {
        *provider = found.key ? found.key->provider : 0;
        return swap_use(swap, found.key);
    }
    FOR_EACH(key, keyring->keys)
        if (str_eq(key->variable, STR("AWS_SECRET_ACCESS_KEY")) && swap_is_bound(swap, key)) {
            *provider = key->provider;
            return true;
        }
    return swap_refuse(swap, REFUSAL_KEY_UNAVAILABLE,
                       "requests to this endpoint are signed, but no provider with AWS keys is "
                       "bound to it; attach one");
}

static bool take_key(struct swap *swap, const struct keyring_key *key, struct str *value)
{
    if (!key)
        return swap_refuse(swap, REFUSAL_KEY_UNAVAILABLE,
                           "the provider lacks one of the two AWS keys; add it with 'ultari "
                           "provider update'");
    *value = arena_str(&swap->arena, key->value);
    return swap_use(swap, key);
}

static bool take_keys(struct swap *swap, uint32_t provider, struct sigv4 *how)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    const struct keyring_key *token = key_of(keyring, provider, STR("AWS_SESSION_TOKEN"));
    return take_key(swap, key_of(keyring, provider, STR("AWS_ACCESS_KEY_ID")), &how->access_key) &&
           take_key(swap, key_of(keyring, provider, STR("AWS_SECRET_ACCESS_KEY")),
                    &how->secret_key) &&
           (!token || !token->value.len || take_key(swap, token, &how->session_token));
}

static bool choose_payload(struct swap *swap, enum policy_signing mode,
                           const struct http_head *head, struct sigv4 *how)
{
    struct str stated = value_of(head, STR(SIGV4_PAYLOAD_FIELD));
    how->states_payload = stated.len > 0;
    /* The word says how the body is framed, so it has to stay whatever the mode. */
    if (str_eq(stated, STR(UNSIGNED_CHUNKS)) && mode != SIGNING_SIGV4_BODY) {
        how->payload = STR(UNSIGNED_CHUNKS);
        return true;
    }
    if (str_starts(stated, STR("STREAMING-")))
        return swap_refuse(swap, REFUSAL_KEY_UNSIGNABLE,
                           "a body sent in aws-chunked form cannot be signed again; have the "
                           "client send it whole, or unsigned under 'credential_signing: sigv4'");
    bool unsigned_by_client =
        stated.len ? str_eq(stated, STR(SIGV4_UNSIGNED)) : head->framing == HTTP_BODY_STREAMED;
    if (mode == SIGNING_SIGV4_NO_BODY || (mode == SIGNING_SIGV4 && unsigned_by_client))
        how->payload = STR(SIGV4_UNSIGNED);
    swap->wants_body = !how->payload.len;
    return true;
}

bool swap_aws_begin(struct swap *swap, const struct policy_endpoint *endpoint,
                    struct http_head *head)
{
    struct aws_signer *aws = swap->aws = ARENA_NEW(&swap->arena, struct aws_signer);
    struct str authorization = value_of(head, STR("authorization"));
    struct str region = endpoint->signing_region;
    if (!region.len)
        region = sigv4_region(host_str(&swap->route->host), authorization);
    aws->how.region = arena_str(&swap->arena, region);
    aws->how.service = arena_str(&swap->arena, endpoint->signing_service);
    br_sha256_init(&aws->hash);

    uint32_t provider = 0;
    if (!choose_provider(swap, authorization, &provider) || !take_keys(swap, provider, &aws->how) ||
        !choose_payload(swap, endpoint->credential_signing, head, &aws->how))
        return false;
    sigv4_strip(&head->fields);
    return true;
}

void swap_aws_add_body(struct swap *swap, struct str piece)
{
    br_sha256_update(&swap->aws->hash, piece.ptr, piece.len);
}

bool swap_aws_sign(struct swap *swap, struct http_head *head)
{
    struct sigv4 *how = &swap->aws->how;
    struct err *why = &swap->route->proxy->err;
    if (!how->payload.len) {
        uint8_t digest[br_sha256_SIZE];
        br_sha256_out(&swap->aws->hash, digest);
        AUTO_BUF struct buf hex = {0};
        buf_add_hex(&hex, digest, sizeof digest);
        how->payload = arena_str(&swap->arena, buf_str(&hex));
    }
    how->time = time(NULL);
    return sigv4_sign(how, &swap->arena, head, why) ||
           swap_refuse(swap, REFUSAL_TOO_LARGE, why->text);
}
