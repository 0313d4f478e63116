/* A provider profile as plain data, checked and with defaults filled in. It lives in the arena that
 * it was read into. A struct str in it ends in NUL unless it is empty; a section's `at.line` is 0
 * if it was left out. For its Lua functions see providers/profile_call.h. */
#pragma once

#include "base/json.h"
#include "policy/host.h"
#include "policy/policy.h"

enum { PROFILE_BYTES_MAX = 1 << 20, PROFILE_FILE_MAX = 64 << 10, PROFILE_FILES_MAX = 256 << 10 };

/* In a credential's `placeholder`, where the part that identifies it goes. */
#define PROFILE_TOKEN_MARK "{token}"
/* Among `capabilities.hosts`, stands for the endpoints that a credential is bound to. */
#define PROFILE_OWN_HOSTS "@endpoints"

enum profile_category {
    CATEGORY_OTHER,
    CATEGORY_INFERENCE,
    CATEGORY_AGENT,
    CATEGORY_SOURCE_CONTROL,
    CATEGORY_MESSAGING,
    CATEGORY_DATA,
    CATEGORY_KNOWLEDGE,
};
enum profile_auth {
    AUTH_UNSTATED,
    AUTH_BASIC,
    AUTH_BEARER,
    AUTH_HEADER,
    AUTH_QUERY,
    AUTH_PATH,
    AUTH_MASK, /* no profile has these two: see proxy/swap_mask.c */
    AUTH_MASK_EVEN_PLAIN,
};
enum profile_strategy {
    STRATEGY_NONE,
    STRATEGY_STATIC,
    STRATEGY_EXTERNAL,
    STRATEGY_OAUTH2_REFRESH_TOKEN,
    STRATEGY_OAUTH2_CLIENT_CREDENTIALS,
    STRATEGY_GOOGLE_SERVICE_ACCOUNT_JWT,
    STRATEGY_AWS_STS_ASSUME_ROLE,
    STRATEGY_SCRIPT, /* the profile's `refresh` function */
};
enum profile_function {
    PROFILE_CONFIGURE,
    PROFILE_PLACEHOLDER,
    PROFILE_DISCOVER,
    PROFILE_VERIFY,
    PROFILE_REFRESH,
    PROFILE_SIGN,
    PROFILE_FUNCTION_COUNT,
};

struct profile_pair {
    struct str value, key;
};

struct profile_duration {
    struct str text;
    uint64_t ms;
};

struct profile_material {
    struct position at;
    struct str name, description;
    bool required, secret;
};

struct profile_output {
    struct position at;
    struct str output, credential;
};

struct profile_refresh {
    struct position at;
    enum profile_strategy strategy;
    struct str token_url;
    struct texts scopes;
    struct profile_duration refresh_before, max_lifetime;
    ARRAY_OF(struct profile_material) material;
    ARRAY_OF(struct profile_output) additional_outputs;
};

struct profile_credential {
    struct position at;
    struct str name, description;
    struct texts env_vars;
    bool required, stable_placeholder;
    enum profile_auth auth_style;
    struct str header_name, query_param, path_template;
    ARRAY_OF(struct policy_pattern) hosts; /* see profile_binds */
    /* Empty, or [A-Za-z0-9_.~-] around one PROFILE_TOKEN_MARK: "sk-{token}". */
    struct str placeholder;
    struct profile_refresh refresh;
    struct doc_node token_grant; /* DOC_NULL if there is none; kept, but not supported */
};

struct profile_discovery {
    struct position at;
    struct texts credentials;
};

struct profile_file {
    struct position at;
    struct str path; /* relative, with no empty or dot parts */
    struct str content, env_var;
};

/* What `--config base_url=URL` replaces, and the variables that tell clients of it. */
struct profile_base_url {
    struct position at;
    struct str url;
    struct texts env_vars;
};

/* All that the functions may reach. */
struct profile_capabilities {
    struct position at;
    struct texts env, files;
    ARRAY_OF(struct texts) commands;
    struct texts hosts; /* HOST or HOST:PORT */
};

struct profile {
    struct position at;
    struct str id, display_name, description;
    enum profile_category category;
    bool inference_capable;
    uint32_t resource_version;
    ARRAY_OF(struct profile_pair) annotations;
    struct str source, scope;
    ARRAY_OF(struct profile_credential) credentials;
    struct profile_discovery discovery;
    ARRAY_OF(struct policy_endpoint) endpoints;
    ARRAY_OF(struct policy_binary) binaries;
    ARRAY_OF(struct profile_file) files;
    ARRAY_OF(struct profile_pair) env; /* variables for the workload; never secret */
    struct profile_base_url base_url;
    struct profile_capabilities capabilities;
    bool sign_body;       /* `sign` needs the request's body */
    struct doc_node test; /* what `profile test` answers with */

    const char *file;     /* its name in messages */
    struct str script;    /* its Lua source; empty for YAML and JSON */
    unsigned functions;   /* a bit for each enum profile_function */
    struct doc_node tree; /* what it was read from */
    struct str warnings;  /* whole lines, ready for stderr */
};

/* Reads YAML or JSON. Unknown keys are warnings. Errors start with "FILE:LINE:COLUMN: ". */
MUST_USE bool profile_parse(struct arena *arena, const char *file, struct str text,
                            struct profile *out, struct err *err);

MUST_USE bool profile_check_id(struct str id, struct err *err);

static inline bool profile_has(const struct profile *profile, enum profile_function function)
{
    return profile->functions >> function & 1;
}

/* "verify", ... */
const char *profile_function_name(enum profile_function function);
/* "oauth2_refresh_token", ...; "" for STRATEGY_NONE. */
const char *profile_strategy_name(enum profile_strategy strategy);

/* The credential that has this variable or, failing that, this name; else NULL. */
const struct profile_credential *profile_find_credential(const struct profile *profile,
                                                         struct str key);

/* The same, or an error that does not quote `key`, which may be a secret in the wrong place. */
MUST_USE bool profile_require_credential(const struct profile *profile, struct str key,
                                         const struct profile_credential **out, struct err *err);
/* What its value is stored under: `key` if that is one of its variables, else its first, else its
 * name. */
const char *profile_credential_key(const struct profile_credential *credential, struct str key);

/* Is the credential bound to this endpoint of its profile? It is if it lists no `hosts`, or one
 * that covers the endpoint's. */
bool profile_binds(const struct profile_credential *credential,
                   const struct policy_endpoint *endpoint);

/* Adds its data to the object `out`, in a form that reads back the same. */
void profile_json(const struct profile *profile, struct json out);
