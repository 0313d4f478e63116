/* A policy as plain data: what its file says, checked and with defaults filled in.
 * It never changes once loaded. A struct str in it ends in NUL unless it is empty. A section's
 * `at.line` is 0 if the file left it out. To decide with one, see policy/gates.h. */
#pragma once

#include "policy/address.h"
#include "policy/glob.h"
#include "policy/schema.h"

/* Starts the keys of the rules that providers add. */
#define PROVIDER_PREFIX "_provider_"

#define MIDDLEWARE_LUA_NAME "ultari/lua"

enum policy_protocol {
    PROTOCOL_NONE,
    PROTOCOL_TCP,
    PROTOCOL_REST, /* this one and those after it inspect requests */
    PROTOCOL_WEBSOCKET,
    PROTOCOL_GRAPHQL,
    PROTOCOL_MCP,
    PROTOCOL_JSON_RPC,
    PROTOCOL_SQL,
};
enum policy_tls { POLICY_TLS_AUTO, POLICY_TLS_SKIP };
enum policy_enforcement { ENFORCEMENT_ENFORCE, ENFORCEMENT_AUDIT };
enum policy_access { ACCESS_NONE, ACCESS_READ_ONLY, ACCESS_READ_WRITE, ACCESS_FULL };
enum policy_operation {
    OPERATION_NONE,
    OPERATION_QUERY,
    OPERATION_MUTATION,
    OPERATION_SUBSCRIPTION
};
enum policy_persisted { PERSISTED_DENY, PERSISTED_ALLOW_REGISTERED };
enum policy_signing { SIGNING_NONE, SIGNING_SIGV4, SIGNING_SIGV4_BODY, SIGNING_SIGV4_NO_BODY };
enum policy_compatibility { LANDLOCK_BEST_EFFORT, LANDLOCK_HARD_REQUIREMENT };
enum policy_on_error { ON_ERROR_FAIL_CLOSED, ON_ERROR_FAIL_OPEN };

/* A glob as written and as compiled. */
struct policy_pattern {
    struct str text;
    const struct glob *glob; /* NULL if left out or malformed */
};

/* `glob`, or `{any: [globs]}`. */
struct policy_choice {
    struct position at;
    struct str key; /* under `query` and `params` */
    ARRAY_OF(struct policy_pattern) any;
};

/* What an allow or deny rule asks of a request. */
struct policy_matcher {
    struct position at;
    struct str method;
    const struct glob *tools_method; /* `method` as an MCP glob, if it starts with "tools/" */
    struct policy_pattern path;
    ARRAY_OF(struct policy_choice) query;
    struct str command;
    enum policy_operation operation_type;
    struct policy_pattern operation_name;
    ARRAY_OF(struct policy_pattern) fields;
    struct policy_choice tool;
    ARRAY_OF(struct policy_choice) params;
};

struct policy_allow {
    struct position at;
    struct policy_matcher allow;
};

struct policy_persisted_query {
    struct position at;
    struct str key;
    enum policy_operation operation_type;
    struct str operation_name;
    struct texts fields;
};

struct policy_range {
    struct str text;
    struct address_range range;
    bool usable; /* if not, the endpoint refuses every connection */
};

struct policy_json_rpc {
    struct position at;
    uint32_t max_body_bytes;
};

struct policy_mcp {
    struct position at;
    uint32_t max_body_bytes;
    struct texts versions;
    bool strict_tool_names, allow_all_known_mcp_methods;
};

/* Which refs a git push may update. */
struct policy_push {
    struct position at;
    ARRAY_OF(struct policy_pattern) allow, deny;
    bool may_delete;
};

struct policy_git {
    struct position at;
    struct policy_push push;
};

struct policy_binding {
    struct position at;
    struct str provider;
};

struct policy_endpoint {
    struct position at;
    struct policy_pattern host; /* spelled like a struct host; left out, it matches any name */
    ARRAY_OF(uint32_t) ports;
    bool any_port;              /* in place of `ports`; it never opens the host's loopback */
    bool any_public;            /* each public host that no other lists, on `ports` or else all */
    bool allow_private;         /* a hand-written wildcard reaches private addresses too */
    struct policy_pattern path; /* as a selector; left out, it matches all */
    const struct glob *scope;   /* `path` as a rule glob: where the rules apply */
    ARRAY_OF(struct policy_range) allowed_ips;
    bool public_only;              /* as on the rule, for this endpoint alone */
    enum policy_protocol protocol; /* rest, too, where the rules imply it */
    enum policy_tls tls;
    enum policy_enforcement enforcement;
    bool protocol_implied, enforcement_implied; /* left out, which OpenShell reads otherwise */
    enum policy_access access;
    ARRAY_OF(struct policy_allow) rules;
    ARRAY_OF(struct policy_matcher) deny_rules;
    bool allow_encoded_slash;

    enum policy_persisted persisted_queries;
    ARRAY_OF(struct policy_persisted_query) graphql_persisted_queries;
    uint32_t graphql_max_body_bytes;
    struct policy_json_rpc json_rpc;
    struct policy_mcp mcp;
    struct policy_git git;

    struct policy_binding credential_binding;
    bool request_body_credential_rewrite, websocket_credential_rewrite;
    bool allow_uninspected_credentials;
    enum policy_signing credential_signing;
    struct str signing_service, signing_region;
};

struct policy_binary {
    struct position at;
    struct policy_pattern path;
    bool harness; /* older dialect; means nothing */
};

struct policy_moment {
    struct str text;
    uint64_t seconds; /* since the epoch; 0 if left out */
};

struct policy_rule {
    struct position at;
    struct str key;  /* what logs and refusals call it */
    struct str name; /* the key, unless written */
    /* Not written by hand, so it reaches public addresses only. */
    bool public_only;
    struct policy_moment expires_at;
    struct str preset; /* the name of the one that brought it, or empty */
    const char
        *file; /* in a preset or an edit's draft: the preset's, which `at` is in; else NULL */
    ARRAY_OF(struct policy_endpoint) endpoints;
    ARRAY_OF(struct policy_binary) binaries;
};

static inline bool policy_rule_has_expired(const struct policy_rule *rule, uint64_t now)
{
    return rule->expires_at.seconds && rule->expires_at.seconds <= now;
}

struct policy_middleware_hosts {
    struct position at;
    ARRAY_OF(struct policy_pattern) include, exclude;
};

struct policy_middleware {
    struct position at;
    struct str key, name, middleware;
    enum { MIDDLEWARE_EXTERNAL, MIDDLEWARE_REGEX, MIDDLEWARE_LUA } kind;
    uint32_t order;
    struct doc_node config;
    enum policy_on_error on_error;
    struct policy_middleware_hosts endpoints;
};

struct policy_exemption {
    struct position at;
    struct policy_pattern host, path;
    uint32_t port; /* 0 for any */
};

/* Refuses the connection or, with a path or `writes_only`, the requests that it describes. */
struct policy_denial {
    struct position at;
    struct policy_pattern host, path;
    uint32_t port; /* 0 for any */
    bool writes_only;
    ARRAY_OF(struct policy_exemption) unless;
    struct str reason; /* for the caller */
};

/* What holds whichever rule allows a call. In its hosts, '*' crosses dots. */
struct policy_overrides {
    struct position at;
    ARRAY_OF(struct policy_denial) deny;
    ARRAY_OF(struct policy_range) deny_addresses; /* that no name may resolve to */
    bool deny_own_addresses;                      /* the same for the host's own */
    bool bodies_are_writes;                       /* a GET with a body must pass as POST too */
    bool http_only;                               /* nothing is relayed unread */
    ARRAY_OF(struct policy_pattern) tls_skip;     /* unless its requests must be judged */
    struct texts strip_response_headers;
    bool unpinned; /* an executable may change while the sandbox runs */
};

/* Checks a host of the overrides, and spells it like a struct host. */
MUST_USE bool denied_host_parse(struct arena *arena, struct str text, struct str *out,
                                struct err *err);

struct policy_filesystem {
    struct position at;
    bool include_workdir;
    struct texts read_only, read_write; /* as written; enforce policy.paths */
    struct texts deny_read, deny_write; /* see policy/files.h */
    struct texts grant;                 /* groups of policy/credentials.h */
    bool host_tmp;  /* /tmp is a path of the host's like any other, and not the sandbox's own */
    bool host_home; /* $HOME is the user's, with whatever access the lists give it */
};

struct policy_landlock {
    struct position at;
    enum policy_compatibility compatibility;
};

struct policy_identity {
    struct str text; /* "sandbox", a number, or empty */
    uint32_t id;     /* that number, else 0 */
};

struct policy_process {
    struct position at;
    struct policy_identity run_as_user, run_as_group;
};

struct policy_preset {
    struct position at;
    struct str name, description;
};

/* One entry of the effective file list. */
struct policy_path {
    struct str path; /* absolute, with no empty or dot parts and no trailing slash */
    bool writable;
    bool implied; /* by the default or the baseline: skip it silently if it is missing */
};

struct policy {
    struct position at;
    uint32_t version;
    struct policy_preset preset;
    struct policy_filesystem filesystem;
    struct policy_landlock landlock;
    struct policy_process process;
    ARRAY_OF(struct policy_rule) rules; /* in the file's order */
    ARRAY_OF(struct policy_middleware) middlewares;
    struct policy_overrides overrides;

    /* What the sandbox may read and write, each path once, the work directory aside. */
    ARRAY_OF(struct policy_path) paths;
    const char *file;    /* its name in messages; empty, they cite no lines */
    struct str warnings; /* whole lines, ready for stderr */
};

/* Each gives the caller one reference. Errors start with "FILE:LINE:COLUMN: ". A
 * preset, or a file with network sections alone, gets the default for the rest. */
MUST_USE bool policy_parse(const char *file, struct str text, const struct policy **out,
                           struct err *err);
MUST_USE bool policy_load(const char *file, const struct policy **out, struct err *err);
const struct policy *policy_default(void);
/* Also admits the keys reserved for providers: only for a text that the gateway composed. */
MUST_USE bool policy_parse_effective(const char *file, struct str text, const struct policy **out,
                                     struct err *err);
/* Also admits any user and group, even root: only for a policy that nothing will run under. */
MUST_USE bool policy_parse_to_compare(const char *file, struct str text, const struct policy **out,
                                      struct err *err);

/* Not thread-safe. Releasing NULL does nothing. */
const struct policy *policy_retain(const struct policy *policy);
void policy_release(const struct policy *policy);

static inline void policy_cleanup(const struct policy **policy)
{
    policy_release(*policy);
}
#define AUTO_POLICY CLEANUP(policy_cleanup)

/* Fails, naming the feature and its place, if the policy asks for something that
 * a sandbox cannot enforce. Call it before running under a policy. */
MUST_USE bool policy_check_enforceable(const struct policy *policy, struct err *err);

/* The binary entries that have no wildcard, each once, to be resolved inside the
 * sandbox (see struct gates_alias). The array lives in the arena and borrows the text. */
struct texts policy_literal_binaries(const struct policy *policy, struct arena *arena);

/* "rest", "json-rpc", ...; "" for PROTOCOL_NONE. */
const char *policy_protocol_name(enum policy_protocol protocol);

/* For other documents that hold these structs. */
extern const struct schema_type policy_endpoint_type, policy_binary_type, policy_rule_type;

/* Is it a WebSocket endpoint whose rules are about GraphQL operations? */
bool policy_reads_graphql_messages(const struct policy_endpoint *endpoint);
