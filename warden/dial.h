/* Opens the inner end of a forwarded connection. */
#pragma once

#include "base/channel.h"

/* Answers a MSG_ACCESS_DIAL with a socket to the fence's loopback, and to nowhere else. False if
 * it is malformed. */
MUST_USE bool dial_inside(struct channel *supervisor, struct wire *w);
