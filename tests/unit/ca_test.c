#include "proxy/ca.h"
#include "tests/unit/check.h"

#include <openssl/x509v3.h>

static const time_t day = (time_t)24 * 60 * 60, start = 1800000000;

static X509 *parse(struct str der)
{
    const uint8_t *at = (const uint8_t *)der.ptr;
    X509 *certificate = d2i_X509(NULL, &at, (long)der.len);
    CHECK(certificate && at == (const uint8_t *)der.ptr + der.len);
    return certificate;
}

/* OpenSSL's strictest verdict on `der` as the server `host`. */
static int verdict(const struct ca *ca, struct str der, const char *host, time_t now)
{
    AUTO_BUF struct buf root_der = {0};
    struct str pem = ca_pem(ca);
    CHECK(trust_next_certificate(&pem, &root_der));
    X509 *root = parse(buf_str(&root_der)), *leaf = parse(der);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    CHECK(X509_STORE_add_cert(store, root) && X509_STORE_CTX_init(context, store, leaf, NULL));
    X509_VERIFY_PARAM *rules = X509_STORE_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_VERIFY_PARAM_set_purpose(rules, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    X509_VERIFY_PARAM_set_time(rules, now);
    CHECK(X509_VERIFY_PARAM_set1_ip_asc(rules, host) ||
          X509_VERIFY_PARAM_set1_host(rules, host, 0));
    int result = X509_verify_cert(context) == 1 ? X509_V_OK : X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    X509_free(root);
    X509_free(leaf);
    return result;
}

static struct str issue(struct ca *ca, const char *host, time_t now)
{
    struct err err;
    const struct tls_identity *identity = ca_identity(ca, str_from(host), now, &err);
    CHECK(identity);
    return identity->certificate;
}

TEST(leaves_pass_strict_verification_for_their_host_alone)
{
    char longest[254] = {0};
    for (size_t i = 0; i < 253; i++)
        longest[i] = i % 50 == 49 ? '.' : 'a';
    const char *hosts[] = {"api.example.test", "nas", "192.0.2.7", "2001:db8::1", longest};
    struct err err;
    struct ca *ca = ca_new(start, &err), *other = ca_new(start, &err);
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
        struct str der = issue(ca, hosts[i], start);
        CHECK_INT(verdict(ca, der, hosts[i], start), X509_V_OK);
        CHECK_INT(verdict(ca, der, "other.test", start), X509_V_ERR_HOSTNAME_MISMATCH);
        CHECK(verdict(other, der, hosts[i], start) != X509_V_OK);
    }
    CHECK_INT(verdict(ca, issue(ca, "dot.test.", start), "dot.test", start), X509_V_OK);
    ca_free(ca);
    ca_free(other);
}

TEST(leaves_stay_valid_wherever_the_clock_goes)
{
    struct err err;
    struct ca *ca = ca_new(start, &err);
    const int days[] = {0, 10, 26, 27, 28, 29, 400, 3, -2, -3000, 9000};
    for (size_t i = 0; i < ARRAY_LEN(days); i++) {
        time_t now = start + days[i] * day;
        struct str der = issue(ca, "a.test", now);
        CHECK_INT(verdict(ca, der, "a.test", now - day / 2), X509_V_OK);
        CHECK_INT(verdict(ca, der, "a.test", now + day / 2), X509_V_OK);
    }
    ca_free(ca);
}

TEST(the_cache_keeps_recent_leaves_and_drops_the_rest)
{
    struct err err;
    struct ca *ca = ca_new(start, &err);
    AUTO_BUF struct buf busy = {0};
    AUTO_BUF struct buf idle = {0};
    buf_add(&busy, issue(ca, "busy.test", start));
    buf_add(&idle, issue(ca, "idle.test", start));
    for (int i = 0; i < 1030; i++) {
        char host[32];
        CHECK(snprintf(host, sizeof host, "host%d.test", i) > 0);
        issue(ca, host, start);
        CHECK(str_eq(issue(ca, "busy.test", start + i), buf_str(&busy)));
    }
    CHECK(!str_eq(issue(ca, "idle.test", start + 1), buf_str(&idle)));
    ca_free(ca);
}

TEST(refuses_what_is_not_a_host_name)
{
    struct err err;
    struct ca *ca = ca_new(start, &err);
    const struct str names[] = {STR(""), STR("."), STR("*.test"), STR("a\0b"), STR(".a"), STR("é")};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        CHECK(!ca_identity(ca, names[i], start, &err));
    CHECK_CONTAINS(err.text, "not a host name");
    ca_free(ca);
}

TEST(the_java_store_holds_the_authority_and_each_sound_root)
{
    struct err err;
    struct ca *ca = ca_new(start, &err), *root = ca_new(start, &err);
    AUTO_BUF struct buf pem = {0};
    AUTO_BUF struct buf store = {0};
    AUTO_BUF struct buf der = {0};
    buf_printf(&pem, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n%.*s",
               STR_ARG(ca_pem(root)));
    ca_java_store(ca, buf_str(&pem), &store);
    CHECK(str_starts(buf_str(&store), STR("\xfe\xed\xfe\xed\0\0\0\2\0\0\0\2")));
    for (int i = 0; i < 2; i++) {
        struct str text = ca_pem(i ? ca : root);
        CHECK(trust_next_certificate(&text, &der) && str_contains(buf_str(&store), buf_str(&der)));
    }
    ca_free(ca);
    ca_free(root);
}
