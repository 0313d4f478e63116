/* Unix stream sockets, named by a folder's descriptor so that the path may be of any length.
 * All return a close-on-exec descriptor, or -1 with errno. */
#pragma once

#include "base/compiler.h"

/* Replaces whatever has that name. The socket is non-blocking and has mode 0600. */
int unix_listen(int folder, const char *name);
/* Blocking. EPERM if another user listens there; EAGAIN if its queue stays full for seconds. */
int unix_connect(int folder, const char *name);
/* The next connection from this user, non-blocking. Those of other users are closed. */
int unix_accept(int listener);
