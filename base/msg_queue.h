/* What a supervisor and the gateway's approval queue say to each other, on their link
 * (base/msg_link.h) and after its hello.
 *
 *     DENIAL  -> CHUNK       LOOKUP -> CHUNK       PROPOSE, COMMAND -> PROPOSED
 *
 * For a chunk that COMMAND made, an OUTCOME takes the place of each CHUNK.
 *
 * Each question has a ticket, not 0, and is answered at once and in order, but for an OUTCOME whose
 * result waits for room on the link. A CHUNK also comes unasked, with ticket 0, when one is decided
 * or stops `deciding`. A gateway leaves no question to the next: ask that one what is unanswered,
 * and look up what is still awaited. It checks all it gets. */
#pragma once

#include "base/address.h"
#include "base/channel.h"
#include "base/digest.h"

enum {
    MSG_QUEUE_DENIAL = MSG_FAMILY_QUEUE,
    MSG_QUEUE_LOOKUP,
    MSG_QUEUE_CHUNK,
    MSG_QUEUE_PROPOSE,
    MSG_QUEUE_PROPOSED,
    MSG_QUEUE_COMMAND, /* a struct msg_propose */
    MSG_QUEUE_OUTCOME,
};

enum { PROPOSAL_BYTES_MAX = 64 << 10 };

/* Only what an approval could cure is reported: never a deny rule or a closed address. */
enum denial_kind {
    DENIAL_CONNECTION, /* by gate one */
    DENIAL_REQUEST,    /* REQUEST_NOT_ALLOWED or REQUEST_NO_SELECTOR */
    DENIAL_ADDRESS,    /* REACH_PRIVATE */
    DENIAL_EXECUTABLE, /* `binary`, which may be an ancestor, is not the file that was pinned */
    DENIAL_KINDS
};

struct msg_denial {
    uint64_t ticket;
    enum denial_kind kind;
    uint32_t hits;     /* since the last report of the same */
    struct str binary; /* the caller's executable */
    struct str host;
    uint16_t port;
    struct str method, path; /* REQUEST: target.path, so with no query */
    /* REQUEST, if it is a JSON-RPC or MCP call; the last is an enum mcp_revision. */
    struct str rpc_method, tool;
    uint32_t revision;
    struct address address; /* ADDRESS */
    struct digest digest;   /* EXECUTABLE: SHA-256 of the new file */
};

void msg_denial_layout(struct wire *w, void *message);

struct msg_lookup {
    uint64_t ticket;
    struct str id;
};

void msg_lookup_layout(struct wire *w, void *message);

/* Stored by number. CHUNK_NONE answers an unknown id, or a denial that gets no draft. */
enum chunk_status { CHUNK_NONE, CHUNK_PENDING, CHUNK_APPROVED, CHUNK_REJECTED, CHUNK_STATUSES };

/* "none", "pending", "approved" or "rejected". */
const char *chunk_status_name(enum chunk_status status);

struct msg_chunk {
    uint64_t ticket;
    enum chunk_status status;
    bool deciding; /* PENDING: the mode and the hooks have yet to speak */
    /* APPROVED: it is in force once the sandbox's own policy is loaded at this version or a later
     * one. That CONFIGURE, with any new pin, has been sent. A denial that the latest policy
     * allows is answered this way too, perhaps with no id. */
    uint64_t policy_version;
    const char *id, *rule_name, *binary;
    const char *rejection_reason; /* NONE: why there is no draft */
    const char *validation_result, *application_error, *review_token;
    const char *current_hash, *candidate_hash; /* of the effective policy */
};

void msg_chunk_layout(struct wire *w, void *message);

/* An approved command that is neither running nor ended has had its result lost. */
enum command_progress { COMMAND_UNKNOWN, COMMAND_RUNNING, COMMAND_ENDED, COMMAND_PROGRESSES };

struct msg_outcome {
    uint64_t ticket;
    const char *id;
    enum chunk_status status;
    const char *rejection_reason;
    enum command_progress progress;
    /* ENDED */
    uint32_t exit_code;
    struct str output, errors;
    bool truncated;
};

void msg_outcome_layout(struct wire *w, void *message);

struct msg_propose {
    uint64_t ticket;
    struct str body; /* of the POST, unread */
};

void msg_propose_layout(struct wire *w, void *message);

struct msg_proposed {
    uint64_t ticket;
    const char *invalid; /* if not empty, why nothing was taken from the body */
    const char *const *ids, *const *refusals; /* each operation is in one of them */
};

void msg_proposed_layout(struct wire *w, void *message);
