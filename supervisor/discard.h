/* Reads and throws away what processes left in the background write, since a pipe or pty that
 * nobody holds would end them. */
#pragma once

#include "base/loop.h"

/* Ready once `loop` is set. */
struct discard {
    struct loop *loop;
    struct list sources;
};

/* Takes the non-blocking descriptor, or -1, and closes it when its last writer has. */
void discard_add(struct discard *discard, int fd);
