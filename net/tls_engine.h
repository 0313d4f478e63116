/* What the TLS files share among themselves; users need only net/tls.h. */
#pragma once

#include "net/tls.h"

#include <bearssl.h>
#include <openssl/ssl.h>

/* A context with the settings that both ends need. NULL on failure. */
SSL_CTX *tls_openssl_context(const SSL_METHOD *method);

/* A stream over `ssl`, which it owns, set up to connect or accept. If `ssl` is NULL, the stream
 * has failed with OpenSSL's last error. `handshake_failed` may be NULL, and may fail the stream
 * with better words than OpenSSL's. */
struct stream *tls_openssl_stream(SSL *ssl, struct stream *transport, struct str note,
                                  void (*handshake_failed)(struct stream *stream, SSL *ssl));

/* The stream's copy of `note`, for OpenSSL's callbacks. */
const char *tls_openssl_note(const SSL *ssl);

/* Answers a TLS 1.2 client. `sessions` must last until the stream is closed. */
struct stream *tls_bearssl_stream(struct stream *transport, const struct tls_identity *identity,
                                  const char *protocol,
                                  const br_ssl_session_cache_class **sessions);

/* What a TLS stream's `fill` returns when its transport's read gave `status`, not STREAM_OK. */
enum stream_status tls_starved(struct stream *stream, enum stream_status status, bool mid_record);

/* Fails the stream for a fatal alert from the peer. */
enum stream_status tls_alerted(struct stream *stream, int alert);
