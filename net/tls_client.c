#include "net/tls_engine.h"

#include "base/address.h"
#include "base/mem.h"
#include "net/stream_kind.h"
#include "net/trust_roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum { MAX_SESSIONS = 64 };

struct session {
    char *peer; /* host, port and protocols */
    SSL_SESSION *state;
};

struct tls_client {
    struct trust_roots *roots;
    SSL_CTX *context;
    struct session sessions[MAX_SESSIONS];
    size_t oldest_session;
};

struct tls_client *tls_client_new(const struct trust *trust)
{
    struct tls_client *client = NEW(struct tls_client);
    client->roots = trust_roots_new(trust);
    return client;
}

struct tls_client *tls_client_trusting(struct str pem, const char *remedy)
{
    struct tls_client *client = NEW(struct tls_client);
    client->roots = trust_roots_of(pem, remedy);
    return client;
}

static void forget(struct session *session)
{
    free(session->peer);
    SSL_SESSION_free(session->state);
    *session = (struct session){0};
}

void tls_client_free(struct tls_client *client)
{
    if (!client)
        return;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        forget(&client->sessions[i]);
    SSL_CTX_free(client->context);
    trust_roots_free(client->roots);
    free(client);
}

static struct tls_client *client_of(const SSL *ssl)
{
    return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
}

static struct session *find_session(struct tls_client *client, const char *peer)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (client->sessions[i].peer && strcmp(client->sessions[i].peer, peer) == 0)
            return &client->sessions[i];
    return NULL;
}

static int keep_session(SSL *ssl, SSL_SESSION *state)
{
    struct tls_client *client = client_of(ssl);
    if (SSL_get_SSL_CTX(ssl) != client->context)
        return 0; /* to resume it would be to go on under an identity that was replaced */
    const char *peer = tls_openssl_note(ssl);
    struct session *session = find_session(client, peer);
    if (!session)
        session = &client->sessions[client->oldest_session++ % MAX_SESSIONS];
    forget(session);
    *session = (struct session){mem_cstr(str_from(peer)), state};
    return 1;
}

static SSL_CTX *new_context(struct tls_client *client)
{
    /* The order of browsers: AES-128 is cheaper than AES-256. */
    static const char tls13_suites[] =
        "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
    SSL_CTX *context = tls_openssl_context(TLS_client_method());
    if (!context || !SSL_CTX_set_app_data(context, client) ||
        !SSL_CTX_set_ciphersuites(context, tls13_suites) ||
        !trust_roots_attach(client->roots, context)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_session_cache_mode(context,
                                   SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
    SSL_CTX_sess_set_new_cb(context, keep_session);
    return context;
}

static void free_bio(BIO **bio)
{
    BIO_free(*bio);
}

static bool use_chain(SSL_CTX *context, struct str pem)
{
    AUTO_BUF struct buf der = {0};
    size_t count = 0;
    for (; trust_next_certificate(&pem, &der); count++) {
        const uint8_t *at = (const uint8_t *)der.ptr;
        X509 *certificate = d2i_X509(NULL, &at, (long)der.len);
        bool used = certificate && (count ? SSL_CTX_add1_chain_cert(context, certificate)
                                          : SSL_CTX_use_certificate(context, certificate));
        X509_free(certificate);
        if (!used)
            return false;
    }
    return count > 0;
}

static bool use_identity(SSL_CTX *context, struct str chain, struct str key, struct err *err)
{
    if (!use_chain(context, chain))
        return fail(err, "the client certificate is not a PEM certificate that TLS can use");
    CLEANUP(free_bio) BIO *source = BIO_new_mem_buf(key.len ? key.ptr : "", (int)key.len);
    EVP_PKEY *secret = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, "") : NULL;
    if (!secret)
        return fail(err, "the client key is not a PEM private key without a passphrase");
    bool fits = SSL_CTX_use_PrivateKey(context, secret) && SSL_CTX_check_private_key(context);
    EVP_PKEY_free(secret);
    return fits || fail(err, "the client key does not belong to the client certificate");
}

/* Streams that are open keep the context that they began with. */
bool tls_client_identify(struct tls_client *client, struct str chain, struct str key,
                         struct err *err)
{
    SSL_CTX *context = new_context(client);
    bool usable = context ? !chain.len || use_identity(context, chain, key, err)
                          : fail(err, "TLS cannot be set up");
    ERR_clear_error();
    if (usable && client->context) /* each root goes into a store only once */
        SSL_CTX_set1_cert_store(context, SSL_CTX_get_cert_store(client->context));
    SSL_CTX_free(usable ? client->context : context);
    if (!usable)
        return false;
    client->context = context;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        forget(&client->sessions[i]);
    return true;
}

static bool is_untrusted(long result)
{
    return result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT ||
           result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           result == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
           result == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
           result == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
}

static void explain(struct stream *stream, SSL *ssl)
{
    long result = SSL_get_verify_result(ssl);
    const char *remedy = "the server's owner must replace it";
    if (is_untrusted(result))
        remedy = trust_roots_remedy(client_of(ssl)->roots);
    else if (result == X509_V_ERR_CERT_HAS_EXPIRED || result == X509_V_ERR_CERT_NOT_YET_VALID)
        remedy = "check this host's clock, and if it is right the server needs a new certificate";
    else if (result == X509_V_ERR_HOSTNAME_MISMATCH || result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        remedy = "connect by a name that the certificate lists in its subjectAltName";

    int reason = ERR_GET_REASON(ERR_peek_error());
    if (result != X509_V_OK) {
        stream->alert = SSL_AD_BAD_CERTIFICATE;
        stream_fail(stream, "the server's certificate failed verification: %s; %s",
                    X509_verify_cert_error_string(result), remedy);
    } else if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG) {
        stream->alert = SSL_AD_PROTOCOL_VERSION;
        stream_fail(stream, "the server did not answer in TLS; check the port and the scheme");
    }
}

/* A server that chokes on a session would do so each time, and OpenSSL spoils only our copy. */
static void handshake_failed(struct stream *stream, SSL *ssl)
{
    explain(stream, ssl);
    struct session *session = find_session(client_of(ssl), tls_openssl_note(ssl));
    if (session)
        forget(session);
}

static bool expect_peer(SSL *ssl, struct str host)
{
    X509_VERIFY_PARAM *expected = SSL_get0_param(ssl);
    struct address address;
    if (address_parse(host, &address)) {
        size_t len = address_is_v4(&address) ? 4 : sizeof address.bytes;
        return X509_VERIFY_PARAM_set1_ip(expected, address.bytes + sizeof address.bytes - len, len);
    }
    char name[256];
    if (str_ends(host, STR(".")))
        host.len--;
    /* To OpenSSL an empty name means any host, and a leading dot any below it. */
    if (host.len == 0 || host.ptr[0] == '.' || !str_to_cstr(host, name, sizeof name)) {
        ERR_raise(ERR_LIB_SSL, SSL_R_SSL3_EXT_INVALID_SERVERNAME);
        return false;
    }
    /* A common name identifies no server (RFC 9110, 4.3.4). */
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                  X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return X509_VERIFY_PARAM_set1_host(expected, name, 0) && SSL_set_tlsext_host_name(ssl, name);
}

static bool offer_protocols(SSL *ssl, struct str protocols)
{
    AUTO_BUF struct buf offer = {0};
    for (struct str name; str_next(&protocols, ',', &name);) {
        buf_add_char(&offer, (char)name.len);
        buf_add(&offer, name);
    }
    return SSL_set_alpn_protos(ssl, (const uint8_t *)offer.ptr, (unsigned)offer.len) == 0;
}

/* OpenSSL spoils a session once it is used, and others may be connecting with it too. */
static void offer_session(SSL *ssl, const struct session *session)
{
    SSL_SESSION *copy = session ? SSL_SESSION_dup(session->state) : NULL;
    if (copy)
        (void)SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}

struct stream *tls_connect(struct tls_client *client, struct stream *transport, struct str host,
                           uint16_t port, const char *protocols)
{
    if (!client->context)
        client->context = new_context(client);
    AUTO_BUF struct buf peer = {0};
    buf_printf(&peer, "%.*s %u %s", STR_ARG(host), port, protocols ? protocols : "");

    SSL *ssl = client->context ? SSL_new(client->context) : NULL;
    if (ssl && expect_peer(ssl, host) && offer_protocols(ssl, str_from(protocols))) {
        SSL_set_connect_state(ssl);
        offer_session(ssl, find_session(client, buf_cstr(&peer)));
    } else {
        SSL_free(ssl);
        ssl = NULL;
    }
    return tls_openssl_stream(ssl, transport, buf_str(&peer), handshake_failed);
}
