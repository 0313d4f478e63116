/* Finds the real files behind a policy's binary entries, as the warden sees them inside the
 * fence. Used at start, for each reload and for each proposal. */
#pragma once

#include "base/channel.h"
#include "base/msg_setup.h"
#include "policy/gates.h"

/* An entry that will match nothing as it stands. */
struct binary_warning {
    struct str listed;
    const char *text; /* one line, with the remedy; escape it where it is shown */
    bool missing;     /* no such file: usual in a shared policy, so only worth logging */
    bool script;
};

struct binaries {
    struct gates_alias *aliases; /* for gates_compile */
    size_t alias_count;
    struct binary_warning *warnings;
    size_t warning_count;
};

/* Sends MSG_SETUP_RESOLVE. Of the policy only the rules are read. A load's ticket is 0. */
void binaries_ask(struct channel *warden, const struct policy *policy, uint64_t ticket);

/* Takes the MSG_SETUP_RESOLVED that answers the question for this policy. The result lives in
 * the arena. False if the answer is malformed. */
MUST_USE bool binaries_answer(const struct policy *policy, const struct msg_resolved *answer,
                              struct arena *arena, struct binaries *out);

/* If every entry of the rule has a warning, the text of one of them; else NULL. */
const char *binaries_none_can_call(const struct binaries *binaries, const struct policy_rule *rule);
