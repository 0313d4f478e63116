/* A sibling sandbox runs one approved command with one more path (gateway/queue_command.h). */
#pragma once

#include "base/mem.h"

/* Those of this process's variables that decide what a fence shares, hides and trusts, as
 * KEY=VALUE, then NULL. They are kept with a sandbox, since the gateway, which starts its siblings,
 * has none. None holds a secret. */
const char *const *sibling_host_env(struct arena *arena);
