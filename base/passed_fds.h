/* One send or receive, with descriptors, on a Unix socket. Neither blocks, allocates or raises
 * SIGPIPE. Both return the number of bytes, or -1 with errno set. */
#pragma once

#include "base/str.h"

#include <sys/types.h>

enum { PASSED_FDS_MAX = 253 }; /* the kernel's limit */

struct passed_fds {
    int fds[PASSED_FDS_MAX]; /* the receiver's to close; close-on-exec */
    size_t count;
    bool lost; /* more were sent than fit under the descriptor limit */
};

ssize_t passed_fds_send(int socket, struct str bytes, const int *fds, size_t count);
ssize_t passed_fds_receive(int socket, void *bytes, size_t size, struct passed_fds *passed);
void passed_fds_close(struct passed_fds *passed);
