/* Finds a running sandbox's supervisor. The gateway is not asked, so this is quick, and works while
 * there is none. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

/* Both give a descriptor, or -1 with the reason. */
MUST_USE int reach_folder(struct arena *arena, const char *sandbox, struct err *err);
/* A blocking connection to the control socket. */
MUST_USE int reach_supervisor(struct arena *arena, const char *sandbox, struct err *err);
