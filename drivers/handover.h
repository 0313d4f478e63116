/* One step between the trusted processes that build a fence: descriptors and a few bytes, or why
 * there are none. The socket is a Unix one, and each side waits for the other's step. */
#pragma once

#include "base/err.h"
#include "base/str.h"

/* At least one byte and one descriptor. Sets errno. */
MUST_USE bool handover_send(int socket, struct str bytes, const int *fds, size_t count);
void handover_refuse(int socket, const struct err *why);
/* Blocks. Takes exactly `size` bytes and `count` descriptors, which are close-on-exec. */
MUST_USE bool handover_receive(int socket, void *bytes, size_t size, int *fds, size_t count,
                               struct err *err);
/* Blocks until the descriptor is readable or has ended. */
void handover_await(int fd);
