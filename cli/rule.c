/* `rule`: the approval queue. */
#include "base/times.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/rule_show.h"
#include "policy/print.h"

#include <poll.h>

enum { RECONNECT_MS = 200 };

#define SANDBOX_OPERAND .operands = "[NAME]", .max_operands = 1
#define CHUNK_FLAG \
    { \
        .name = "chunk-id", .value = "ID", .required = true, .help = "As 'rule get' shows it" \
    }
#define FLAGGED_FLAG \
    { \
        .name = "include-security-flagged", .help = "Also those that have findings or notes" \
    }

/* One command's talk with the gateway. */
struct visit {
    struct args *args;
    struct api api;
    const char *sandbox, *queue;
    struct json body;
};

static void visit_end(struct visit *visit)
{
    api_close(&visit->api);
}
#define AUTO_VISIT CLEANUP(visit_end)

static bool visit_begin(struct visit *visit, struct args *args, struct err *err)
{
    *visit = (struct visit){args, .api.arena = &args->arena, .body = json_object(&args->arena)};
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &visit->sandbox, err))
        return false;
    visit->queue = api_path(&visit->api, "/v1/sandboxes/%s/proposals", visit->sandbox);
    return true;
}

static const char *path_to(struct visit *visit, const char *rest)
{
    return arena_printf(visit->api.arena, "%s%s", visit->queue, rest);
}

static bool call(struct visit *visit, const char *method, const char *rest, struct err *err)
{
    return api_call(&visit->api, method, path_to(visit, rest), visit->body, err);
}

static void print_chunk(yyjson_val *chunk)
{
    AUTO_BUF struct buf text = {0};
    rule_show(&text, chunk);
    puts(buf_cstr(&text));
}

static int get(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err) ||
        !listing_fetch_all(
            &visit.api,
            path_to(&visit, api_path(&visit.api, "?status=%s", args_value(args, "status"))),
            "chunks", err))
        return EXIT_FAILURE;
    yyjson_val *chunks = yyjson_obj_get(visit.api.reply, "chunks");
    if (output_structured(args, visit.api.reply))
        return EXIT_SUCCESS;
    if (!yyjson_arr_size(chunks))
        output_line(stdout, "No network rules for sandbox '%s'", visit.sandbox);
    yyjson_arr_iter each = yyjson_arr_iter_with(chunks);
    for (yyjson_val *chunk; (chunk = yyjson_arr_iter_next(&each));)
        print_chunk(chunk);
    return EXIT_SUCCESS;
}

static void print_event(struct args *args, yyjson_val *line)
{
    const char *event = json_get_text(line, "event"), *format = args_value(args, "output");
    yyjson_val *chunk = yyjson_obj_get(line, "chunk");
    if (format && strcmp(format, "json") == 0) {
        AUTO_FREE char *json = yyjson_val_write(line, YYJSON_WRITE_ESCAPE_UNICODE, NULL);
        puts(json);
    } else if (str_choice("pending|created", str_from(event)) >= 0) {
        output_line(stdout, "%s: %s", event, json_get_text(chunk, "summary"));
        print_chunk(chunk);
    } else if (chunk && strcmp(event, "updated") != 0) {
        output_line(stdout, "%s: %s (chunk %s)", event, json_get_text(chunk, "summary"),
                    json_get_text(chunk, "id"));
    }
}

/* A gateway that was stopped on purpose is not started again. */
static bool resume_watch(struct api *api, const char *path, struct err *err)
{
    report("lost the gateway; waiting for it to return");
    api->never_start = true;
    while (!api_call(api, "GET", path, API_NO_BODY, err)) {
        if (api->status)
            return false;
        poll(NULL, 0, RECONNECT_MS);
    }
    return true;
}

static int watch(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err))
        return EXIT_FAILURE;
    visit.api.timeout_ms = API_FOREVER;
    const char *path = path_to(&visit, "?watch=true");
    if (!api_call(&visit.api, "GET", path, API_NO_BODY, err))
        return EXIT_FAILURE;
    for (;;) {
        if (!api_next(&visit.api, err)) {
            if (visit.api.reply || !resume_watch(&visit.api, path, err))
                return EXIT_FAILURE;
            continue;
        }
        if (!visit.api.reply)
            return EXIT_SUCCESS;
        print_event(args, visit.api.reply);
        if (fflush(stdout) != 0)
            return EXIT_SUCCESS;
    }
}

static bool decide(struct visit *visit, const char *verb, struct err *err)
{
    return call(visit, "POST",
                api_path(&visit->api, "/%s/%s", args_value(visit->args, "chunk-id"), verb), err);
}

/* The approval stands whether or not this call works. */
static void report_keeping(struct visit *visit)
{
    struct api *api = &visit->api;
    struct err ignored;
    if (!api_call(api, "GET", api_path(api, "/v1/sandboxes/%s", visit->sandbox), API_NO_BODY,
                  &ignored))
        return;
    const char *advice = rule_show_keeping(api->arena, api->reply);
    if (advice)
        output_line(stdout, "%s", advice);
}

static int approve(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    const char *span = args_value(args, "for");
    uint64_t seconds = 0;
    if (span && (!span_parse(span, &seconds) || !seconds)) {
        err_set(err, "--for cannot be '%.80s'; write it like 30s, 5m, 1h or 7d", span);
        return EXIT_USAGE;
    }
    if (!visit_begin(&visit, args, err))
        return EXIT_FAILURE;
    json_add_text(visit.body, "review_token", args_value(args, "review-token"));
    json_add_texts(visit.body, "allowed_ips", args_values(args, "allowed-ip"));
    json_add_bool(visit.body, "read_only", args_has(args, "read-only"));
    if (span)
        json_add_int(visit.body, "seconds", (int64_t)seconds);
    if (!decide(&visit, "approve", err))
        return EXIT_FAILURE;
    yyjson_val *reply = visit.api.reply;
    if (output_structured(args, reply))
        return EXIT_SUCCESS;
    if (yyjson_obj_get(yyjson_obj_get(reply, "chunk"), "request")) {
        puts("OK Chunk approved. The command runs once, and its result goes to the agent.");
        return EXIT_SUCCESS;
    }
    output_line(stdout, "OK Chunk approved. Policy version: %jd, hash: %.*s",
                (intmax_t)json_get_int(reply, "policy_version"), POLICY_HASH_SHOWN,
                json_get_text(reply, "policy_hash"));
    if (span)
        output_line(stdout, "It expires at %s.",
                    json_get_text(yyjson_obj_get(reply, "chunk"), "expires_at"));
    report_keeping(&visit);
    return EXIT_SUCCESS;
}

static int reject(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err))
        return EXIT_FAILURE;
    json_add_text(visit.body, "reason", args_value(args, "reason"));
    if (!decide(&visit, "reject", err))
        return EXIT_FAILURE;
    if (!output_structured(args, visit.api.reply))
        puts("OK Chunk rejected.");
    return EXIT_SUCCESS;
}

static size_t report_skipped(yyjson_val *reply)
{
    yyjson_arr_iter skipped = yyjson_arr_iter_with(yyjson_obj_get(reply, "skipped"));
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&skipped));)
        report("skipped %s: %s", json_get_text(each, "summary"), json_get_text(each, "reason"));
    return skipped.max;
}

static int approve_all(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err))
        return EXIT_FAILURE;
    json_add_bool(visit.body, "include_security_flagged",
                  args_has(args, "include-security-flagged"));
    visit.api.timeout_ms = API_FOREVER;
    if (!call(&visit, "POST", "/approve-all", err))
        return EXIT_FAILURE;
    yyjson_val *reply = visit.api.reply;
    if (output_structured(args, reply))
        return EXIT_SUCCESS;
    output_line(stdout, "OK %zu chunk(s) approved, %zu skipped. Policy version: %jd",
                yyjson_arr_size(yyjson_obj_get(reply, "approved")), report_skipped(reply),
                (intmax_t)json_get_int(reply, "policy_version"));
    report_keeping(&visit);
    return EXIT_SUCCESS;
}

static int clear(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err) || !call(&visit, "DELETE", "", err))
        return EXIT_FAILURE;
    if (!output_structured(args, visit.api.reply))
        output_line(stdout, "OK %jd pending chunk(s) cleared.",
                    (intmax_t)json_get_int(visit.api.reply, "cleared"));
    return EXIT_SUCCESS;
}

static int history(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    if (!visit_begin(&visit, args, err) ||
        !listing_fetch_all(&visit.api, path_to(&visit, "/history?"), "history", err))
        return EXIT_FAILURE;
    if (output_structured(args, visit.api.reply))
        return EXIT_SUCCESS;
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "TIME", "EVENT", "CHUNK", "DETAIL");
    yyjson_arr_iter entries = yyjson_arr_iter_with(yyjson_obj_get(visit.api.reply, "history"));
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&entries));)
        TABLE_ROW(&table, listing_time(&args->arena, each, "time"), json_get_text(each, "event"),
                  json_get_text(each, "chunk_id"), json_get_text(each, "detail"));
    if (entries.max)
        table_print(&table);
    else
        output_line(stdout, "No rule history for sandbox '%s'", visit.sandbox);
    return EXIT_SUCCESS;
}

static int export(struct args *args, struct err *err)
{
    AUTO_VISIT struct visit visit = {0};
    bool flagged = args_has(args, "include-security-flagged");
    if (!visit_begin(&visit, args, err) ||
        !call(&visit, "GET", flagged ? "/export?include_security_flagged=true" : "/export", err))
        return EXIT_FAILURE;
    const char *format = args_value(args, "output");
    report_skipped(visit.api.reply);
    if (format && strcmp(format, "json") == 0)
        output_json(visit.api.reply);
    else
        output_block(json_str(yyjson_obj_get(visit.api.reply, "policy")), 0);
    return EXIT_SUCCESS;
}

static const struct command rule_get = {
    .name = "get",
    .summary = "Show drafted and proposed rules, with their risk",
    SANDBOX_OPERAND,
    .flags =
        (const struct flag[]){
            {.name = "status",
             .value = "STATUS",
             .choices = "pending|approved|rejected",
             .help = "Only those that are pending, approved or rejected"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "rule get demo --status pending",
    .run = get,
};

static const struct command rule_watch = {
    .name = "watch",
    .summary = "Show the pending rules, then each as it comes or is decided",
    SANDBOX_OPERAND,
    .flags =
        (const struct flag[]){
            {.name = "output",
             .letter = 'o',
             .value = "FORMAT",
             .choices = "table|json",
             .help = "With json, print one event a line"},
            {0},
        },
    .example = "rule watch demo",
    .run = watch,
};

static const struct command rule_approve = {
    .name = "approve",
    .summary = "Add a pending rule to the policy, and return once it is in force",
    SANDBOX_OPERAND,
    .flags =
        (const struct flag[]){
            CHUNK_FLAG,
            {.name = "for", .value = "SPAN", .help = "Only for this long, such as 10m or 1h"},
            {.name = "read-only", .help = "Only GET, HEAD and OPTIONS"},
            {.name = "allowed-ip",
             .value = "CIDR",
             .repeats = true,
             .help = "Only these addresses, which may be private; repeatable"},
            {.name = "review-token",
             .value = "TOKEN",
             .help = "Refuse if anything has changed since 'rule get' showed this token"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "rule approve demo --chunk-id ID --read-only --for 1h",
    .run = approve,
};

static const struct command rule_reject = {
    .name = "reject",
    .summary = "Refuse a pending rule, and its repeats",
    SANDBOX_OPERAND,
    .flags =
        (const struct flag[]){
            CHUNK_FLAG,
            {.name = "reason", .value = "TEXT", .help = "What the agent is told"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "rule reject demo --chunk-id ID --reason unneeded",
    .run = reject,
};

static const struct command rule_approve_all = {
    .name = "approve-all",
    .summary = "Approve each pending rule that has no finding or note",
    SANDBOX_OPERAND,
    .flags = (const struct flag[]){FLAGGED_FLAG, OUTPUT_FLAG, {0}},
    .example = "rule approve-all demo",
    .run = approve_all,
};

static const struct command rule_clear = {
    .name = "clear",
    .summary = "Forget the pending rules",
    SANDBOX_OPERAND,
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "rule clear demo",
    .run = clear,
};

static const struct command rule_history = {
    .name = "history",
    .summary = "Show what was drafted and decided, and by whom",
    SANDBOX_OPERAND,
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "rule history demo",
    .run = history,
};

static const struct command rule_export = {
    .name = "export",
    .summary = "Print the sandbox's policy with its pending rules, for the next run",
    SANDBOX_OPERAND,
    .flags = (const struct flag[]){FLAGGED_FLAG, OUTPUT_FLAG, {0}},
    .example = "rule export demo",
    .run = export,
};

const struct command command_rule = {
    .name = "rule",
    .alias = "rl",
    .summary = "Review the rules drafted from denials, or proposed by an agent",
    .example = "rule get demo",
    SUBCOMMANDS(&rule_get, &rule_watch, &rule_approve, &rule_reject, &rule_approve_all, &rule_clear,
                &rule_history, &rule_export),
};
