/* filesystem_policy (docs/files.md): what its deny entries mean, adding to it, and comparing two.
 * Nothing here looks at a file; for what a sandbox gets on this host, see drivers/spec.h. */
#pragma once

#include "policy/policy.h"

/* An entry of deny_read or deny_write: `folder` under the anchor, or what `below` matches there. */
struct file_pattern {
    enum { ANCHOR_ROOT, ANCHOR_HOME, ANCHOR_WORKDIR } anchor;
    struct str folder;        /* "", or "/a/b" */
    const struct glob *below; /* matches "/c/d"; NULL if the entry has no wildcard */
    unsigned depth;           /* the most parts that it can match; UINT_MAX with "**" */
    struct str plain;         /* like `folder`, were no character special: "/app/[id]" */
};

/* Cannot fail on an entry of a loaded policy. The result lives in the arena. */
MUST_USE bool file_pattern_parse(struct arena *arena, struct str text, struct file_pattern *out,
                                 struct err *err);
/* The entry that means this very path, whatever characters it has. */
struct str file_pattern_escape(struct arena *arena, struct str path);
/* The entry that means anywhere what `text` means with `folder`, a real path, as work directory. */
struct str file_pattern_anchor(struct arena *arena, struct str text, struct str folder);

bool texts_have(struct texts texts, struct str text);
/* Appends to a list of a draft, such as its read_only, unless the text is there already. */
void texts_add(struct arena *arena, struct texts *texts, struct str text);

/* Makes a draft's section ready for texts_add(): if it was left out, the default is written in. */
void filesystem_spell_out(struct arena *arena, struct policy_filesystem *files);

/* Does the candidate give access to this path that the boundary does not? Clears path->writable if
 * the candidate's own deny_write holds there. */
bool policy_path_exceeds(const struct policy *candidate, const struct policy *boundary,
                         struct policy_path *path);

struct files_excess {
    bool certain;            /* else it depends on the host */
    struct policy_path path; /* an access that shows it */
    const char *text;        /* what the candidate does, as a clause */
};

/* Compares all but the listed paths and include_workdir. False if the candidate keeps within. */
bool files_exceed(struct arena *arena, const struct policy *candidate,
                  const struct policy *boundary, struct files_excess *out);
