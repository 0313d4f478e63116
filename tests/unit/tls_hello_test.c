#include "base/buf.h"
#include "net/tls_hello.h"
#include "tests/unit/check.h"

#include <openssl/ssl.h>

/* The first flight of a real client. */
static void record_hello(struct buf *out, const char *name, int min_version, int max_version)
{
    static const char protocols[] = "\x08http/1.1\x0apostgresql\x02h2";
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    BIO *wire = BIO_new(BIO_s_mem());
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), wire);
    CHECK(SSL_set_min_proto_version(ssl, min_version) &&
          SSL_set_max_proto_version(ssl, max_version));
    CHECK(SSL_set_alpn_protos(ssl, (const uint8_t *)protocols, sizeof protocols - 1) == 0);
    CHECK(!name || SSL_set_tlsext_host_name(ssl, name));
    CHECK(SSL_connect(ssl) < 0);
    char *bytes;
    long len = BIO_get_mem_data(wire, &bytes);
    out->len = 0;
    buf_add(out, (struct str){bytes, (size_t)len});
    SSL_free(ssl);
    SSL_CTX_free(context);
}

TEST(reads_name_protocols_and_versions)
{
    AUTO_BUF struct buf wire = {0};
    struct tls_hello hello;
    record_hello(&wire, "Api.test", 0, 0);
    CHECK_INT(tls_hello_read(buf_str(&wire), &hello), TLS_HELLO_OK);
    CHECK_STR(hello.server_name, "Api.test");
    CHECK_STR(hello.other_protocol, "postgresql");
    CHECK(hello.offers_tls12 && hello.offers_tls13);
    CHECK_STR(tls_hello_choose(&hello, TLS_ALPN_HTTP1), "http/1.1");
    CHECK_STR(tls_hello_choose(&hello, TLS_ALPN_HTTP1 | TLS_ALPN_HTTP2), "h2");
    CHECK(!tls_hello_choose(&hello, 0));

    record_hello(&wire, NULL, TLS1_3_VERSION, 0);
    CHECK_INT(tls_hello_read(buf_str(&wire), &hello), TLS_HELLO_OK);
    CHECK(!hello.server_name[0] && !hello.offers_tls12 && hello.offers_tls13);

    record_hello(&wire, NULL, 0, TLS1_2_VERSION);
    CHECK_INT(tls_hello_read(buf_str(&wire), &hello), TLS_HELLO_OK);
    CHECK(hello.offers_tls12 && !hello.offers_tls13);
}

TEST(waits_for_a_hello_split_over_records_and_reads)
{
    AUTO_BUF struct buf whole = {0};
    AUTO_BUF struct buf split = {0};
    record_hello(&whole, "api.test", 0, 0);
    for (struct str rest = str_skip(buf_str(&whole), 5); rest.len > 0;) {
        struct str piece = str_head(rest, 1 + check_random_below(40));
        buf_add(&split, STR("\x16\x03\x01\0"));
        buf_add_char(&split, (char)piece.len);
        buf_add(&split, piece);
        rest = str_skip(rest, piece.len);
    }
    struct tls_hello hello;
    for (size_t len = 0; len < split.len; len++)
        CHECK_INT(tls_hello_read(str_head(buf_str(&split), len), &hello), TLS_HELLO_PARTIAL);
    CHECK_INT(tls_hello_read(buf_str(&split), &hello), TLS_HELLO_OK);
    CHECK_STR(hello.server_name, "api.test");
}

TEST(refuses_other_protocols_bad_names_and_endless_hellos)
{
    struct tls_hello hello;
    CHECK_INT(tls_hello_read(STR("G"), &hello), TLS_HELLO_NOT_TLS);
    CHECK_INT(tls_hello_read(STR("\x16\x01"), &hello), TLS_HELLO_NOT_TLS);

    AUTO_BUF struct buf wire = {0};
    record_hello(&wire, "a\nb.test", 0, 0);
    CHECK_INT(tls_hello_read(buf_str(&wire), &hello), TLS_HELLO_INVALID);

    wire.len = 0;
    while (wire.len < TLS_HELLO_MAX)
        buf_add(&wire, STR("\x16\x03\x01\x00\x04\x01\xff\xff\xff"));
    CHECK_INT(tls_hello_read(buf_str(&wire), &hello), TLS_HELLO_INVALID);
}

static enum tls_hello_status read_with_extensions(struct str extensions)
{
    AUTO_BUF struct buf wire = {0};
    buf_add(&wire, STR("\x16\x03\x03\0?\x01\0\0?\x03\x03"
                       "0123456789abcdef0123456789abcdef"
                       "\0\0\x02\xc0\x2b\x01\0\0"));
    buf_add_char(&wire, (char)extensions.len);
    buf_add(&wire, extensions);
    wire.ptr[4] = (char)(wire.len - 5);
    wire.ptr[8] = (char)(wire.len - 9);
    return tls_hello_read(buf_str(&wire), &(struct tls_hello){0});
}

TEST(refuses_a_second_list_of_protocols)
{
#define OFFER(two_letters) "\0\x10\0\x05\0\x03\x02" two_letters
    CHECK_INT(read_with_extensions(STR(OFFER("h2"))), TLS_HELLO_OK);
    CHECK_INT(read_with_extensions(STR(OFFER("h2") OFFER("xy"))), TLS_HELLO_INVALID);
}

TEST(a_damaged_hello_never_yields_an_unprintable_name)
{
    AUTO_BUF struct buf wire = {0};
    record_hello(&wire, "api.test", 0, TLS1_2_VERSION);
    for (int round = 0; round < 10000; round++) {
        size_t at = check_random_below(wire.len);
        char original = wire.ptr[at];
        wire.ptr[at] = (char)check_random();
        struct tls_hello hello;
        if (tls_hello_read(buf_str(&wire), &hello) == TLS_HELLO_OK)
            for (const char *c = hello.server_name; *c; c++)
                CHECK(*c > ' ' && *c <= '~');
        wire.ptr[at] = original;
    }
}
