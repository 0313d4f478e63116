/* Reads JSON-RPC 2.0 over HTTP, and MCP on top of it. No I/O. Results live in the arena. */
#pragma once

#include "proxy/inspect/strict.h"

/* A POST of one message or a batch. */
MUST_USE bool rpc_read_http(struct arena *arena, const struct http_head *head,
                            const struct target *target, struct str body, struct contents *out,
                            struct err *err);

/* From MCP-Protocol-Version. Fails on one that is unknown. */
MUST_USE bool mcp_read_revision(const struct http_head *head, enum mcp_revision *out,
                                struct err *err);

/* Such a POST, or the GET that opens the server's stream. */
MUST_USE bool mcp_read_http(struct arena *arena, const struct http_head *head,
                            const struct target *target, struct str body, struct contents *out,
                            struct err *err);
