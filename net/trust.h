/* The host's trust store: the authorities that upstream servers are verified against. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/settings.h"
#include "base/str.h"

/* The strings are constants or borrowed from the environment. A confined process must keep both
 * places readable, since they are read on first use. */
struct trust {
    const char *file;        /* a PEM bundle; NULL if the host has none */
    const char *directories; /* folders of hashed names, with ':' between; NULL if there is none */
    const char *extra;       /* the setting upstream_ca_file, borrowed; NULL if there is none */
};

/* SSL_CERT_FILE and SSL_CERT_DIR, each else the distribution's usual place, as OpenSSL has it. */
struct trust trust_find(const struct settings *settings);

/* Appends both files' certificates, and nothing else that they hold, such as a private key. */
MUST_USE bool trust_read(const struct trust *trust, struct buf *pem, struct err *err);

/* Advances *pem past its next certificate and makes that the content of `der`. False when there
 * are no more. Other text, and blocks that are damaged, are passed over. */
bool trust_next_certificate(struct str *pem, struct buf *der);
