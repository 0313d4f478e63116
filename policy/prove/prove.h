/* Decides whether a candidate policy allows anything that a boundary does not. It goes by the
 * policies' text: no name is resolved, and no symbolic link followed. docs/prover.md has more. */
#pragma once

#include "policy/prove/budget.h"
#include "policy/prove/witness.h"

enum proof_result { PROOF_INCONCLUSIVE, PROOF_WITHIN, PROOF_EXCEEDS, PROOF_UNSUPPORTED };
enum proof_domain { DOMAIN_FILESYSTEM, DOMAIN_PROCESS, DOMAIN_LANDLOCK, DOMAIN_NETWORK };

struct proof {
    enum proof_result result;

    /* If it is inconclusive or unsupported: such as "resource_limit", and a sentence. Else NULL.
     * A proof that limits.stop ended is a "solver_timeout". */
    const char *reason_code, *reason;

    /* If it exceeds. */
    enum proof_domain domain;
    struct policy_path path;                  /* of the filesystem */
    const char *field, *boundary, *candidate; /* of the process; the last two of Landlock, too */
    struct witness witness;                   /* of the network */
    uint64_t since; /* if not 0, the witness holds once the rules that expire then are gone */
};

/* The result lives in the arena and borrows nothing. */
struct proof prove_within(struct arena *arena, const struct policy *candidate,
                          const struct policy *boundary, const struct prove_limits *limits);

/* "within_boundary", ... */
const char *proof_result_name(enum proof_result result);
/* Adds the members of its counterexample, which it must have. */
void proof_json(const struct proof *proof, struct json out);
/* Appends its counterexample, as in "filesystem write /tmp", or its reason. Nothing is escaped. */
void proof_describe(const struct proof *proof, struct buf *out);

/* The policy as OpenShell reads it, where a missing `enforcement` is audit and request rules
 * without a `protocol` are ignored. Gives the caller one reference, to `policy` itself if that
 * makes no difference. Fails if endpoints then disagree. */
MUST_USE bool policy_as_openshell(const struct policy *policy, const struct policy **out,
                                  struct err *err);
