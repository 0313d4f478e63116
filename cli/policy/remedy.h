/* The narrowest change to a policy that would let a denied request through. */
#pragma once

#include "cli/policy/subject.h"

struct remedy {
    const char *text; /* one sentence; NULL if nothing needs changing */
    /* If adding a rule does it: that rule, which has been tried; else its key is empty. */
    struct policy_rule rule;
};

/* `question` has been through subject_identify, and `answer` is the subject's to it. */
struct remedy remedy_find(struct subject *subject, const struct question *question,
                          const struct answer *answer);
