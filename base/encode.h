/* Bytes as base64, hexadecimal and percent-encoded text. Each function appends to `out`; after a
 * failure, part may be there. */
#pragma once

#include "base/buf.h"

/* RFC 4648: padded, or for URLs, with '-' and '_' and no padding. */
void base64_encode(struct buf *out, struct str bytes);
void base64url_encode(struct buf *out, struct str bytes);
/* Takes either alphabet, with or without padding. */
MUST_USE bool base64_decode(struct buf *out, struct str text);

MUST_USE bool hex_decode(struct buf *out, struct str text);

/* Leaves alone only letters, digits and "-._~". */
void percent_encode(struct buf *out, struct str bytes);
/* Fails on a '%' that starts no escape. '+' stays as it is. */
MUST_USE bool percent_decode(struct buf *out, struct str text);
