/* The first line of a script. */
#pragma once

#include "base/str.h"

enum { SHEBANG_MAX = 256 }; /* as much as the kernel reads */

/* The interpreter that a file's first bytes name, past `env` with its options and variables. It is
 * part of `head`, and empty if there is none. */
struct str shebang_interpreter(struct str head);
