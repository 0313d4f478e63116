#include "net/tls_engine.h"

#include "base/buf.h"
#include "base/mem.h"

enum { SESSION_STORE_SIZE = 256 * 100 }; /* BearSSL takes 100 bytes a session */

struct tls_server {
    br_ssl_session_cache_lru sessions;
    uint8_t *session_store;
    SSL_CTX *context;
    struct buf certificate; /* the one that `context` presents now */
};

struct tls_server *tls_server_new(void)
{
    return NEW(struct tls_server);
}

void tls_server_free(struct tls_server *server)
{
    if (!server)
        return;
    if (server->session_store)
        explicit_bzero(server->session_store, SESSION_STORE_SIZE);
    free(server->session_store);
    SSL_CTX_free(server->context);
    buf_free(&server->certificate);
    free(server);
}

static const br_ssl_session_cache_class **bearssl_sessions(struct tls_server *server)
{
    if (!server->session_store) {
        server->session_store = mem_resize(NULL, SESSION_STORE_SIZE, 1);
        br_ssl_session_cache_lru_init(&server->sessions, server->session_store, SESSION_STORE_SIZE);
    }
    return &server->sessions.vtable;
}

static int select_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_len,
                           const unsigned char *offer, unsigned offer_len, void *unused)
{
    (void)unused;
    struct str wanted = str_from(tls_openssl_note(ssl));
    struct str rest = {(const char *)offer, offer_len};
    while (rest.len > 0) {
        struct str name = str_head(str_skip(rest, 1), (uint8_t)rest.ptr[0]);
        if (str_eq(name, wanted)) {
            *out = (const unsigned char *)name.ptr;
            *out_len = (unsigned char)name.len;
            return SSL_TLSEXT_ERR_OK;
        }
        rest = str_skip(rest, 1 + name.len);
    }
    return SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *new_context(void)
{
    SSL_CTX *context = tls_openssl_context(TLS_server_method());
    if (!context || !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20")) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF); /* tickets need no state */
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
    return context;
}

static bool use_key(SSL_CTX *context, const uint8_t key[TLS_KEY_SIZE])
{
    /* An ECPrivateKey (RFC 5915) on P-256. */
    struct {
        uint8_t head[7], key[TLS_KEY_SIZE], curve[12];
    } der = {
        .head = {0x30, 0x31, 0x02, 0x01, 0x01, 0x04, TLS_KEY_SIZE},
        .curve = {0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07},
    };
    memcpy(der.key, key, TLS_KEY_SIZE);
    int used = SSL_CTX_use_PrivateKey_ASN1(EVP_PKEY_EC, context, (uint8_t *)&der, sizeof der);
    explicit_bzero(&der, sizeof der);
    return used == 1;
}

/* Each connection keeps the identity that the context had when it was made. */
static bool present(struct tls_server *server, const struct tls_identity *identity)
{
    struct str der = identity->certificate;
    if (str_eq(der, buf_str(&server->certificate)))
        return true;
    server->certificate.len = 0;
    if (!SSL_CTX_use_certificate_ASN1(server->context, (int)der.len, (const uint8_t *)der.ptr) ||
        !use_key(server->context, identity->key))
        return false;
    buf_add(&server->certificate, der);
    return true;
}

struct stream *tls_accept(struct tls_server *server, struct stream *transport,
                          const struct tls_hello *hello, const struct tls_identity *identity,
                          const char *protocol)
{
    if (hello->offers_tls12)
        return tls_bearssl_stream(transport, identity, protocol, bearssl_sessions(server));

    if (!server->context)
        server->context = new_context();
    SSL *ssl = server->context && present(server, identity) ? SSL_new(server->context) : NULL;
    if (ssl)
        SSL_set_accept_state(ssl);
    return tls_openssl_stream(ssl, transport, str_from(protocol), NULL);
}
