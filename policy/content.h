/* What a request carries, as the parser of its endpoint's protocol read it. All of it is borrowed.
 * Framing, batches and the headers that must repeat the body are the parser's business. */
#pragma once

#include "policy/policy.h"

enum content_carrier {
    CARRIER_HTTP,
    CARRIER_UPGRADE, /* the request that opens a WebSocket */
    CARRIER_TEXT,    /* a client's text message on it */
};

enum content_kind {
    CONTENT_OTHER,     /* nothing, or none of these */
    CONTENT_GRAPHQL,   /* one `operation` */
    CONTENT_PERSISTED, /* a GraphQL request with only a `persisted_id` */
    CONTENT_CALL,      /* a JSON-RPC request or notification */
    CONTENT_RESPONSE,  /* a JSON-RPC response from the client */
};

enum mcp_revision { MCP_2025_03_26, MCP_2025_06_18, MCP_2025_11_25, MCP_2026_07_28, MCP_REVISIONS };
/* As MCP-Protocol-Version spells them, then NULL. */
extern const char *const mcp_revisions[];

struct graphql_operation {
    enum policy_operation type;
    struct str name;     /* empty if it has none */
    struct texts fields; /* at the root, by their real names */
};

struct request_content {
    enum content_carrier carrier;
    enum content_kind kind;
    uint64_t size; /* of the body */
    struct graphql_operation operation;
    struct str persisted_id;
    struct str rpc_method;
    struct str tool; /* params.name of a tools/call */
    enum mcp_revision revision;
    /* One update of a git push, which is CONTENT_OTHER. git probes a server with an empty push. */
    struct str ref;
    bool deletes_ref, updates_nothing;
};
