/* Writes the two kinds of X.509 certificate (RFC 5280) that a sandbox needs: its authority's, and
 * a server's. Their form is fixed, so no library has to start up for it. */
#pragma once

#include "base/buf.h"
#include "net/p256.h"

#include <time.h>

struct certificate_request {
    const struct p256_key *key, *issuer;
    struct str host; /* a valid DNS name or IP address; empty for the authority itself */
    time_t not_before, not_after;
};

/* Appends the signed certificate as DER. */
void certificate_write(const struct certificate_request *request, struct buf *out);
