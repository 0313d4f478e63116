/* Carries bytes both ways between two streams, starting with any input not yet consumed, and
 * without copying when both are sockets. Each kind of ending is passed on as it came: a half-close
 * as a half-close, a cut as a cut, a failure as an abort. No timer ends a quiet relay. */
#pragma once

#include "net/stream.h"

/* How long a dead side's last bytes wait for a peer that goes on writing and takes none of them. */
enum { RELAY_STALL_MS = 10 * 1000 };

struct relay;

/* `error` is NULL if both directions ended in order. The relay and its streams are gone. */
typedef void relay_done(void *owner, const char *error);

/* Takes over both streams. `done` is called once, from the loop, never from inside this call. */
struct relay *relay_start(struct stream *a, struct stream *b, relay_done *done, void *owner);

/* May more still come from `a`? */
bool relay_is_carrying(const struct relay *relay);

/* Has `to` failed, while `from` has input for it? */
bool relay_writes_to_the_dead(struct stream *from, const struct stream *to);

/* Aborts both streams; `done` will not be called. NULL is ignored. */
void relay_abort(struct relay *relay);
