/* Carries bytes both ways between two streams, starting with any input not yet consumed, and
 * without copying when both are sockets. Each kind of ending is passed on as it came: a half-close
 * as a half-close, a cut as a cut, a failure as an abort. No timer ends a quiet relay. */
#pragma once

#include "net/stream.h"

struct relay;

/* `error` is NULL if both directions ended in order. The relay and its streams are gone. */
typedef void relay_done(void *owner, const char *error);

/* Takes over both streams. `done` is called once, from the loop, never from inside this call. */
struct relay *relay_start(struct stream *a, struct stream *b, relay_done *done, void *owner);

/* May more still come from `a`? */
bool relay_is_carrying(const struct relay *relay);

/* Aborts both streams; `done` will not be called. NULL is ignored. */
void relay_abort(struct relay *relay);
