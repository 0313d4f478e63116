/* The TCP port of a forward or a tunnel. */
#pragma once

#include "base/address.h"

/* Gives a non-blocking socket, or -1 with errno. A *port of 0 becomes the one that was chosen. */
MUST_USE int listener_open(struct address address, uint16_t *port);
