/* The back end of a vhost-user device (QEMU's docs/interop/vhost-user), with split rings and no
 * optional feature. Guest memory is hostile and can change at any time: addresses are checked
 * against what QEMU mapped, and whatever is interpreted is copied out first. */
#pragma once

#include "base/compiler.h"

#include <sys/uio.h>

enum { VHOST_QUEUES = 2, VHOST_QUEUE_SIZE = 1024 };

/* A run of guest memory, used up from the front. */
struct pieces {
    struct iovec *items;
    size_t count;
};

/* Moves up to `len` bytes out of, or into, the front. Returns how many. */
size_t pieces_read(struct pieces *pieces, void *bytes, size_t len);
size_t pieces_write(struct pieces *pieces, const void *bytes, size_t len);
/* Drops all but the first `len` bytes. Returns how many there are. */
size_t pieces_limit(struct pieces *pieces, size_t len);

/* Answers one request; returns how many bytes of `reply` it filled. */
typedef size_t vhost_handler(void *context, struct pieces request, struct pieces reply);

/* Returns when QEMU closes the socket, or when it or the guest breaks the protocol. */
void vhost_serve(int socket, vhost_handler *handler, void *context);
