/* SHA-256 and its HMAC, of bytes in one piece. */
#pragma once

#include "base/str.h"

struct digest {
    char bytes[32];
};

struct digest digest_sha256(struct str data);
struct digest digest_hmac_sha256(struct str key, struct str data);

/* SHA-256 in lower-case hexadecimal. */
struct digest_text {
    char text[65];
};
struct digest_text digest_hex(struct str data);

static inline struct str digest_str(const struct digest *digest)
{
    return (struct str){digest->bytes, sizeof digest->bytes};
}
