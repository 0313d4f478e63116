/* This thread's capabilities. Both set errno. */
#pragma once

#include "base/compiler.h"

MUST_USE bool capabilities_drop(void);
/* Lets one that it has, such as CAP_NET_BIND_SERVICE, outlast an exec, and drops the rest. */
MUST_USE bool capabilities_keep_only(unsigned capability);
