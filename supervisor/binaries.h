/* Finds the real files behind a policy's binary entries, as the warden sees them inside the
 * fence. Used at start and for each reload. */
#pragma once

#include "base/channel.h"
#include "policy/gates.h"

/* An entry that will match nothing as it stands. */
struct binary_warning {
    const char *text; /* one line, with the remedy; escape it where it is shown */
    bool missing;     /* no such file: usual in a shared policy, so only worth logging */
};

struct binaries {
    struct gates_alias *aliases; /* for gates_compile */
    size_t alias_count;
    struct binary_warning *warnings;
    size_t warning_count;
};

/* Sends MSG_SETUP_RESOLVE. Answers come in the order of the questions. */
void binaries_ask(struct channel *warden, const struct policy *policy);

/* Takes the MSG_SETUP_RESOLVED that answers the question for this policy. The result lives in
 * the arena. False if the answer is malformed. */
MUST_USE bool binaries_answer(const struct policy *policy, struct wire *w, struct arena *arena,
                              struct binaries *out);
