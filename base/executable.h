/* The file that this process runs from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define OWN_EXECUTABLE "/proc/self/exe"

/* Has it been replaced or removed since the process started? */
bool executable_is_gone(void);
/* How much of it a copy needs in order to run: only debugging data follows. */
size_t executable_loaded_size(void);
/* Writes that much of it to a file. Sets errno. */
bool executable_copy(int to);
