/* Keyrings made as the gateway and the supervisor make them, from a profile's text. */
#pragma once

#include "providers/keyring.h"

/* Attaches provider "p", whose profile has `fields` (YAML) after its id and name. `values` is
 * KEY=VALUE before a NULL. The caller frees the result. */
struct keyring *test_keyring(const char *fields, const char *const *values,
                             const struct keyring *previous);
