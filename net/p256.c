#include "net/p256.h"

#include <openssl/ec.h>
#include <openssl/obj_mac.h>
#include <stdlib.h>
#include <sys/random.h>

static size_t multiply_generator(unsigned char *out, const unsigned char *scalar, size_t len,
                                 int curve)
{
    (void)curve;
    static EC_GROUP *group;
    if (!group)
        group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = group ? EC_POINT_new(group) : NULL;
    BIGNUM *secret = BN_bin2bn(scalar, (int)len, NULL);
    if (!point || !secret)
        abort(); /* out of memory */
    BN_set_flags(secret, BN_FLG_CONSTTIME);
    if (!EC_POINT_mul(group, point, secret, NULL, NULL, NULL) ||
        EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, out, P256_PUBLIC_SIZE,
                           NULL) != P256_PUBLIC_SIZE)
        abort();
    BN_clear_free(secret);
    EC_POINT_clear_free(point);
    return P256_PUBLIC_SIZE;
}

const br_ec_impl *p256_curve(void)
{
    static br_ec_impl curve;
    if (!curve.mulgen) {
        curve = br_ec_p256_m31;
        curve.mulgen = multiply_generator;
    }
    return &curve;
}

bool p256_generate(struct p256_key *key, struct err *err)
{
    uint8_t seed[32];
    if (getrandom(seed, sizeof seed, 0) != (ssize_t)sizeof seed)
        return fail_errno(err, "cannot get random bytes for a key");
    br_hmac_drbg_context random;
    br_hmac_drbg_init(&random, &br_sha256_vtable, seed, sizeof seed);
    br_ec_private_key private;
    br_ec_keygen(&random.vtable, p256_curve(), &private, key->private, BR_EC_secp256r1);
    br_ec_compute_pub(p256_curve(), NULL, key->public, &private);
    explicit_bzero(seed, sizeof seed);
    explicit_bzero(&random, sizeof random);
    return true;
}

size_t p256_sign(const struct p256_key *key, struct str message,
                 uint8_t signature[P256_SIGNATURE_MAX])
{
    uint8_t digest[br_sha256_SIZE];
    br_sha256_context hash;
    br_sha256_init(&hash);
    br_sha256_update(&hash, message.ptr, message.len);
    br_sha256_out(&hash, digest);
    br_ec_private_key private = {BR_EC_secp256r1, (uint8_t *)key->private, sizeof key->private};
    return br_ecdsa_i31_sign_asn1(p256_curve(), &br_sha256_vtable, digest, &private, signature);
}
