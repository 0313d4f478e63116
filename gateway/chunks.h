/* The approval queue as the store has it. A chunk is one rule, changed executable or command that
 * was put up for approval; what it asks for never changes. */
#pragma once

#include "base/msg_link.h"
#include "gateway/sandboxes.h"

/* A chunk's stage is an enum denial_kind, or one of these. */
enum { STAGE_PROPOSAL = DENIAL_KINDS, STAGE_COMMAND };

/* Who rejects what nobody needs to look at. */
#define BY_GATEWAY "gateway"

struct chunk {
    int64_t row; /* 0 if there is no such chunk */
    const char *id, *sandbox_id, *sandbox;
    const char *key;  /* equal for repeats */
    const char *site; /* equal for near ones, which share a cap */
    unsigned stage;
    struct msg_denial denial; /* of a proposal, only the binary */
    const char *rule_name, *summary;
    struct str rule; /* see draft_print; once approved, with the approver's terms */
    struct str rationale;
    uint64_t created_ms;

    /* chunk_update saves these. */
    enum chunk_status status;
    bool deciding;      /* the mode and the hooks have yet to speak */
    const char *judged; /* a digest of what they last saw */
    yyjson_val *review; /* the API's members from `findings` to `changed` */
    uint64_t hits, seen_ms, decided_ms;
    const char *decided_by, *reason;
    uint64_t policy_version, expires_at;
};

/* Chunks live in the arena. The conditions of CHUNK_ROWS may use the columns of `chunks`. */
#define CHUNK_ROWS(rows, db, ...) \
    DB_ROWS(rows, db, \
            "SELECT serial, id, sandbox, (SELECT name FROM sandboxes WHERE id = sandbox), key," \
            " site, binary, facts, created_ms, status, deciding, judged, review, hits, seen_ms," \
            " decided_ms, decided_by, reason, policy_version, expires_at, rule" \
            " FROM chunks WHERE " __VA_ARGS__)
/* At the end out->row is 0. */
MUST_USE bool chunk_next(struct db_rows *rows, struct arena *arena, struct chunk *out,
                         struct err *err);
/* The same, and releases the rows. */
MUST_USE bool chunk_first(struct db_rows *rows, struct arena *arena, struct chunk *out,
                          struct err *err);
MUST_USE bool chunk_find(struct db *db, struct arena *arena, const char *sandbox_id, struct str id,
                         struct chunk *out, struct err *err);

/* The same, or a refusal with 404. */
MUST_USE bool chunk_require(struct request *request, const struct sandbox_record *sandbox,
                            const char *id, struct chunk *out);
/* Gives it a row and an id. */
MUST_USE bool chunk_insert(struct db *db, struct arena *arena, struct chunk *chunk,
                           struct err *err);
/* Durable only if it is inside such a transaction. */
MUST_USE bool chunk_update(struct db *db, const struct chunk *chunk, struct err *err);
/* Adds a line to the sandbox's history, and now and then drops the oldest. */
MUST_USE bool chunk_remember(struct db *db, const struct chunk *chunk, const char *event,
                             struct err *err);

/* The executables that were approved, for a sandbox's configuration. */
MUST_USE bool chunks_add_pins(struct db *db, struct arena *arena, const char *sandbox_id,
                              struct msg_configure *out, struct err *err);

/* Has it a finding or a note? */
bool chunk_is_flagged(const struct chunk *chunk);
/* "mechanistic" or "agent_authored". */
const char *chunk_source(const struct chunk *chunk);
const char *chunk_stage_name(const struct chunk *chunk);
/* As docs/api.md has it. */
void chunk_describe(const struct chunk *chunk, struct arena *arena, struct json out);
