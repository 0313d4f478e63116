#include "net/p256.h"
#include "base/digest.h"

#define OPENSSL_SUPPRESS_DEPRECATED /* EVP would take longer to import a key than to sign */
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/obj_mac.h>
#include <stdlib.h>
#include <sys/random.h>

static const EC_GROUP *group(void)
{
    static EC_GROUP *p256;
    if (!p256 && !(p256 = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1)))
        abort(); /* out of memory */
    return p256;
}

/* Multiplies `base`, or the generator if that is NULL, in constant time. */
static bool multiply(uint8_t out[P256_PUBLIC_SIZE], const EC_POINT *base, const uint8_t *scalar,
                     size_t len)
{
    EC_POINT *product = EC_POINT_new(group());
    BIGNUM *secret = BN_bin2bn(scalar, (int)len, NULL);
    if (secret)
        BN_set_flags(secret, BN_FLG_CONSTTIME);
    bool ok =
        product && secret &&
        EC_POINT_mul(group(), product, base ? NULL : secret, base, base ? secret : NULL, NULL) &&
        EC_POINT_point2oct(group(), product, POINT_CONVERSION_UNCOMPRESSED, out, P256_PUBLIC_SIZE,
                           NULL) == P256_PUBLIC_SIZE;
    BN_clear_free(secret);
    EC_POINT_clear_free(product);
    return ok;
}

static size_t multiply_generator(unsigned char *out, const unsigned char *scalar, size_t len,
                                 int curve)
{
    (void)curve;
    if (!multiply(out, NULL, scalar, len))
        abort(); /* out of memory, which BearSSL has no way to hear */
    return P256_PUBLIC_SIZE;
}

/* The point is the peer's; decoding refuses one that is not on the curve. */
static uint32_t multiply_point(unsigned char *point, size_t point_len, const unsigned char *scalar,
                               size_t len, int curve)
{
    (void)curve;
    EC_POINT *base = EC_POINT_new(group());
    bool ok = base && point_len == P256_PUBLIC_SIZE && point[0] == POINT_CONVERSION_UNCOMPRESSED &&
              EC_POINT_oct2point(group(), base, point, point_len, NULL) &&
              multiply(point, base, scalar, len);
    EC_POINT_free(base);
    if (!ok)
        ERR_clear_error();
    return ok;
}

const br_ec_impl *p256_curve(void)
{
    static br_ec_impl curve;
    if (!curve.mulgen) {
        curve = br_ec_p256_m31;
        curve.mul = multiply_point;
        curve.mulgen = multiply_generator;
    }
    return &curve;
}

size_t p256_sign_handshake(const br_ec_impl *curve, const br_hash_class *hash, const void *digest,
                           const br_ec_private_key *private, void *signature)
{
    (void)curve;
    int digest_len = (int)(hash->desc >> BR_HASHDESC_OUT_OFF & BR_HASHDESC_OUT_MASK);
    EC_KEY *key = EC_KEY_new();
    BIGNUM *secret = BN_bin2bn(private->x, (int)private->xlen, NULL);
    unsigned len = 0;
    bool ok = key && secret && EC_KEY_set_group(key, group()) &&
              EC_KEY_set_private_key(key, secret) &&
              ECDSA_sign(0, digest, digest_len, signature, &len, key) == 1;
    BN_clear_free(secret);
    EC_KEY_free(key);
    if (!ok)
        ERR_clear_error();
    return ok ? len : 0;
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
    struct digest digest = digest_sha256(message);
    br_ec_private_key private = {BR_EC_secp256r1, (uint8_t *)key->private, sizeof key->private};
    return br_ecdsa_i31_sign_asn1(p256_curve(), &br_sha256_vtable, digest.bytes, &private,
                                  signature);
}
