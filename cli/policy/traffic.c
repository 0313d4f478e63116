/* `policy replay` and `policy suggest`. */
#include "base/logreader.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy/subject.h"
#include "policy/print.h"
#include "policy/suggest.h"

enum { ROWS_SHOWN = 200 };

static const char *const verdict_words[] = {
    [ACTION_ALLOWED] = "allow", [ACTION_DENIED] = "deny", [ACTION_AUDIT] = "audit"};

static bool read_log(struct args *args, const char **sandbox, struct traffic *traffic,
                     struct err *err)
{
    const char *folder;
    if (!choose_sandbox(&args->arena, args_operand(args, 0), sandbox, err) ||
        !logreader_find(&args->arena, *sandbox, &folder, err) ||
        !traffic_read(traffic, folder, err))
        return false;
    if (traffic->incomplete)
        report("the log no longer has all of this sandbox's traffic, so this is about the rest");
    if (traffic->unattributed)
        report("%ju requests are passed over, since the log does not have their caller",
               (uintmax_t)traffic->unattributed);
    return true;
}

/* ---- Replay ---- */

struct outcome {
    const char *name;
    struct json list;
    uint64_t lines, rows;
};

struct replay {
    struct arena *arena;
    struct traffic_judge judge;
    bool structured;
    struct outcome changed, uncertain;
    uint64_t total;
};

static void describe(struct replay *r, const struct traffic_item *item, const char *doubt,
                     struct json out)
{
    struct err why = {""};
    struct traffic_verdict v = traffic_ask(&r->judge, item, &why);
    json_add_text(out, "request", traffic_describe(r->arena, item));
    json_add_str(out, "binary", item->call->chain.items[0]);
    struct json ancestors = json_add_array(out, "ancestors");
    for (size_t i = 1; i < item->call->chain.count; i++)
        json_add_str(ancestors, NULL, item->call->chain.items[i]);
    json_add_text(out, "host", item->call->host.name);
    json_add_int(out, "port", item->call->port);
    json_add_text(out, "method", item->method.len ? item->method.ptr : NULL);
    json_add_text(out, "path", item->method.len ? item->path.ptr : NULL);
    json_add_int(out, "count", (int64_t)item->count);
    json_add_text(out, "was", verdict_words[item->action]);
    json_add_text(out, "becomes", doubt ? NULL : verdict_words[v.action]);
    json_add_text(out, "rule", v.rule ? v.rule->key.ptr : NULL);
    json_add_text(out, "reason", doubt ?: (why.text[0] ? why.text : NULL));
}

static void replay_item(struct replay *r, const struct traffic_item *item)
{
    /* Its requests speak for it. */
    if (!item->method.len && item->action == ACTION_ALLOWED && item->call->has_requests)
        return;
    r->total += item->count;
    struct traffic_verdict v = traffic_ask(&r->judge, item, NULL);
    /* Providers stay attached under any policy, and only a deny rule overrides theirs. */
    if (item->by_provider && item->action == ACTION_ALLOWED &&
        v.request.reason != REQUEST_DENY_RULE)
        return;
    if (item->call->guessed && item->method.len && !v.doubt)
        v.doubt = "this line has no caller, and several had connected there";
    if (!v.doubt && v.action == item->action)
        return;
    struct outcome *outcome = v.doubt ? &r->uncertain : &r->changed;
    outcome->lines += item->count;
    if (outcome->rows++ < ROWS_SHOWN || r->structured)
        describe(r, item, v.doubt, json_add_object(outcome->list, NULL));
}

static void print_outcome(const struct outcome *outcome, yyjson_val *all)
{
    yyjson_arr_iter rows = yyjson_arr_iter_with(yyjson_obj_get(all, outcome->name));
    for (yyjson_val *row; (row = yyjson_arr_iter_next(&rows));) {
        const char *becomes = json_get_text(row, "becomes"), *reason = json_get_text(row, "reason");
        output_line(stdout, "%s -> %s  %jdx %s by %s", json_get_text(row, "was"),
                    becomes[0] ? becomes : "?", (intmax_t)json_get_int(row, "count"),
                    json_get_text(row, "request"), json_get_text(row, "binary"));
        if (reason[0])
            output_line(stdout, "    %s", reason);
        else
            output_line(stdout, "    allowed by rule '%s'", json_get_text(row, "rule"));
    }
    if (outcome->rows > ROWS_SHOWN)
        output_line(stdout, "and %ju more; -o json lists all",
                    (uintmax_t)(outcome->rows - ROWS_SHOWN));
}

static int replay(struct args *args, struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    AUTO_TRAFFIC struct traffic traffic = {0};
    AUTO_SUBJECT struct subject subject = {.arena = &args->arena};
    if (!policy_load(args_value(args, "policy"), &policy, err) ||
        !read_log(args, &subject.sandbox, &traffic, err) || !subject_adopt(&subject, policy, err))
        return EXIT_TROUBLE;
    (void)fprintf(stderr, "%.*s", STR_ARG(policy->warnings));
    AUTO_GATES struct gates *gates = gates_compile_under(policy, &subject.conditions);
    struct json all = json_object(&args->arena);
    struct replay r = {&args->arena, traffic_judge_for(&args->arena, gates),
                       strcmp(args_value(args, "output") ?: "table", "table") != 0,
                       .changed = {"changes", .list = json_add_array(all, "changes")}};
    r.uncertain = (struct outcome){"uncertain", .list = json_add_array(all, "uncertain")};
    for (size_t i = 0; i < traffic.count; i++)
        replay_item(&r, traffic.items[i]);
    json_add_int(all, "replayed", (int64_t)r.total);
    json_add_int(all, "changed", (int64_t)r.changed.lines);
    json_add_int(all, "unattributed", (int64_t)traffic.unattributed);
    json_add_bool(all, "complete", !traffic.incomplete);
    yyjson_val *result = json_freeze(all);
    if (!output_structured(args, result)) {
        print_outcome(&r.changed, result);
        print_outcome(&r.uncertain, result);
        printf("%ju of %ju logged requests would change verdict", (uintmax_t)r.changed.lines,
               (uintmax_t)r.total);
        if (r.uncertain.lines)
            printf("; the log cannot tell for %ju", (uintmax_t)r.uncertain.lines);
        puts(".");
    }
    return args_has(args, "exit-code") && (r.changed.lines || r.uncertain.lines);
}

/* ---- Suggest ---- */

static int suggest(struct args *args, struct err *err)
{
    AUTO_TRAFFIC struct traffic traffic = {0};
    AUTO_SUBJECT struct subject subject = {.arena = &args->arena};
    const char *sandbox;
    if (!read_log(args, &sandbox, &traffic, err) || !subject_load(&subject, args, sandbox, err))
        return EXIT_FAILURE;
    AUTO_GATES struct gates *gates = gates_compile_under(subject.policy, &subject.conditions);
    const struct suggest_request request = {&traffic, gates, &subject.conditions,
                                            args_has(args, "denied")};
    uint64_t left_out;
    struct policy_edit edit = suggest_policy(&args->arena, &request, &left_out);
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_edit_finish(&edit, &policy, err)) {
        err_prefix(err, "the logged traffic makes no valid policy");
        return EXIT_FAILURE;
    }
    if (left_out)
        report("%ju denied attempt%s left out; %s", (uintmax_t)left_out,
               left_out == 1 ? " is" : "s are",
               request.with_denied ? "a deny rule forbids them, or only a rule by hand allows them"
                                   : "--denied takes them in");
    struct json json = json_object(&args->arena);
    policy_json(policy, json);
    if (!output_structured(args, json_freeze(json)))
        output_yaml(json_freeze(json));
    return EXIT_SUCCESS;
}

const struct command command_policy_replay = {
    .name = "replay",
    .summary = "Say which of a sandbox's logged requests another policy would judge differently",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "policy", .value = "FILE", .required = true, .help = "The other policy"},
            {.name = "exit-code", .help = "Exit with 1 unless no verdict changes"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy replay demo --policy tighter.yaml",
    .run = replay,
};

const struct command command_policy_suggest = {
    .name = "suggest",
    .summary = "Print the least policy that allows what a sandbox has done",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "denied", .help = "Also allow what it tried and was denied"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy suggest demo",
    .run = suggest,
};
