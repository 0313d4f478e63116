/* What the files that load a policy share. Nothing outside policy/ needs it. */
#pragma once

#include "policy/policy.h"

/* A schema_type for a struct policy_pattern, with `hook` to compile it. */
#define PATTERN_WITH(hook) \
    .kind = SCHEMA_TEXT, .size = sizeof(struct policy_pattern), .after = (hook)

/* Compiles pattern->text unless it is empty. A malformed glob is only a warning. */
void pattern_compile(struct schema_reader *reader, struct position at, enum glob_dialect dialect,
                     struct policy_pattern *pattern);

/* What the pattern stands for where leaving it out means "all". NULL if it is malformed. */
static inline const struct glob *pattern_or_all(const struct policy_pattern *pattern)
{
    return pattern->text.len ? pattern->glob : &glob_anything;
}

#define GLOB_REF GLOB_BINARY /* a git ref is matched like a file's path */

extern const struct schema_type allow_list_type, matcher_list_type, operation_type;
extern const struct schema_type policy_preset_type;
extern const struct schema_type policy_type, filesystem_type, middleware_map_type, git_type;

/* Checks an endpoint's allow and deny rules against its protocol. */
MUST_USE bool check_matchers(struct schema_reader *reader, const struct policy_endpoint *endpoint);

/* `tool` or `params.name`; NULL if the rule names no tools. */
const struct policy_choice *matcher_tools(const struct policy_matcher *matcher);

MUST_USE bool check_ambiguity(struct schema_reader *reader, const struct policy *policy);
/* The option in which two endpoints could not differ in one policy, or NULL. */
const char *endpoints_conflict(const struct policy_endpoint *a, const struct policy_endpoint *b);
MUST_USE bool check_middlewares(struct schema_reader *reader, const struct policy *policy);

/* Fills in policy->paths. */
void list_effective_paths(struct arena *arena, struct policy *policy);
/* Do its paths hold `wanted`, with at least that access, past its absolute deny entries? */
bool policy_grants(const struct policy *policy, const struct policy_path *wanted);

static inline bool endpoint_inspects(const struct policy_endpoint *endpoint)
{
    return endpoint->protocol >= PROTOCOL_REST;
}

/* How specific its `path` is: the count of characters other than '*'. */
size_t endpoint_rank(const struct policy_endpoint *endpoint);
