/* Tools such as grep refuse to read the file that they write to, but cannot tell when a relay is
 * in between, and would then go on until the disk is full. */
#pragma once

#include <stdbool.h>

/* Has some process `pipe` as its standard output, and `file` open? Looks at every process. */
bool feedback_exists(int pipe, int file);
