/* `policy test`. */
#include "cli/policy/test.h"

#include "base/file.h"
#include "cli/commands.h"
#include "cli/output.h"

enum { TEST_PASSED, TEST_FAILED, TEST_BROKEN };

struct run {
    struct args *args;
    struct subject subject;
    const char *file; /* or NULL */
    struct predictions rows, suggested;
    struct trial *trials;
    size_t failures;
    const char *warnings[3];  /* ends with NULL */
    const char **unexercised; /* likewise */
};

static bool read_rows(struct run *run, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    if (run->file &&
        (!file_read(run->file, DOC_BYTES_MAX, &text, err) ||
         !predictions_parse(&run->args->arena, run->file, buf_str(&text), &run->rows, err)))
        return false;
    return run->rows.count || args_has(run->args, "suggest") ||
           fail(err, "there are no predictions to test; name a file of them, or add --suggest");
}

static bool try_row(struct run *run, struct trial *trial, struct err *err)
{
    struct subject *subject = &run->subject;
    const struct answer *answer = &trial->offline;
    if (!subject_ask(subject, &trial->row->question, &trial->offline, err))
        return false;
    trial->judged = true;
    trial->result =
        (struct result){answer->verdict, answer->layer, answer_rule(answer), answer->reason};
    if (subject->sandbox && !trial_go_live(subject, trial, args_has(run->args, "send-writes"), err))
        return false;
    trial->fault = trial->judged ? prediction_fault(subject->arena, trial->row, &trial->result)
                                 : "the proxy came to no verdict";
    run->failures += trial->fault != NULL;
    return true;
}

static bool try_rows(struct run *run, struct err *err)
{
    struct subject *subject = &run->subject;
    if (subject->sandbox && !subject_is_running(subject))
        return fail(err, "sandbox '%s' is not running; start it, or test its policy with --policy",
                    subject->sandbox);
    run->trials = arena_alloc(subject->arena, run->rows.count + 1, sizeof *run->trials);
    for (size_t i = 0; i < run->rows.count; i++) {
        run->trials[i].row = &run->rows.items[i];
        if (!try_row(run, &run->trials[i], err))
            return fail_prefix(err, "%s:%u", run->file, run->rows.items[i].at.line);
    }
    return true;
}

/* ---- What the table leaves open ---- */

static void find_weaknesses(struct run *run)
{
    const struct policy *policy = run->subject.policy;
    bool denies = false, tells = !policy->rules.count;
    for (const struct trial *trial = run->trials; trial->row; trial++) {
        denies |= trial->row->expect == VERDICT_DENY;
        tells = tells || prediction_defeats_host_list(policy, trial->row, &trial->offline.aim.host);
    }
    const char **warning = run->warnings;
    if (!denies && run->rows.count)
        *warning++ = "the table has no denial, so a policy that allows everything would pass it; "
                     "--suggest gives some";
    if (!tells && run->rows.count)
        *warning = "the table cannot tell this policy from a plain host list, as no row is refused "
                   "on a listed host for its binary, port, method or path; --suggest gives rows "
                   "that can";
}

static void find_unexercised(struct run *run)
{
    CLEANUP(map_free) struct map decided = {0};
    for (const struct trial *trial = run->trials; trial->row; trial++)
        if (trial->result.rule)
            map_put(&decided, str_from(trial->result.rule), run);
    size_t count = 0;
    FOR_EACH(rule, run->subject.policy->rules)
        if (!map_get(&decided, rule->key))
            *ARENA_PUSH(run->subject.arena, run->unexercised, count) = rule->key.ptr;
    *ARENA_PUSH(run->subject.arena, run->unexercised, count) = NULL;
}

static bool ask_subject(void *subject, const struct question *question, struct answer *out)
{
    return subject_ask(subject, question, out, &(struct err){""});
}

/* ---- The report ---- */

static void add_trial(struct arena *arena, struct json list, const struct trial *trial)
{
    const struct result *result = &trial->result;
    struct json item = json_add_object(list, NULL);
    json_add_int(item, "line", trial->row->at.line);
    json_add_text(item, "name", trial->row->name.len ? trial->row->name.ptr : NULL);
    json_add_str(item, "binary", trial->row->question.binary);
    json_add_text(item, "request", aim_text(arena, &trial->offline.aim));
    json_add_bool(item, "passed", !trial->fault);
    json_add_text(item, "fault", trial->fault);
    json_add_text(item, "verdict", trial->judged ? verdict_names[result->verdict] : NULL);
    json_add_text(item, "layer", result->layer ? layer_names[result->layer] : NULL);
    json_add_text(item, "rule", result->rule);
    json_add_text(item, "reason", result->reason);
    json_add_text(item, "remark", trial->remark);
}

static yyjson_val *as_json(const struct run *run)
{
    struct json root = json_object(run->subject.arena);
    json_add_int(root, "passed", (int64_t)(run->rows.count - run->failures));
    json_add_int(root, "failed", (int64_t)run->failures);
    struct json rows = json_add_array(root, "rows");
    for (const struct trial *trial = run->trials; trial->row; trial++)
        add_trial(run->subject.arena, rows, trial);
    json_add_texts(root, "warnings", run->warnings);
    json_add_texts(root, "unexercised", run->unexercised);
    struct json suggested = json_add_array(root, "suggested");
    FOR_EACH(row, run->suggested)
        prediction_write(row, suggested);
    return json_freeze(root);
}

static const char *result_text(struct arena *arena, const struct trial *trial)
{
    const struct result *result = &trial->result;
    const char *text = trial->judged ? verdict_names[result->verdict] : "no verdict";
    if (result->layer)
        text = arena_printf(arena, "%s at the %s", text, layer_names[result->layer]);
    if (result->rule)
        text = arena_printf(arena, "%s by `%s`", text, result->rule);
    return trial->remark ? arena_printf(arena, "%s (%s)", text, trial->remark) : text;
}

static void print_trial(const struct run *run, const char *margin, const struct trial *trial)
{
    struct arena *arena = run->subject.arena;
    const struct prediction *row = trial->row;
    output_line(stdout, "%s%s %s %s: %s", margin, trial->fault ? "FAIL" : "ok  ",
                row->question.binary.ptr, aim_text(arena, &trial->offline.aim),
                result_text(arena, trial));
    if (!trial->fault)
        return;
    output_line(stdout, "%s     %s:%u: %.*s%s%s", margin, run->file, row->at.line,
                STR_ARG(row->name), row->name.len ? ": " : "", trial->fault);
    if (trial->judged)
        output_line(stdout, "%s     %s", margin, trial->result.reason);
}

/* With --suggest all else is comments, so that the output can be added to the table. */
static void print(const struct run *run, yyjson_val *json)
{
    const char *margin = args_has(run->args, "suggest") ? "# " : "";
    if (*margin && run->rows.count)
        putchar('\n'); /* the table may not end with one */
    for (const struct trial *trial = run->trials; trial->row; trial++)
        print_trial(run, margin, trial);
    if (run->rows.count)
        output_line(stdout, "%s%zu passed, %zu failed", margin, run->rows.count - run->failures,
                    run->failures);
    for (const char **rule = run->unexercised; *rule; rule++)
        output_line(stdout, "%sNo row exercises rule `%s`", margin, *rule);
    if (run->suggested.count)
        output_yaml(yyjson_obj_get(json, "suggested"));
    (void)fflush(stdout);
    for (const char *const *warning = run->warnings; *warning; warning++)
        report("warning: %s", *warning);
}

static int run_table(struct run *run, struct err *err)
{
    struct args *args = run->args;
    struct subject *subject = &run->subject;
    if (!read_rows(run, err) || !subject_load(subject, args, args_value(args, "live"), err) ||
        !try_rows(run, err))
        return TEST_BROKEN;
    find_weaknesses(run);
    find_unexercised(run);
    if (args_has(args, "suggest"))
        run->suggested = predictions_suggest(subject->arena, subject->policy, run->rows,
                                             &(struct oracle){ask_subject, subject});
    yyjson_val *json = as_json(run);
    if (!output_structured(args, json))
        print(run, json);
    return run->failures ? TEST_FAILED : TEST_PASSED;
}

static int test(struct args *args, struct err *err)
{
    struct run run = {.args = args, .subject.arena = &args->arena, .file = args_operand(args, 0)};
    int code = run_table(&run, err);
    subject_free(&run.subject);
    return code;
}

const struct command command_policy_test = {
    .name = "test",
    .summary = "Check a table of predictions against a policy",
    .operands = "[FILE]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            LAUNCH_POLICY_FLAGS,
            {.name = "live",
             .value = "SANDBOX",
             .excludes = "policy|preset|tier|tiers|allow",
             .help = "Make each row a connection through this sandbox's proxy"},
            {.name = "send-writes",
             .help = "With --live, send allowed POST, PUT, DELETE and the like to the server too"},
            {.name = "suggest", .help = "Print rows that the table lacks"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy test predictions.yaml --policy policy.yaml --preset pypi",
    .run = test,
};
