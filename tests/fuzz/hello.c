/* A ClientHello says the same however it is cut into reads and records, and its name is the one
 * that OpenSSL, as a server, sees. Our own server answers it, with a session to resume, and takes
 * nothing for data that a client with the keys did not seal. */
#include "net/tls_hello.h"
#include "proxy/ca.h"
#include "tests/fuzz/peer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

enum { RECORD_HEAD = 5, SESSION_AT = RECORD_HEAD + 4 + 2 + 32, SESSION_SIZE = 32 };

/* Starts an input that follows a true handshake. */
#define SEALED "sealed"

static void add_record(struct buf *out, struct str payload)
{
    buf_add(out, STR("\x16\x03\x01"));
    buf_add_char(out, (char)(payload.len >> 8));
    buf_add_char(out, (char)payload.len);
    buf_add(out, payload);
}

static void seed_hellos(void)
{
#define FILLER "0123456789abcdef0123456789abcdef"
#define START "\x03\x03" FILLER "\0\0\x04\xc0\x2b\x13\x01\x01\0"
    fuzz_seed(STR(START));
    fuzz_seed(STR(START "\0\x39"
                        "\0\0\0\x0d\0\x0b\0\0\x08"
                        "api.test"
                        "\0\x10\0\x13\0\x11\x08http/1.1\x02h2\x04smtp"
                        "\0\x0a\0\x04\0\x02\0\x17"
                        "\0\x2b\0\x05\x04\x03\x04\x03\x03"));
    fuzz_seed(STR("\x16\x03\x01\0\x2f\x01\0\0\x2b" START));
    /* With a ClientKeyExchange, a ChangeCipherSpec and a Finished after it. */
    fuzz_seed(STR("\x16\x03\x01\0\x39\x01\0\0\x35" START "\0\x08\0\x0d\0\x04\0\x02\x04\x03"
                  "\x16\x03\x03\0\x46\x10\0\0\x42\x41\x04" FILLER FILLER
                  "\x14\x03\x03\0\x01\x01\x16\x03\x03\0\x20" FILLER));
#define RESUMING "\x03\x03" FILLER "\x20" FILLER "\0\x04\xc0\x2b\xcc\xa9\x01\0"
#define OFFER(two_letters) "\0\x10\0\x05\0\x03\x02" two_letters
    fuzz_seed(STR(RESUMING "\0\x09" OFFER("xy")));
    fuzz_seed(STR(RESUMING "\0\x12" OFFER("h2") OFFER("xy")));
    /* With a short record length, and with a TLS 1.3 key share. */
    fuzz_seed(STR(START "\0\x0d\0\x01\0\x01\x01\0\x0d\0\x04\0\x02\x04\x03"));
    fuzz_seed(STR(START "\0\x4a\0\x2b\0\x03\x02\x03\x04\0\x0a\0\x04\0\x02\0\x1d"
                        "\0\x0d\0\x04\0\x02\x04\x03\0\x10\0\x05\0\x03\x02h2"
                        "\0\x33\0\x26\0\x24\0\x1d\0\x20" FILLER));
    fuzz_seed(STR(SEALED "\x17\x03\x03\0\x20" FILLER));
    fuzz_seed(STR(SEALED "\x15\x03\x03\0\x02\x01\0"));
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

static struct stream *accept_as_proxy(struct peer *peer, const struct tls_hello *hello)
{
    static struct ca *ca;
    static struct tls_server *server;
    struct err err;
    if (!server) {
        CHECK((ca = ca_new(0, &err)));
        server = tls_server_new();
    }
    const char *protocol = tls_hello_choose(hello, TLS_ALPN_HTTP1 | TLS_ALPN_HTTP2);
    if (!protocol && hello->other_protocol[0])
        protocol = hello->other_protocol;
    return tls_accept(server, peer_start(peer), hello, ca_identity(ca, STR("a.test"), 0, &err),
                      protocol);
}

static struct str take_flight(SSL *client, struct buf *wire)
{
    buf_clear(wire);
    int len = BIO_pending(SSL_get_wbio(client));
    wire->len = (size_t)BIO_read(SSL_get_wbio(client), buf_reserve(wire, (size_t)len), len);
    return buf_str(wire);
}

/* The first call makes the session, and later ones resume it. */
static SSL_SESSION *session;

/* A real client sends these bytes sealed, and then as they are. */
static void send_after_handshake(struct str bytes)
{
    static SSL_CTX *context;
    if (!context)
        context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_max_proto_version(client, TLS1_2_VERSION);
    SSL_set_session(client, session);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    AUTO_BUF struct buf wire = {0}, heard = {0}, got = {0};
    struct peer peer = {.step = 16 * trickle_step(bytes), .heard = &heard};
    struct tls_hello hello;
    struct stream *stream = NULL;
    while (SSL_connect(client) != 1) {
        struct str flight = take_flight(client, &wire);
        CHECK(stream || tls_hello_read(flight, &hello) == TLS_HELLO_OK);
        stream = stream ?: accept_as_proxy(&peer, &hello);
        peer_send(&peer, flight);
        CHECK(BIO_write(SSL_get_rbio(client), heard.ptr, (int)heard.len) > 0);
        buf_clear(&heard);
    }
    CHECK(!session || SSL_session_reused(client));
    session = session ?: SSL_get1_session(client);
    CHECK(SSL_write(client, bytes.ptr, (int)bytes.len) > 0);
    take_flight(client, &wire);
    buf_add(&wire, bytes);
    peer.hung_up = true;
    peer_send(&peer, buf_str(&wire));
    CHECK_INT(peer_read_all(stream, &got), STREAM_FAILED);
    CHECK_STR(buf_str(&got), bytes);
    stream_abort(stream);
    peer_hang_up(&peer);
    SSL_set_shutdown(client, SSL_SENT_SHUTDOWN); /* or the session would be spent */
    SSL_free(client);
}

/* A session's id of the full size becomes the one that the server knows. */
static void ask_our_server(struct str wire)
{
    if (!session)
        send_after_handshake(STR(SEALED));
    AUTO_BUF struct buf resuming = {0}, got = {0};
    buf_add(&resuming, wire);
    if (wire.len > SESSION_AT + SESSION_SIZE && wire.ptr[SESSION_AT] == SESSION_SIZE)
        memcpy(resuming.ptr + SESSION_AT + 1, SSL_SESSION_get_id(session, NULL), SESSION_SIZE);
    struct tls_hello hello;
    if (tls_hello_read(buf_str(&resuming), &hello) != TLS_HELLO_OK)
        return;
    struct peer peer = {.step = SIZE_MAX, .hung_up = true};
    struct stream *stream = accept_as_proxy(&peer, &hello);
    peer_send(&peer, buf_str(&resuming));
    CHECK_INT(stream_established(stream), STREAM_FAILED);
    peer_read_all(stream, &got);
    CHECK(!got.len);
    stream_abort(stream);
    peer_hang_up(&peer);
}

FUZZ(hello, "", seed_hellos)
{
    struct str forged = input;
    if (str_consume(&forged, STR(SEALED)) && forged.len) {
        send_after_handshake(forged);
        return;
    }
    struct tls_hello hello, again;
    if (read_hello(input, &hello) == TLS_HELLO_OK) {
        ask_openssl(input, &hello);
        ask_our_server(input);
    }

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
    ask_our_server(buf_str(&whole));
}
