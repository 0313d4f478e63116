/* Reads a TLS ClientHello (RFC 8446, 4.1.2) from the first bytes of a connection, without
 * consuming them. No I/O and no allocation; the message may span several records. */
#pragma once

#include "base/str.h"

enum tls_hello_status {
    TLS_HELLO_OK,
    TLS_HELLO_PARTIAL, /* may be TLS; call again with more. Never said past TLS_HELLO_MAX bytes. */
    TLS_HELLO_NOT_TLS, /* known from the first byte or two */
    TLS_HELLO_INVALID, /* begins like TLS, but is malformed, ambiguous or too long */
};

enum { TLS_HELLO_MAX = 32 * 1024 };

/* Application protocols (ALPN), as a set. */
enum { TLS_ALPN_HTTP1 = 1, TLS_ALPN_HTTP2 = 2 };

struct tls_hello {
    char server_name[256];    /* as sent, printable ASCII without spaces; "" if there is none */
    unsigned protocols;       /* which of TLS_ALPN_* the client offers */
    char other_protocol[256]; /* the first it offers that is not HTTP; "" if there is none */
    bool offers_tls12;        /* with P-256 and an ECDHE-ECDSA AEAD suite */
    bool offers_tls13;
};

enum tls_hello_status tls_hello_read(struct str input, struct tls_hello *hello);

/* The protocol to answer with: HTTP/2 before HTTP/1.1, of those both offered and in `spoken`.
 * NULL if there is none. */
const char *tls_hello_choose(const struct tls_hello *hello, unsigned spoken);
