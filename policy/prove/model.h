/* What the gates decide at one destination, as formulas. It mirrors policy/gate_*.c and
 * policy/match*.c: change them together. */
#pragma once

#include "policy/prove/addresses.h"

#define PUSH_PATHS "*[gG][iI][tT]-[rR][eE][cC][eE][iI][vV][eE]-[pP][aA][cC][kK]*"
#define COMMON_METHODS "GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS"

/* In the order that the solver takes them. A set of values for each query key follows. */
enum {
    VAR_ADDRESS, /* an index in model.addresses */
    VAR_PATH,
    VAR_METHOD,
    VAR_REVISION,
    VAR_OPERATION_TYPE, /* counted from OPERATION_QUERY */
    VAR_RPC_METHOD,
    VAR_PERSISTED_ID,
    VAR_TOOL,
    VAR_OPERATION_NAME,
    VAR_REF,
    VAR_DELETES_REF,
    VAR_SIZE,
    VAR_UNREADABLE_QUERY,
    VAR_CHAIN,  /* the set of the caller's and its ancestors' executables */
    VAR_FIELDS, /* a set */
    FIXED_VARIABLES,
};

struct model_side {
    ARRAY_OF(struct clause) endpoints;
    formula listed;   /* gate one allows the call */
    formula reaches;  /* and so does the address check */
    formula inspects; /* its mode is GATE_INSPECT */
    bool raw;         /* its mode is GATE_RAW */
};

struct model {
    struct solver solver;
    struct logic *logic;
    struct map callers, query_variables;
    struct str *query_keys; /* of the variables from FIXED_VARIABLES on */
    size_t query_key_count;
    formula escaped_separator, escaped_other_than_slash, strict_tool_name;
    const struct glob *push_path; /* the paths of match_is_push */
    struct address_kinds plain_addresses;

    const struct destination *destination;
    bool door;
    struct address_kinds addresses;
    struct model_side sides[SIDES];
};

/* A model must not move. */
void model_open(struct model *m, const struct prove_limits *limits);
void model_close(struct model *m);
/* Borrows the destination, which all that follows is about. */
void model_enter(struct model *m, const struct destination *destination);

/* The chain has a member that the rule lists. */
formula model_callers(struct model *m, const struct policy_rule *rule);
/* About one member of the chain. */
formula model_binary(struct model *m, const struct policy_pattern *path);

struct shape {
    enum content_carrier carrier;
    enum content_kind kind;
};

/* The variables have values that a request of this shape can have. */
formula model_possible(struct model *m, struct shape shape);
/* gate_content passes it, given that the side inspects. */
formula model_passes(struct model *m, size_t side, struct shape shape);
/* The same without the path's decoded reading. */
formula model_passes_as_sent(struct model *m, size_t side, struct shape shape);
/* The selected endpoint has allow_encoded_slash. */
formula model_keeps_slashes(struct model *m, size_t side);

/* ---- Rules: the counterparts of policy/match.h ---- */

/* One reading of one request. */
struct reading {
    struct model *model;
    struct logic *logic;
    struct shape shape;
    bool decoded;
};

/* A NULL glob is a malformed one. */
formula model_path(const struct reading *r, enum glob_dialect dialect, struct str text,
                   const struct glob *glob, bool deny);
formula model_method(struct logic *l, struct str wanted);
formula model_access(struct logic *l, enum policy_access access);
formula model_http(const struct reading *r, const struct policy_matcher *m, bool deny);
formula model_is_push(const struct reading *r);
formula model_push(struct logic *l, const struct policy_push *push, bool deny);
formula model_shape(const struct reading *r, const struct policy_endpoint *selected);
formula model_revision(const struct reading *r, const struct policy_endpoint *e);
formula model_allows(const struct reading *r, const struct policy_endpoint *e);
formula model_denies(const struct reading *r, const struct policy_endpoint *e);
