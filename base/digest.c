#include "base/digest.h"

#include <bearssl.h>

struct digest digest_sha256(struct str data)
{
    struct digest digest;
    br_sha256_context sha;
    br_sha256_init(&sha);
    br_sha256_update(&sha, data.ptr, data.len);
    br_sha256_out(&sha, digest.bytes);
    explicit_bzero(&sha, sizeof sha);
    return digest;
}

struct digest digest_hmac_sha256(struct str key, struct str data)
{
    struct digest digest;
    br_hmac_key_context keyed;
    br_hmac_context hmac;
    br_hmac_key_init(&keyed, &br_sha256_vtable, key.len ? key.ptr : "", key.len);
    br_hmac_init(&hmac, &keyed, 0);
    br_hmac_update(&hmac, data.ptr, data.len);
    br_hmac_out(&hmac, digest.bytes);
    explicit_bzero(&keyed, sizeof keyed);
    explicit_bzero(&hmac, sizeof hmac);
    return digest;
}
