/* The supervisor reads hostile bytes, so once its fence is started it gives up all that it no
 * longer needs: capabilities, every file but its own folder and the host's network settings, and
 * every system call outside a short list. It can then start no program, signal no process and
 * open no Unix socket. */
#pragma once

#include "base/err.h"
#include "net/trust.h"

/* Call it before the first thread starts. `folder` stays writable. */
MUST_USE bool confine_supervisor(int folder, const struct trust *trust, struct err *err);
