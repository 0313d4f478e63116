/* Whether one rule or endpoint speaks of a request. Nothing outside policy/ needs it.
 *
 * `deny` says which kind of rule is asked. A malformed glob, an unreadable query or an unknown
 * persisted query counts against the request: it fails an allow rule and satisfies a deny rule. */
#pragma once

#include "policy/content.h"
#include "policy/target.h"

#define WEBSOCKET_TEXT "WEBSOCKET_TEXT"
#define MCP_TOOLS_CALL "tools/call"
#define MCP_INITIALIZE "initialize"
#define MCP_DISCOVER "server/discover"
#define GIT_PUSH_SERVICE "git-receive-pack"
enum { MCP_TOOL_NAME_MAX = 128 };

struct gate_question {
    struct str method;
    struct str path; /* the reading of the target that is being judged */
    const struct target *target;
    const struct request_content *content; /* NULL if it has not been parsed */
};

bool match_glob(const struct glob *glob, struct str text, bool deny);
bool match_choice(const struct policy_choice *choice, struct str value, bool deny);
bool match_method(struct str wanted, struct str method);
bool match_access(enum policy_access access, struct str method);
bool match_http(const struct policy_matcher *m, const struct gate_question *asked, bool deny);

/* Could a server take it for a git push? Some ignore case, or what follows the service's name. */
bool match_is_push(struct str method, struct str path);
bool match_push(const struct policy_push *push, const struct request_content *update, bool deny);

/* Is it a request of the selected endpoint's protocol, and within its limits? */
bool match_shape(const struct policy_endpoint *selected, const struct gate_question *asked);

/* These take an endpoint of a protocol beyond REST and a request of that shape, and leave the
 * endpoint's `path` aside. *by is the rule that matched, or NULL if something else decided. */
bool match_allows(const struct policy_endpoint *e, const struct gate_question *asked,
                  const struct policy_matcher **by);
bool match_denies(const struct policy_endpoint *e, const struct gate_question *asked,
                  const struct policy_matcher **by);
/* Does the endpoint list its MCP revision, or need it not? */
bool match_revision(const struct policy_endpoint *e, const struct request_content *content);

/* Does `access` allow this on a WebSocket or GraphQL endpoint? */
bool match_content_access(const struct policy_endpoint *e, enum content_carrier carrier,
                          enum policy_operation type);
/* A NULL operation is an unknown one. */
bool match_graphql(const struct policy_matcher *m, const struct graphql_operation *operation,
                   bool deny);
struct graphql_operation persisted_operation(const struct policy_persisted_query *query);

/* The methods that a client may send in the revisions from `first` to `last`. */
struct mcp_method {
    struct str name;
    enum mcp_revision first, last;
};
extern const struct mcp_method mcp_core_methods[]; /* ends with an empty name */

/* The bytes of a strict tool name. */
extern const struct glob_set mcp_tool_bytes;
bool mcp_narrows_tools(const struct policy_endpoint *e);
/* Is the rule's method a glob that is not just its own text? */
bool mcp_method_is_glob(const struct policy_matcher *m);
