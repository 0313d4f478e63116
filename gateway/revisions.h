/* The policies of sandboxes and the global one, as numbered revisions. A NULL sandbox id means the
 * global policy. Other features change a policy with revisions_change, and learn that it is in
 * force with revisions_await (gateway/revisions_wait.h). */
#pragma once

#include "base/event.h"
#include "base/msg_link.h"
#include "gateway/gateway.h"
#include "policy/edit.h"

extern const struct feature feature_revisions;

/* The global revision in force is Loaded; no other global one is. */
#define REVISION_PENDING "Pending"
#define REVISION_LOADED "Loaded"
#define REVISION_FAILED "Failed"
#define REVISION_SUPERSEDED "Superseded"

struct revision {
    uint64_t version; /* 0 if there is no such revision */
    const char *hash, *status, *error;
    uint64_t created_ms;
    /* Left out by revisions_row. */
    struct str text; /* canonical YAML */
    bool adds_paths; /* it may list paths that the first does not, which are never in force */
};

static inline bool revision_is(const struct revision *revision, const char *status)
{
    return revision->version && strcmp(revision->status, status) == 0;
}

/* Version 0 finds the latest. */
MUST_USE bool revisions_find(struct db *db, struct arena *arena, const char *sandbox_id,
                             uint64_t version, struct revision *out, struct err *err);
/* The version whose status is Loaded, or 0. */
MUST_USE bool revisions_active(struct db *db, const char *sandbox_id, uint64_t *version,
                               struct err *err);
/* For a query that starts with these columns. */
#define REVISION_COLUMNS "version, hash, status, error, created_ms"
struct revision revisions_row(struct db_rows *rows, struct arena *arena);

/* Saves a new sandbox's first policy, inside the transaction that creates it. */
MUST_USE bool revisions_begin(struct db *db, const char *sandbox_id, const struct policy *policy,
                              struct err *err);

/* That first policy, whose static sections are the sandbox's for good. */
MUST_USE bool revisions_first(struct db *db, const char *sandbox_id, const struct policy **out,
                              struct err *err);

struct effective_policy {
    struct str text;
    uint64_t version;
    bool is_global;
    const char *hash; /* of that revision */
};

/* What the sandbox is to run under. */
MUST_USE bool revisions_effective(struct gateway *gateway, struct arena *arena,
                                  const char *sandbox_id, struct effective_policy *out,
                                  struct err *err);
/* The same without the rules of its providers. */
MUST_USE bool revisions_base(struct db *db, struct arena *arena, const char *sandbox_id,
                             struct effective_policy *out, struct err *err);

/* ---- Changing a policy ---- */

struct revision_change {
    /* Edits a draft of the latest revision. */
    bool (*apply)(struct policy_edit *edit, const void *context, struct err *err);
    const void *context;
    /* Goes to the log with the version and the hash added to its fields. */
    struct event event;
    bool dry_run;
    /* Optional: saves more about `subject`, in the transaction that saves the new revision. */
    bool (*save_with)(struct db *db, const struct revision_change *change, struct err *err);
    void *subject;

    /* The outcome, in the arena. */
    struct revision revision; /* the new one; if `unchanged`, the latest */
    bool unchanged;
    const char **notes; /* see struct policy_edit */
    size_t note_count;
    unsigned refusal; /* after a failure, the HTTP status that fits it */
};

/* An `apply` whose context is the policy that is to take the place of all. */
bool revisions_replace(struct policy_edit *edit, const void *policy, struct err *err);

/* Reads, edits, checks, commits durably and pushes, with nothing in between, so no change is ever
 * lost to another. Refuses what a sandbox could not enforce, and any change to a sandbox's policy
 * while there is a global one. */
MUST_USE bool revisions_change(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                               struct revision_change *change, struct err *err);

/* Logs change->event of a revision that has been made: revisions_change does so once. */
void revisions_log(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                   const struct revision_change *change);

/* Lifts the global policy; *version is the one lifted, or 0 if there was none. */
MUST_USE bool revisions_lift_global(struct gateway *gateway, uint64_t *version, struct err *err);

/* Sets the statuses that a supervisor's answer implies. */
MUST_USE bool revisions_record(struct db *db, const char *sandbox_id,
                               const struct msg_configured *answer, struct err *err);
/* Gives a global revision the status and error that it has in this sandbox. */
MUST_USE bool revisions_as_seen_by(struct db *db, struct arena *arena, const char *sandbox_id,
                                   struct revision *global, struct err *err);
