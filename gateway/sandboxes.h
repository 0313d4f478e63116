/* Sandboxes as the store has them (docs/sandboxes.md). */
#pragma once

#include "gateway/gateway.h"
#include "gateway/sandboxes_spec.h"
#include "policy/policy.h"

/* Stored by number. From PHASE_STOPPED on, there is no supervisor. */
enum sandbox_phase {
    PHASE_PROVISIONING,
    PHASE_STARTING,
    PHASE_READY,
    PHASE_STOPPING,
    PHASE_DELETING,
    PHASE_STOPPED,
    PHASE_COMPLETED,
    PHASE_ERROR,
};

struct sandbox_status {
    enum sandbox_phase phase;
    const char *reason, *message; /* may be NULL */
    bool exited;
    uint8_t exit_code;
    uint32_t restarts;
};

struct sandbox_record {
    int64_t row; /* orders them by creation */
    const char *id, *name;
    uint64_t created_ms, resource_version;
    yyjson_val *labels; /* an object, or NULL */
    struct sandbox_spec spec;
    uint64_t generation; /* counts starts */
    const char *token;   /* of that generation */
    struct sandbox_status status;
    const char *approval_mode; /* for sandbox_insert alone: the setting's first value, or NULL */
};

extern const struct feature feature_sandboxes;

static inline bool sandbox_has_ended(const struct sandbox_record *record)
{
    return record->status.phase >= PHASE_STOPPED;
}

/* The sandbox of that name, or a refusal with 404. */
MUST_USE bool sandbox_require(struct request *request, const char *name,
                              struct sandbox_record *out);
/* The id of the one that the path's {sandbox} names. On a route without that parameter it gives
 * NULL, so that one handler can serve the global scope too. */
MUST_USE bool sandbox_of_request(struct request *request, const char **id);

/* Records live in the arena. If there is none by that name or id, out->id is NULL. */
MUST_USE bool sandbox_find(struct db *db, struct arena *arena, const char *name,
                           struct sandbox_record *out, struct err *err);
MUST_USE bool sandbox_load(struct db *db, struct arena *arena, const char *id,
                           struct sandbox_record *out, struct err *err);
/* The first one after `row`. Runs that have ended count only if `past_runs`. */
MUST_USE bool sandbox_next(struct db *db, struct arena *arena, int64_t row, bool past_runs,
                           struct sandbox_record *out, struct err *err);
/* A run that has ended, and is too far back to be kept. */
MUST_USE bool sandbox_stale_run(struct db *db, struct arena *arena, struct sandbox_record *out,
                                struct err *err);

/* Each of these commits, tells every feature, and keeps *record up to date. */

/* Takes labels and spec from *record, and the name unless it is NULL. The record of an earlier run
 * by that name is replaced. */
MUST_USE bool sandbox_insert(struct gateway *gateway, struct arena *arena,
                             struct sandbox_record *record, const struct policy *policy,
                             const char *const *providers, struct err *err);
/* Starting, with a new token. */
MUST_USE bool sandbox_begin_generation(struct gateway *gateway, struct arena *arena,
                                       struct sandbox_record *record, struct err *err);
MUST_USE bool sandbox_set_status(struct gateway *gateway, struct sandbox_record *record,
                                 struct sandbox_status status, struct err *err);
MUST_USE bool sandbox_forget(struct gateway *gateway, const struct sandbox_record *record,
                             struct err *err);

/* Adds what the API shows of it. The values of its variables are not among that. */
void sandbox_describe(const struct sandbox_record *record, struct arena *arena, struct json out);
const char *sandbox_phase_name(enum sandbox_phase phase);

/* A version 4 UUID. */
const char *random_id(struct arena *arena);
