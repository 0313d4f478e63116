#include "base/file.h"
#include "net/relay.h"
#include "net/stream_kind.h"
#include "net/tls_engine.h"
#include "proxy/ca.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <fcntl.h>
#include <malloc.h>
#include <openssl/crypto.h>

/* The product's client offers both versions, so its server's choice is steered by the hello. */
enum engine { BEARSSL, OPENSSL, ENGINES };

static struct ca *ca;
static struct tls_server *server;
static struct tls_client *client;
static char bundle_path[4096];

static void write_bundle(struct str pem)
{
    AUTO_CLOSE int fd = open(bundle_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(fd_write_all(fd, pem));
}

static void set_up(void)
{
    struct err err;
    ca = ca_new(time(NULL), &err);
    CHECK(snprintf(bundle_path, sizeof bundle_path, "%s/bundle.pem", check_tmpdir()) > 0);
    write_bundle(ca_pem(ca));
    server = tls_server_new();
    client = tls_client_new(&(struct trust){.file = bundle_path});
}

static struct stream *accept_as(struct stream *transport, enum engine engine, const char *name,
                                time_t now)
{
    struct str data;
    struct tls_hello hello;
    RUN_UNTIL(stream_read_more(transport, queue_len(&transport->in), &data) == STREAM_OK &&
              tls_hello_read(data, &hello) == TLS_HELLO_OK);
    hello.offers_tls12 &= engine == BEARSSL;
    struct err err;
    return tls_accept(server, transport, &hello, ca_identity(ca, str_from(name), now, &err),
                      tls_hello_choose(&hello, TLS_ALPN_HTTP1));
}

static struct stream_pair shake_hands(enum engine engine, const char *asked, const char *presented,
                                      time_t now)
{
    struct stream_pair pair = test_stream_pair();
    pair.near = tls_connect(client, pair.near, str_from(asked), 443, "h2,http/1.1");
    stream_write(pair.near, STR("early"));
    pair.far = accept_as(pair.far, engine, presented, now);
    RUN_UNTIL(stream_established(pair.near) != STREAM_AGAIN &&
              stream_established(pair.far) != STREAM_AGAIN);
    return pair;
}

static struct stream_pair connected(enum engine engine)
{
    struct stream_pair pair = shake_hands(engine, "a.test", "a.test", time(NULL));
    CHECK_STR(str_from(stream_error(pair.near)), "");
    test_expect(pair.far, "early");
    return pair;
}

static void expect_refusal(const char *asked, const char *presented, time_t now, const char *why)
{
    struct stream_pair pair = shake_hands(BEARSSL, asked, presented, now);
    CHECK_CONTAINS(stream_error(pair.near), why);
    CHECK_CONTAINS(stream_error(pair.far), "alert");
    AUTO_BUF struct buf got = {0};
    CHECK(test_drain(pair.far, &got) == STREAM_FAILED && got.len == 0);
    test_release(pair);
}

TEST(carries_bulk_each_way_across_a_half_close)
{
    set_up();
    for (enum engine engine = 0; engine < ENGINES; engine++) {
        struct stream_pair pair = connected(engine);
        CHECK_STR(stream_protocol(pair.near), "http/1.1");
        CHECK_STR(stream_protocol(pair.far), "http/1.1");
        test_transfer(pair.far, pair.near, 8 << 20);
        test_transfer(pair.near, pair.far, 8 << 20);
        test_release(pair);
    }
}

TEST(tells_a_close_from_a_cut_from_an_abort)
{
    set_up();
    const struct {
        void (*end)(struct stream *);
        enum stream_status seen;
    } endings[] = {
        {stream_close, STREAM_END}, {stream_cut, STREAM_CUT}, {stream_abort, STREAM_FAILED}};
    for (size_t i = 0; i < ARRAY_LEN(endings) * 2 * ENGINES; i++) {
        struct stream_pair pair = connected(i % ENGINES);
        if (i / ENGINES % 2)
            pair = (struct stream_pair){pair.far, pair.near};
        size_t how = i / ENGINES / 2;
        stream_write(pair.far, STR("last words"));
        endings[how].end(pair.far);
        AUTO_BUF struct buf got = {0};
        CHECK_INT(test_drain(pair.near, &got), endings[how].seen);
        CHECK_STR(buf_str(&got), "last words");
        test_release(
            (struct stream_pair){pair.near, endings[how].end == stream_cut ? pair.far : NULL});
    }
}

TEST(a_forged_or_unfinished_record_is_a_failure)
{
    set_up();
    const struct str records[] = {STR("\x17\x03\x03\x00\x20"
                                      "0123456789abcdef0123456789abcdef"),
                                  STR("\x17\x03\x03\x00\x20"
                                      "012"),
                                  STR("\x17\x03"), STR("\x17\x03\x03\xff\xff")};
    for (size_t i = 0; i < ARRAY_LEN(records) * ENGINES; i++) {
        struct stream_pair pair = connected(i % ENGINES);
        stream_write(pair.near->transport, records[i / ENGINES]);
        stream_cut(pair.near);
        AUTO_BUF struct buf got = {0};
        CHECK(test_drain(pair.far, &got) == STREAM_FAILED && got.len == 0);
        test_release(pair);
    }
}

TEST(verifies_the_name_or_address_and_the_dates)
{
    set_up();
    time_t now = time(NULL), year = (time_t)365 * 24 * 60 * 60;
    const char *good[] = {"192.0.2.1", "2001:db8::1", "a.test."};
    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        struct stream_pair pair = shake_hands(BEARSSL, good[i], good[i], now);
        test_expect(pair.far, "early");
        test_release(pair);
    }
    expect_refusal("b.test", "a.test", now, "hostname mismatch; connect by a name");
    expect_refusal("192.0.2.2", "192.0.2.1", now, "IP address mismatch");
    /* With the dot it is a name, which this certificate has only as its common name. */
    expect_refusal("192.0.2.1.", "192.0.2.1", now, "subjectAltName");
    expect_refusal("old.test", "old.test", now - year, "has expired; check this host's clock");

    const char *matching_any[] = {"", ".test"};
    for (size_t i = 0; i < ARRAY_LEN(matching_any); i++) {
        struct stream_pair pair = test_stream_pair();
        pair.near = tls_connect(client, pair.near, str_from(matching_any[i]), 443, NULL);
        CHECK_INT(stream_established(pair.near), STREAM_FAILED);
        test_release(pair);
    }
}

TEST(an_unknown_issuer_is_refused_with_the_remedy)
{
    set_up();
    time_t now = time(NULL);
    CHECK(remove(bundle_path) == 0);
    expect_refusal("a.test", "a.test", now, "No such file or directory; set SSL_CERT_FILE");
    write_bundle(STR("not PEM"));
    expect_refusal("a.test", "a.test", now, "holds no PEM certificate");

    struct err err;
    struct ca *other = ca_new(now, &err);
    write_bundle(ca_pem(other));
    expect_refusal("a.test", "a.test", now, "if its CA is one that you trust, add it to");
    ca_free(other);
}

TEST(reads_a_bundle_as_people_save_it)
{
    set_up();
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("\xef\xbb\xbf# a-b --\n-----BEGIN CERTIFICATE-----\ncut short\n"));
    struct str pem = ca_pem(ca);
    for (struct str line; str_next(&pem, '\n', &line);)
        buf_printf(&text, "\r\n  %.*s ", STR_ARG(line));
    write_bundle(buf_str(&text));
    test_release(connected(BEARSSL));
}

/* A resumed handshake has no certificate, so the wrong one goes unseen. */
TEST(resumes_sessions_with_the_same_peer_only)
{
    set_up();
    const char *names[ENGINES] = {"twelve.test", "thirteen.test"};
    for (enum engine engine = 0; engine < ENGINES; engine++) {
        for (int round = 0; round < 3; round++) {
            struct stream_pair pair = shake_hands(engine, names[engine],
                                                  round ? "wrong.test" : names[engine], time(NULL));
            stream_write(pair.far, STR("hello"));
            test_expect(pair.near, "hello");
            test_release(pair);
        }
    }
    expect_refusal("new.test", "twelve.test", time(NULL), "hostname mismatch");
}

TEST(a_session_that_began_under_an_earlier_identity_is_not_resumed)
{
    set_up();
    struct err err;
    struct stream_pair pair = test_stream_pair();
    pair.near = tls_connect(client, pair.near, STR("a.test"), 443, "h2,http/1.1");
    CHECK(tls_client_identify(client, STR(""), STR(""), &err));
    pair.far = accept_as(pair.far, BEARSSL, "a.test", time(NULL));
    stream_write(pair.far, STR("hello"));
    test_expect(pair.near, "hello");
    test_release(pair);
    expect_refusal("a.test", "wrong.test", time(NULL), "hostname mismatch");
}

static void expect_failure_at(struct str answer, const char *why)
{
    struct stream_pair pair = test_stream_pair();
    pair.near = tls_connect(client, pair.near, STR("a.test"), 443, "h2,http/1.1");
    stream_write(pair.far, answer);
    stream_shutdown(pair.far);
    RUN_UNTIL(stream_error(pair.near));
    CHECK_CONTAINS(stream_error(pair.near), why);
    test_release(pair);
}

TEST(a_server_that_speaks_no_tls_or_closes_is_named_as_such)
{
    set_up();
    expect_failure_at(STR("HTTP/1.1 400 Bad Request\r\n\r\n"), "did not answer in TLS");
    expect_failure_at(STR("\x15\x03\x03\x00\x02\x01\x00"), "hung up during the TLS handshake");
}

TEST(a_session_is_not_offered_again_after_a_failed_handshake)
{
    set_up();
    const struct str answers[] = {STR("\x15\x03\x03\x00\x02\x02\x50"), STR("")};
    for (size_t i = 0; i < ARRAY_LEN(answers); i++) {
        test_release(connected(BEARSSL));
        expect_failure_at(answers[i], i ? "hung up" : "internal error");
        expect_refusal("a.test", "wrong.test", time(NULL), "hostname mismatch");
    }
}

TEST(an_error_that_openssl_noted_elsewhere_ends_no_connection)
{
    set_up();
    struct stream_pair pair = connected(OPENSSL);
    struct str data;
    stream_write(pair.near->transport, STR("\x17"));
    RUN_UNTIL(stream_read(pair.far->transport, &data) == STREAM_OK);
    tls_client_free(tls_client_trusting(
        STR("-----BEGIN CERTIFICATE-----\nMH8A\n-----END CERTIFICATE-----\n"), ""));
    CHECK_INT(stream_read(pair.far, &data), STREAM_AGAIN);
    test_release(pair);
}

/* Its records are as small as they may be, and it sends no ticket unasked. */
static SSL *new_plain_server(void)
{
    SSL_CTX *context = tls_openssl_context(TLS_server_method());
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = X509_new();
    CHECK(X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
          X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
          X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()));
    CHECK(SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true) &&
          SSL_CTX_set_num_tickets(context, 0) && SSL_CTX_set_max_send_fragment(context, 512));
    SSL *ssl = SSL_new(context);
    SSL_set_accept_state(ssl);
    X509_free(certificate);
    EVP_PKEY_free(key);
    SSL_CTX_free(context);
    return ssl;
}

TEST(a_write_waits_for_the_rest_of_a_ticket)
{
    static const char ballast[600];
    SSL_CTX *context = tls_openssl_context(TLS_client_method());
    SSL *asking = SSL_new(context), *serving = new_plain_server();
    SSL_set_connect_state(asking);
    struct stream_pair wire = test_stream_pair();
    struct stream_pair pair = {tls_openssl_stream(asking, wire.near, STR(""), NULL),
                               tls_openssl_stream(serving, wire.far, STR(""), NULL)};
    stream_write(pair.near, STR("first"));
    test_expect(pair.far, "first");

    CHECK(SSL_SESSION_set1_ticket_appdata(SSL_get_session(serving), ballast, sizeof ballast) &&
          SSL_new_session_ticket(serving) && SSL_do_handshake(serving) == 1);
    AUTO_BUF struct buf ticket = {0};
    buf_add(&ticket, queue_str(&wire.far->out));
    queue_drop(&wire.far->out, ticket.len);
    struct str most = str_head(buf_str(&ticket), ticket.len - 1), data;
    stream_write(wire.far, most);
    RUN_UNTIL(stream_read_more(wire.near, most.len - 1, &data) == STREAM_OK);
    CHECK_INT(stream_read(pair.near, &data), STREAM_AGAIN);

    stream_write(pair.near, STR("second"));
    loop_step(test_loop(), 0);
    CHECK_STR(str_from(stream_error(pair.near)), "");
    stream_write(wire.far, str_skip(buf_str(&ticket), most.len));
    test_expect(pair.far, "second");
    test_release(pair);
    SSL_CTX_free(context);
}

TEST(stacks_on_tls)
{
    set_up();
    struct stream_pair pair = connected(OPENSSL);
    pair.near = tls_connect(client, pair.near, STR("inner.test"), 443, NULL);
    pair.far = accept_as(pair.far, BEARSSL, "inner.test", time(NULL));
    test_transfer(pair.far, pair.near, 6 << 20);
    CHECK_STR(stream_protocol(pair.near), "");
    test_release(pair);
}

static void note_end(void *finished, const char *error)
{
    *(bool *)finished = !error;
}

TEST(a_relay_passes_on_a_cut)
{
    set_up();
    struct stream_pair left = connected(BEARSSL), right = connected(OPENSSL);
    bool finished = false;
    relay_start(left.far, right.near, note_end, &finished);
    test_transfer(left.near, right.far, 12 << 20);
    stream_cut(right.far);
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(left.near, &got), STREAM_CUT);
    RUN_UNTIL(finished);
    test_release((struct stream_pair){left.near, right.far});
}

TEST(small_records_and_chacha20_are_honoured)
{
    set_up();
    SSL_CTX *context = tls_openssl_context(TLS_client_method());
    CHECK(SSL_CTX_set_cipher_list(context, "ECDHE-ECDSA-CHACHA20-POLY1305"));
    CHECK(SSL_CTX_set_tlsext_max_fragment_length(context, TLSEXT_max_fragment_length_512));
    SSL *ssl = SSL_new(context);
    SSL_set_connect_state(ssl);
    struct stream_pair pair = test_stream_pair();
    pair.near = tls_openssl_stream(ssl, pair.near, STR(""), NULL);
    pair.far = accept_as(pair.far, BEARSSL, "a.test", time(NULL));
    test_transfer(pair.far, pair.near, 100000);
    test_transfer(pair.near, pair.far, 100000);
    CHECK_INT(SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl)),
              TLSEXT_max_fragment_length_512);
    test_release(pair);
    SSL_CTX_free(context);
}

TEST(each_handshake_has_fresh_randomness)
{
    enum { RANDOM_AT = 11, RANDOM_SIZE = 32 };
    set_up();
    char randoms[2][RANDOM_SIZE];
    for (size_t i = 0; i < ARRAY_LEN(randoms); i++) {
        struct stream_pair pair = test_stream_pair(), tap = test_stream_pair();
        struct str hello, answer;
        tap.near = tls_connect(client, tap.near, STR("a.test"), 443, NULL);
        RUN_UNTIL(stream_read_more(tap.far, queue_len(&tap.far->in), &hello) == STREAM_OK &&
                  tls_hello_read(hello, &(struct tls_hello){0}) == TLS_HELLO_OK);
        stream_write(pair.near, hello);
        pair.far = accept_as(pair.far, BEARSSL, "a.test", time(NULL));
        RUN_UNTIL(stream_read_more(pair.near, RANDOM_AT + RANDOM_SIZE, &answer) == STREAM_OK);
        memcpy(randoms[i], answer.ptr + RANDOM_AT, RANDOM_SIZE);
        test_release(pair);
        test_release(tap);
    }
    CHECK(memcmp(randoms[0], randoms[1], RANDOM_SIZE) != 0);
}

#define ECHOED "a key that came back"
static bool freed_unwiped;

static void *take_block(size_t size, const char *file UNUSED, int line UNUSED)
{
    return calloc(1, size);
}

static void *resize_block(void *block, size_t size, const char *file UNUSED, int line UNUSED)
{
    return realloc(block, size);
}

static void search_and_free(void *block, const char *file UNUSED, int line UNUSED)
{
    if (block) {
        freed_unwiped |= str_contains((struct str){block, malloc_usable_size(block)}, STR(ECHOED));
        explicit_bzero(block, malloc_usable_size(block));
    }
    free(block);
}

static bool echo_is_left_behind(void (*write)(struct stream *, struct str), size_t size)
{
    static const char request[1 << 15];
    struct stream_pair pair = connected(BEARSSL);
    struct str arrived;
    freed_unwiped = false;
    write(pair.near, (struct str){request, size});
    RUN_UNTIL(stream_read_more(pair.far, size - 1, &arrived) == STREAM_OK);
    stream_write(pair.far, STR(ECHOED));
    test_expect(pair.near, ECHOED);
    stream_abort(pair.near);
    test_release((struct stream_pair){.far = pair.far});
    return freed_unwiped;
}

TEST(a_connection_that_carried_a_key_wipes_what_it_receives)
{
    CHECK(CRYPTO_set_mem_functions(take_block, resize_block, search_and_free));
    set_up();
    CHECK(echo_is_left_behind(stream_write, 10));
    CHECK(!echo_is_left_behind(stream_write_secret, 10));
    CHECK(!echo_is_left_behind(stream_write_secret, 1 << 15));
}
