#include "base/digest.h"

#include "base/buf.h"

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

struct digest_text digest_hex(struct str data)
{
    AUTO_BUF struct buf hex = {0};
    struct digest digest = digest_sha256(data);
    buf_add_hex(&hex, digest.bytes, sizeof digest.bytes);
    struct digest_text out;
    memcpy(out.text, buf_cstr(&hex), sizeof out.text);
    return out;
}
