/* Asks the proxy what it would do. The question becomes an HTTP request that takes the proxy's own
 * steps (proxy/route.h, proxy/request.h) and stops short of the network: no name is looked up, no
 * file is hashed, no middleware runs and nothing is logged or drafted. */
#pragma once

#include "policy/explain.h"
#include "providers/keyring.h"

struct judge;

/* Retains the gates. Borrows the keyring, which may be NULL. */
struct judge *judge_new(struct gates *gates, const struct keyring *keyring);
/* NULL is ignored. */
void judge_free(struct judge *judge);

static inline void judge_cleanup(struct judge **judge)
{
    judge_free(*judge);
}
#define AUTO_JUDGE CLEANUP(judge_cleanup)

/* Fails only if the question is malformed, or about the sandbox's own policy.local. */
MUST_USE bool judge_ask(struct judge *judge, struct arena *arena, const struct question *question,
                        struct answer *out, struct err *err);

/* Appends the request as a client would send it to a proxy, with its whole URL. */
MUST_USE bool judge_write_request(const struct judge *judge, const struct question *question,
                                  const struct aim *aim, struct buf *out, struct err *err);

struct decision;
struct route;

/* Brings an answer up to date with one more decision about its request. */
void judge_record(struct arena *arena, const struct route *route, const struct decision *decision,
                  struct answer *answer);
