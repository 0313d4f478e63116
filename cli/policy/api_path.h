/* What the `policy` commands share. */
#pragma once

#include "gateway/client.h"

/* What `policy get` prints above the policy itself. */
enum { POLICY_HEADING_LINES = 7 };

/* The API's path for a sandbox's policy or, with NULL, the global one; `rest` follows it. */
static inline const char *policy_api_path(struct api *api, const char *sandbox, const char *rest)
{
    const char *scope = sandbox ? api_path(api, "/v1/sandboxes/%s", sandbox) : "/v1";
    return arena_printf(api->arena, "%s/policy%s", scope, rest);
}
