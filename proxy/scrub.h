/* Takes keys out of what a server sends, in any version of HTTP (docs/keys.md). No I/O. Input may
 * be split at any byte, and memory does not grow with it. Errors complete "the upstream sent an
 * invalid response: ". */
#pragma once

#include "providers/keyring.h"
#include "proxy/grpc.h"
#include "proxy/gunzip.h"
#include "proxy/needles.h"
#include "proxy/range.h"

/* Where scrubbed bytes go: never an empty piece. */
struct scrub_sink {
    void (*write)(struct scrub_sink *sink, struct str piece);
};

/* Zeroed means ready. One serves request after request, and keeps what it has learnt of a host. */
struct scrub {
    struct needles needles;
    bool found; /* a key, in this response: wipe the buffers that it came through */

    /* Private. */
    struct host host;
    uint16_t port;
    uint64_t generation;
    size_t learnt;
    struct arena arena;
    struct range range;
    struct gunzip *gunzip;
    struct buf held;
    bool masks, sized, is_grpc;
    struct grpc_framing grpc;
    uint64_t skip, left;
};

/* Begins an exchange with this host. */
void scrub_aim(struct scrub *scrub, const struct keyring *keyring, const struct host *host,
               uint16_t port);
/* The keyring has changed under it: it looks for the new keys as well as the old. */
void scrub_learn(struct scrub *scrub, const struct keyring *keyring);
/* Ends the exchange. */
void scrub_end(struct scrub *scrub);
void scrub_free(struct scrub *scrub);

/* If not, nothing below need be called. */
static inline bool scrub_is_needed(const struct scrub *scrub)
{
    return scrub->needles.count > 0;
}

/* Makes the request ask for a response that can be searched. */
MUST_USE bool scrub_request(struct scrub *scrub, struct http_head *head, struct err *err);

/* For interim heads and trailers. New text lasts until scrub_end, or the next call. */
void scrub_head(struct scrub *scrub, struct http_head *head);
void scrub_fields(struct scrub *scrub, struct http_fields *fields);

/* Is this response's body so small that it is worth waiting for, to give it its exact length? */
bool scrub_wants_whole(const struct http_head *head);

enum scrub_plan { SCRUB_REFUSED, SCRUB_NOTHING, SCRUB_BODY };

/* Scrubs the final head, and gives it the framing that its body will have. `arrived` is what has
 * come after it so far. With SCRUB_BODY the body must go through the functions below. */
MUST_USE enum scrub_plan scrub_response(struct scrub *scrub, struct http_head *head,
                                        struct str arrived, struct err *err);

/* Takes a piece of the body, or of a message that has no head, such as a WebSocket's. Before the
 * next one or the end, call scrub_resume while scrub_has_more, as fast as the receiver allows. */
void scrub_write(struct scrub *scrub, struct str piece, struct scrub_sink *sink);
bool scrub_has_more(const struct scrub *scrub);
MUST_USE bool scrub_resume(struct scrub *scrub, struct scrub_sink *sink, struct err *err);
/* Writes what was held back. */
MUST_USE bool scrub_finish(struct scrub *scrub, struct scrub_sink *sink, struct err *err);

/* Appends a whole text, scrubbed. */
void scrub_text(struct scrub *scrub, struct str text, struct buf *out);
