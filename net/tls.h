/* TLS as a stream stacked on any other. Both ends return at once and shake hands in the
 * background; a failed handshake is a failed stream, and stream_error gives cause and remedy.
 * The new stream owns `transport`, along with its unconsumed input. Timeouts are the caller's. */
#pragma once

#include "net/stream.h"
#include "net/tls_hello.h"
#include "net/trust.h"

enum { TLS_KEY_SIZE = 32 };

/* What a server presents. tls_accept copies it. */
struct tls_identity {
    struct str certificate;    /* DER */
    uint8_t key[TLS_KEY_SIZE]; /* its P-256 private key */
};

/* What the connections of one server or client share: sessions to resume, and library state that
 * is made on first use, so that creating either costs nothing. Free it after closing its streams;
 * NULL is ignored. */
struct tls_server;
struct tls_client;

struct tls_server *tls_server_new(void);
void tls_server_free(struct tls_server *server);

/* Answers the `hello` that waits, unconsumed, in `transport`. Selects `protocol` by ALPN, which
 * must be one that the hello offers; NULL selects none. */
struct stream *tls_accept(struct tls_server *server, struct stream *transport,
                          const struct tls_hello *hello, const struct tls_identity *identity,
                          const char *protocol);

/* Did it fail because the peer speaks none of the protocols that were offered? */
bool tls_declined_protocols(const struct stream *stream);

/* Copies `trust`. */
struct tls_client *tls_client_new(const struct trust *trust);
/* Trusts the certificates in `pem` alone. `remedy` is for a server that they do not vouch for. */
struct tls_client *tls_client_trusting(struct str pem, const char *remedy);
void tls_client_free(struct tls_client *client);

/* What later connections present to a server that asks: a PEM chain, leaf first, and its key. With
 * an empty chain they present nothing. */
MUST_USE bool tls_client_identify(struct tls_client *client, struct str chain, struct str key,
                                  struct err *err);

/* Did it fail because one end would not accept the other, as it would not next time? */
bool tls_was_refused(const struct stream *stream);

/* Verifies that the peer is `host`, a DNS name or an IP address without brackets; nothing written
 * leaves before that. `protocols` is the ALPN offer with commas between, as "h2,http/1.1", or NULL.
 * `port` only tells apart the sessions to resume. */
struct stream *tls_connect(struct tls_client *client, struct stream *transport, struct str host,
                           uint16_t port, const char *protocols);
