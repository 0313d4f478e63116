/* One lasting byte stream, made of carriers that come and go.
 *
 *     local descriptor - outer tether ==carrier== inner tether - local descriptor
 *
 * What is read from one descriptor is written to the other, once and in order, across any number
 * of breaks; the end of its input becomes a shutdown there. Each end keeps what the other has not
 * yet delivered, and stops reading at TETHER_WINDOW. Silence only ever breaks a carrier.
 *
 * The outer end brings the carriers and shows a token on each. The inner end knows the token's
 * digest alone, and sends nothing on a carrier before it has seen the token there. Neither trusts
 * what arrives, and what the peer can make it hold is bounded. */
#pragma once

#include "base/digest.h"
#include "base/loop.h"
#include "net/stream.h"

enum {
    TETHER_WINDOW = 2 << 20,
    TETHER_BEAT_MS = 2000,
    TETHER_SILENT_BEATS = 4,    /* break a carrier */
    TETHER_GREETING_BEATS = 15, /* break one on which the peer has not yet spoken */
};

struct tether_token {
    char bytes[32];
};

struct tether_token tether_token_new(void);
/* What the inner end is given. It is no secret. */
struct digest_text tether_token_digest(const struct tether_token *token);

enum tether_end {
    TETHER_FINISHED, /* both descriptors ended their input, and all of it was delivered */
    TETHER_EXPIRED,  /* no carrier came within the grace time */
    TETHER_VIOLATED, /* the peer broke the rules, or is not the one that we were talking to */
};

struct tether;

/* All come from the loop, never from inside a tether_ function. Only `ended` may free the tether.
 */
struct tether_handler {
    /* Optional: the peers have met on a new carrier. */
    void (*attached)(void *owner);
    /* There is no carrier now. The outer end hears this of every carrier, also of one that failed
     * before the peers met, and should bring another. If the very last frame is lost, the peer may
     * have finished. `why` lasts for the call, and may quote the peer. */
    void (*broken)(void *owner, const char *why);
    /* Once, and last. The descriptor has been closed. */
    void (*ended)(void *owner, enum tether_end how);
};

struct tether_config {
    struct loop *loop;
    int local;                        /* a stream socket; taken, also on failure */
    const struct tether_token *token; /* for the outer end; copied */
    const char *token_digest;         /* or for the inner end; copied */
    /* From a break to the next meeting, not counting suspend; 0 for no limit. The first meeting
     * gets at least TETHER_GREETING_BEATS, and `first_extra_ms` on top. */
    uint64_t grace_ms;
    uint64_t beat_ms; /* 0 for TETHER_BEAT_MS; the same at both ends */
    const struct tether_handler *handler;
    void *owner;
    uint64_t first_extra_ms;
};

/* NULL on failure. */
MUST_USE struct tether *tether_open(const struct tether_config *config, struct err *err);
/* To the peer this is a break. To finish, close the descriptor's other end and wait for `ended`.
 * Takes NULL. */
void tether_free(struct tether *tether);

/* Takes a carrier, which need not be established yet. At the outer end it replaces the one before
 * at once; at the inner end, when it has shown the token and is the newer of the two. */
void tether_attach(struct tether *tether, struct stream *carrier);
