/* Connects to the first of several addresses that answers. They are tried in turn, alternating
 * between IPv4 and IPv6; the next starts when one fails or has been silent for a moment (RFC
 * 8305). No address but those given is ever dialled. */
#pragma once

#include "base/address.h"
#include "base/loop.h"
#include "net/stream.h"

struct dial;

/* Gets the connected stream, now the owner's, and the address that answered; or two NULLs and what
 * went wrong. The dial is over by then and must not be cancelled. */
typedef void dial_done(void *owner, struct stream *stream, const struct address *address,
                       const char *error);

/* Copies the addresses. `done` is called once, from the loop, never from inside this call. */
struct dial *dial_start(struct loop *loop, const struct address *addresses, size_t count,
                        uint16_t port, unsigned timeout_ms, dial_done *done, void *owner);

/* `done` will not be called. NULL is ignored. */
void dial_cancel(struct dial *dial);
