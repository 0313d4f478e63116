#include "cli/commands.h"
#include "cli/output.h"
#include "policy/json_schema.h"

static int print_schema(struct args *args, struct err *err)
{
    (void)err;
    struct json schema = json_object(&args->arena);
    policy_json_schema(schema);
    output_json(json_freeze(schema));
    return EXIT_SUCCESS;
}

const struct command command_policy_schema = {
    .name = "schema",
    .summary = "Print the JSON Schema of policy files, for an editor",
    .offline = true,
    .example = "policy schema",
    .run = print_schema,
};
