/* Streams over sockets. The process must ignore SIGPIPE, which splice cannot suppress. */
#pragma once

#include "base/address.h"
#include "base/loop.h"
#include "net/stream.h"

/* Takes over a connected TCP or Unix stream socket, even on failure (NULL). Makes it non-blocking
 * and turns off Nagle's algorithm. */
struct stream *socket_stream(struct loop *loop, int fd, struct err *err);

/* The same for a non-blocking socket on which connect() has been called. */
struct stream *socket_connecting(struct loop *loop, int fd, struct err *err);

/* Starts a TCP connection, with keepalive; stream_established gives the outcome. NULL if it failed
 * at once. Most callers want net/dial.h. */
struct stream *socket_connect(struct loop *loop, const struct address *address, uint16_t port,
                              struct err *err);

/* If both are socket streams with nothing queued between them, moves some waiting input of `from`
 * to `to` inside the kernel. When it returns false, carry on with stream_read. */
bool socket_splice(struct stream *from, struct stream *to);
