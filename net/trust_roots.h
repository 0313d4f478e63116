/* The trust store as OpenSSL sees it. Parsing a whole bundle takes tens of milliseconds, so only
 * the subjects are read at first, and a certificate when a server's chain names it. */
#pragma once

#include "net/trust.h"

#include <openssl/ssl.h>

struct trust_roots;

/* Reads nothing yet. */
struct trust_roots *trust_roots_new(const struct trust *trust);
/* Only the certificates in `pem`. Copies both. */
struct trust_roots *trust_roots_of(struct str pem, const char *remedy);
void trust_roots_free(struct trust_roots *roots);

/* Makes a context, which must not be used after `roots` is freed, verify its peers. Several must
 * share one certificate store. */
MUST_USE bool trust_roots_attach(struct trust_roots *roots, SSL_CTX *context);

/* What to do about a server whose issuer is unknown. */
const char *trust_roots_remedy(const struct trust_roots *roots);
