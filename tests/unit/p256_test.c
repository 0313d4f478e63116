#include "net/p256.h"
#include "tests/unit/check.h"

static bool exchange(const br_ec_impl *curve, uint8_t *point, size_t len,
                     const struct p256_key *key)
{
    return curve->mul(point, len, key->private, sizeof key->private, BR_EC_secp256r1);
}

TEST(agrees_with_bearssls_own_curve)
{
    struct err err;
    struct p256_key ours, theirs;
    CHECK(p256_generate(&ours, &err) && p256_generate(&theirs, &err));
    CHECK(memcmp(ours.private, theirs.private, sizeof ours.private) != 0);
    CHECK(exchange(p256_curve(), theirs.public, P256_PUBLIC_SIZE, &ours));
    CHECK(exchange(&br_ec_p256_m31, ours.public, P256_PUBLIC_SIZE, &theirs));
    CHECK(memcmp(ours.public, theirs.public, P256_PUBLIC_SIZE) == 0);
}

TEST(refuses_a_point_that_is_not_on_the_curve)
{
    struct err err;
    struct p256_key key;
    CHECK(p256_generate(&key, &err));
    uint8_t infinity[] = {0};
    CHECK(!exchange(p256_curve(), infinity, sizeof infinity, &key));
    key.public[P256_PUBLIC_SIZE - 1] ^= 1;
    CHECK(!exchange(p256_curve(), key.public, P256_PUBLIC_SIZE, &key));
}
