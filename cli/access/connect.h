/* Attaches this process's terminal, or its streams, to a sandbox's main command. */
#pragma once

#include <stdbool.h>

/* Takes `supervisor`: a control connection, or for the `creator` the other end of what
 * jobs_adopt_viewer() was given. The end of a creator's stdin is also the end of the command's.
 * Returns the command's exit code, or 0 after detaching; any failure has been reported. */
int connect_main(int supervisor, bool creator);
