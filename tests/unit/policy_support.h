/* Policies and random text for tests. */
#pragma once

#include "policy/gates.h"
#include "tests/unit/check.h"

/* A policy with one rule, `r`, for /bin/c. */
#define WITH_ENDPOINTS(list) \
    "network_policies: {r: {binaries: [{path: /bin/c}], endpoints: [" list "]}}"

/* These fail the test unless the text, called p.yaml, loads. Each result lasts until the next
 * call. */
const struct policy *loaded(const char *text);
const struct gates *compiled(const char *text);

/* The error; fails the test if the text loads. */
const char *load_error(const char *text);

/* Appends up to `most` of the space-separated words, chosen at random. */
void add_random_words(struct buf *out, const char *words, size_t most);
