/* Runs this executable as `ultari sandbox VERB`, for what the gateway must not do itself. */
#pragma once

#include "base/str.h"

#include <sys/types.h>

/* The child reads `input` on its standard input. An `output` of -1 leaves it ours. Sets errno. */
MUST_USE bool own_child_start(const char *verb, struct str input, int output, int errors,
                              pid_t *child);
