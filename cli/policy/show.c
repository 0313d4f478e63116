/* `policy get` and `policy list`. */
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy/api_path.h"
#include "policy/print.h"

/* These lines are a YAML document too, which readers of policies pass over: see doc_is_heading. */
static void print_policy(yyjson_val *reply)
{
    output_line(stdout, "Version:  %jd", (intmax_t)json_get_int(reply, "version"));
    output_line(stdout, "Hash:     %s", json_get_text(reply, "hash"));
    output_line(stdout, "Status:   %s", json_get_text(reply, "status"));
    output_line(stdout, "Source:   %s", json_get_text(reply, "policy_source"));
    output_line(stdout, "Active:   %jd", (intmax_t)json_get_int(reply, "active_version"));
    output_line(stdout, "Created:  %s", json_get_text(reply, "created_at"));
    if (*json_get_text(reply, "error"))
        report("this version failed to load: %s", json_get_text(reply, "error"));
    yyjson_val *policy = yyjson_obj_get(reply, "policy");
    if (policy) {
        puts("---");
        output_yaml(policy);
    }
}

static int get(struct args *args, struct err *err)
{
    uint64_t version = 0;
    if (!args_number(args, "rev", INT64_MAX, &version, err))
        return EXIT_USAGE;
    const char *sandbox, *view = args_has(args, "full") ? "full" : "none";
    int code = choose_scope(args, &sandbox, err);
    if (code)
        return code;
    const char *query = arena_printf(&args->arena, "?version=%ju&view=%s", (uintmax_t)version,
                                     args_has(args, "base") ? "base" : view);
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", policy_api_path(&api, sandbox, query), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (!output_structured(args, api.reply))
        print_policy(api.reply);
    return EXIT_SUCCESS;
}

static void print_revisions(struct arena *arena, yyjson_val *reply)
{
    yyjson_val *revisions = yyjson_obj_get(reply, "revisions");
    if (!yyjson_arr_size(revisions)) {
        puts("No policy history found.");
        return;
    }
    struct table table = {.arena = arena};
    TABLE_ROW(&table, "VERSION", "HASH", "STATUS", "CREATED", "ERROR");
    yyjson_arr_iter items = yyjson_arr_iter_with(revisions);
    for (yyjson_val *r; (r = yyjson_arr_iter_next(&items));)
        TABLE_ROW(&table, arena_printf(arena, "%jd", (intmax_t)json_get_int(r, "version")),
                  arena_printf(arena, "%.*s", POLICY_HASH_SHOWN, json_get_text(r, "hash")),
                  json_get_text(r, "status"), json_get_text(r, "created_at"),
                  json_get_text(r, "error"));
    table_print(&table);
    const char *next = json_get_text(reply, "next_page_token");
    if (*next)
        output_line(stderr, "There are older ones: add --page-token %s", next);
}

static int list(struct args *args, struct err *err)
{
    uint64_t size = 20;
    if (!args_number(args, "page-size", UINT32_MAX, &size, err) ||
        !args_number(args, "limit", UINT32_MAX, &size, err))
        return EXIT_USAGE;
    const char *sandbox;
    int code = choose_scope(args, &sandbox, err);
    if (code)
        return code;
    AUTO_API struct api api = {.arena = &args->arena};
    const char *rest =
        api_path(&api, "/revisions?page_size=%s&page_token=%s",
                 arena_printf(api.arena, "%ju", (uintmax_t)size), args_value(args, "page-token"));
    if (!api_call(&api, "GET", policy_api_path(&api, sandbox, rest), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (!output_structured(args, api.reply))
        print_revisions(api.arena, api.reply);
    return EXIT_SUCCESS;
}

const struct command command_policy_get = {
    .name = "get",
    .summary = "Show a sandbox's policy, or the global one",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "base",
             .excludes = "full",
             .help = "Print the sandbox's own policy, to edit and set again"},
            {.name = "full", .help = "Print the policy that the sandbox runs under"},
            {.name = "rev", .value = "N", .help = "Show that version, not the latest"},
            {.name = "global", .help = "Show the global policy"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy get demo --base > policy.yaml",
    .run = get,
};

const struct command command_policy_list = {
    .name = "list",
    .summary = "List a policy's revisions, newest first",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "global", .help = "List those of the global policy"},
            {.name = "page-size", .value = "N", .help = "Show at most N (20)"},
            {.name = "page-token", .value = "TOKEN", .help = "Go on from an earlier page"},
            {.name = "limit", .value = "N", .excludes = "page-size"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy list demo",
    .run = list,
};
