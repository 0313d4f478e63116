/* The rules that wait for approval: drafted from a denial, or proposed by an agent. Such a rule
 * lives in an arena, has `public_only`, and has its name as its key. */
#pragma once

#include "base/msg_queue.h"
#include "policy/edit.h"
#include "policy/gates.h"

/* A rule as one line of JSON, and back. Reading compiles it. */
struct str draft_print(struct arena *arena, const struct policy_rule *rule);
MUST_USE bool draft_read(struct arena *arena, struct str text, struct policy_rule *out,
                         struct err *err);
/* One short line that holds no quote, bracket or other character that a shell or log would heed,
 * but for '*'. */
const char *draft_summary(struct arena *arena, const struct policy_rule *rule);
/* Appends a workload's text to such a line: shortened, and with '_' for each other byte. */
void draft_add_plainly(struct buf *out, struct str text);

/* Fails if it names a destination that no approval opens. */
MUST_USE bool draft_check_floor(const struct policy_rule *rule, struct err *err);

/* ---- From a denial ---- */

/* Checks what a supervisor has reported, and respells its host. The rest need this to pass. */
MUST_USE bool draft_check_denial(struct arena *arena, struct msg_denial *denial, struct err *err);
/* The narrowest rule that lets it through. Where an endpoint of the policy governs the destination,
 * the rule keeps to that one's options, and for a connection to its limits. For a changed
 * executable the rule has no endpoints. */
MUST_USE bool draft_narrowest(struct arena *arena, const struct policy *policy,
                              const struct msg_denial *denial, struct policy_rule *out,
                              struct err *err);
/* The same, if it passes draft_check_floor. */
MUST_USE bool draft_from_denial(struct arena *arena, const struct policy *policy,
                                const struct msg_denial *denial, struct policy_rule *out,
                                struct err *err);
/* Would these gates let it through? Never, for a changed executable. */
bool draft_passes(const struct gates *gates, const struct msg_denial *denial, struct err *why);

/* The glob that matches this text alone. */
struct str draft_literal_glob(struct arena *arena, struct str text);
/* The same, but for where the proxy has masked a key. */
struct str draft_path_glob(struct arena *arena, struct str path);

/* ---- From an agent ---- */

enum { DRAFT_OPERATIONS_MAX = 32 };

struct draft_proposal {
    struct str intent;
    struct policy_rule *rules;
    size_t rule_count;
};

/* Reads the body of POST /v1/proposals. */
MUST_USE bool draft_read_proposal(struct arena *arena, struct str body, struct draft_proposal *out,
                                  struct err *err);

/* ---- Approving ---- */

/* What the approver adds. Zeroed means nothing. */
struct draft_terms {
    const char *const *allowed_ips; /* ends with NULL; if it has any, they may be private */
    bool read_only;
    uint64_t expires_at; /* seconds since the epoch */
};

MUST_USE bool draft_impose(struct arena *arena, struct policy_rule *rule,
                           const struct draft_terms *terms, struct err *err);
/* Fails if an endpoint has a control-plane port or only private addresses, and may not reach them.
 */
MUST_USE bool draft_check_reach(const struct policy_rule *rule, struct str trusted_ranges,
                                struct err *err);
/* Says so of a host, with the range that would cure it. */
bool draft_fail_private(struct err *err, const char *host, const char *range);
/* Adds it as a rule of its own, with a number after its name if that is taken, and gives the key.
 */
struct str draft_apply(struct policy_edit *edit, const struct policy_rule *rule);

/* The endpoint's allow rules, with `access` spelled out. */
struct policy_endpoint draft_spell_out(struct arena *arena, const struct policy_endpoint *endpoint);
