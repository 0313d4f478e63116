/* P-256 keys and signatures that need no start-up: BearSSL's deterministic ECDSA (RFC 6979) over
 * OpenSSL's point multiplication. BearSSL's own is ten times slower, and OpenSSL's ECDSA first
 * spends milliseconds loading its providers. For the loop's thread. */
#pragma once

#include "base/err.h"
#include "base/str.h"

#include <bearssl.h>

enum { P256_PRIVATE_SIZE = 32, P256_PUBLIC_SIZE = 65, P256_SIGNATURE_MAX = 72 };

struct p256_key {
    uint8_t private[P256_PRIVATE_SIZE];
    uint8_t public[P256_PUBLIC_SIZE]; /* uncompressed */
};

/* The curve, for BearSSL's signatures and key exchange. */
const br_ec_impl *p256_curve(void);

/* A br_ecdsa_sign that is OpenSSL's throughout, and faster once that has started, as it must for
 * the connection upstream. */
size_t p256_sign_handshake(const br_ec_impl *curve, const br_hash_class *hash, const void *digest,
                           const br_ec_private_key *private, void *signature);

MUST_USE bool p256_generate(struct p256_key *key, struct err *err);

/* ECDSA with SHA-256, as DER. Returns the length. */
size_t p256_sign(const struct p256_key *key, struct str message,
                 uint8_t signature[P256_SIGNATURE_MAX]);
