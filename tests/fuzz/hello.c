/* A ClientHello says the same however it is cut into reads and records, and its name is the one
 * that OpenSSL, as a server, sees. */
#include "net/tls_hello.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

enum { RECORD_HEAD = 5 };

static void add_record(struct buf *out, struct str payload)
{
    buf_add(out, STR("\x16\x03\x01"));
    buf_add_char(out, (char)(payload.len >> 8));
    buf_add_char(out, (char)payload.len);
    buf_add(out, payload);
}

static void seed_hellos(void)
{
#define START \
    "\x03\x03" \
    "0123456789abcdef0123456789abcdef" \
    "\0\0\x04\xc0\x2b\x13\x01\x01\0"
    fuzz_seed(STR(START));
    fuzz_seed(STR(START "\0\x39"
                        "\0\0\0\x0d\0\x0b\0\0\x08"
                        "api.test"
                        "\0\x10\0\x13\0\x11\x08http/1.1\x02h2\x04smtp"
                        "\0\x0a\0\x04\0\x02\0\x17"
                        "\0\x2b\0\x05\x04\x03\x04\x03\x03"));
    fuzz_seed(STR("\x16\x03\x01\0\x2f\x01\0\0\x2b" START));
}

static int compare_name(SSL *ssl, UNUSED int *alert, void *ours)
{
    const uint8_t *body;
    size_t len = 0;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &body, &len))
        body = NULL;
    /* Two lengths and a type come first. */
    CHECK_STR(str_skip((struct str){(const char *)body, len}, 5), (const char *)ours);
    return SSL_CLIENT_HELLO_ERROR;
}

static void ask_openssl(struct str wire, struct tls_hello *hello)
{
    static SSL_CTX *context;
    if (!context)
        context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_client_hello_cb(context, compare_name, hello->server_name);
    SSL *ssl = SSL_new(context);
    SSL_set_bio(ssl, BIO_new_mem_buf(wire.ptr, (int)wire.len), BIO_new(BIO_s_null()));
    CHECK(SSL_accept(ssl) <= 0);
    SSL_free(ssl);
    ERR_clear_error();
}

static enum tls_hello_status read_hello(struct str wire, struct tls_hello *hello)
{
    struct tls_hello early;
    enum tls_hello_status status = tls_hello_read(wire, hello);
    enum tls_hello_status before = tls_hello_read(str_head(wire, wire.len * 3 / 4), &early);
    CHECK(before == status || before == TLS_HELLO_PARTIAL);
    if (status != TLS_HELLO_OK)
        return status;
    for (const char *c = hello->server_name; *c; c++)
        CHECK(*c > ' ' && *c <= '~');
    return status;
}

FUZZ(hello, "", seed_hellos)
{
    struct tls_hello hello, again;
    if (read_hello(input, &hello) == TLS_HELLO_OK)
        ask_openssl(input, &hello);

    /* The input is also taken for the message's body, so that the outer lengths are right. */
    AUTO_BUF struct buf message = {0}, whole = {0}, split = {0};
    input = str_head(input, TLS_HELLO_MAX / (RECORD_HEAD + 2));
    buf_add(&message, (struct str){(char[]){1, 0, (char)(input.len >> 8), (char)input.len}, 4});
    buf_add(&message, input);
    add_record(&whole, buf_str(&message));
    size_t step = trickle_step(input);
    for (struct str rest = buf_str(&message); rest.len; rest = str_skip(rest, step))
        add_record(&split, str_head(rest, step));
    enum tls_hello_status status = read_hello(buf_str(&whole), &hello);
    CHECK(status != TLS_HELLO_PARTIAL);
    CHECK_INT(read_hello(buf_str(&split), &again), status);
    if (status != TLS_HELLO_OK)
        return;
    CHECK_STR(again.server_name, hello.server_name);
    CHECK_INT(again.protocols, hello.protocols);
    ask_openssl(buf_str(&whole), &hello);
}
