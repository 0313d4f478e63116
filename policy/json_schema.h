/* The policy format as a JSON Schema (draft 7), for editors. It is made from the tables that load
 * a policy, so it has their keys, types and choices, but not the checks that are code. */
#pragma once

#include "base/json.h"

/* Adds the schema's members to the object `out`. */
void policy_json_schema(struct json out);
