/* The tally is a file that each process of an instrumented executable maps as it starts. What it
 * writes there arrives however it is confined later, and however it ends. */
#pragma once

#include <stddef.h>

/* Where the rig puts it, and fence.c too. */
#define TALLY_PATH "/run/ultari-tally"

/* Maps the file that $ULTARI_TALLY names, or else TALLY_PATH, at `place` if that is not NULL.
 * NULL if there is no such file. */
void *tally_map(void *place, size_t len);
