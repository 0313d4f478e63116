/* AWS Signature Version 4, in a request's Authorization field. No I/O. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "net/http.h"

#include <time.h>

#define SIGV4_UNSIGNED "UNSIGNED-PAYLOAD"
#define SIGV4_PAYLOAD_FIELD "X-Amz-Content-Sha256"

struct sigv4 {
    struct str access_key, secret_key, session_token; /* the last may be empty */
    struct str service, region;
    struct str payload;  /* the body's SHA-256 in hexadecimal, or a word such as SIGV4_UNSIGNED */
    bool states_payload; /* in a field; for S3, and for a word, it does so anyway */
    time_t time;
};

/* Removes the fields that an earlier signature added. */
void sigv4_strip(struct http_fields *fields);

/* Signs a stripped head whose target is in origin form. The new fields live in the arena, which
 * must be wiped. */
MUST_USE bool sigv4_sign(const struct sigv4 *how, struct arena *arena, struct http_head *head,
                         struct err *err);

/* The region that a host's name tells; failing that, the one in the `authorization` that the client
 * wrote; failing that, us-east-1. Borrows from either. */
struct str sigv4_region(struct str host, struct str authorization);
