/* `ultari gateway serve`: holds the lock and the socket, and keeps a serving process alive. */
#pragma once

#include "base/err.h"

/* Returns the exit code, in the keeper and in each serving process. */
int gateway_keep(struct err *err);
