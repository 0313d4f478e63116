/* Where a rule comes from: the file and line, and the preset, provider or approval behind it. */
#pragma once

#include "cli/policy/subject.h"

struct citation {
    const char *file;   /* NULL if no file has it, as when a flag added it */
    uint32_t line;      /* 0 likewise */
    const char *origin; /* own, preset, provider or approval */
    const char *from;   /* that preset's or provider's name; else NULL */
};

/* Where a rule of subject->policy was written, or the endpoint or matcher of it that is given. */
struct citation subject_cite(struct subject *subject, const struct policy_rule *rule,
                             const struct policy_endpoint *endpoint,
                             const struct policy_matcher *matcher);
/* The same for what decided an answer; zeroed if nothing did. */
struct citation subject_cite_answer(struct subject *subject, const struct answer *answer);
/* "presets/brew.yaml:12, preset brew" */
const char *citation_text(struct arena *arena, const struct citation *citation);
