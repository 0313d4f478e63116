/* `policy diff` and `policy lint`. */
#include "base/file.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy/subject.h"
#include "policy/diff.h"
#include "policy/lint.h"

/* ---- Diff ---- */

static void describe_side(const struct diff *diff, struct json out)
{
    FOR_EACH(example, diff->examples) {
        struct json item = json_add_object(out, NULL);
        json_add_text(item, "domain", "network");
        json_add_text(item, "request", example->request);
        json_add_str(item, "rule", example->rule->key);
        struct json binaries = json_add_array(item, "binaries");
        FOR_EACH(binary, example->binaries)
            json_add_str(binaries, NULL, *binary);
        witness_json(&example->witness, json_add_object(item, "example"));
    }
    FOR_EACH(path, diff->paths) {
        struct json item = json_add_object(out, NULL);
        json_add_text(item, "domain", "filesystem");
        json_add_text(item, "access", path->writable ? "write" : "read");
        json_add_str(item, "path", path->path);
    }
}

static void print_side(struct arena *arena, const struct diff *diff, const char *heading, char sign)
{
    if (diff->examples.count || diff->paths.count)
        puts(heading);
    FOR_EACH(example, diff->examples)
        output_line(stdout, "  %c %s by %s (rule '%s')", sign, example->request,
                    texts_join(arena, example->binaries, ", "), example->rule->key.ptr);
    FOR_EACH(path, diff->paths)
        output_line(stdout, "  %c %s %.*s", sign, path->writable ? "write" : "read",
                    STR_ARG(path->path));
}

static bool load_to_compare(const char *file, const struct policy **out, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    return file_read(file, DOC_BYTES_MAX, &text, err) &&
           policy_parse_to_compare(file, buf_str(&text), out, err);
}

static int diff(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    AUTO_POLICY const struct policy *before = NULL, *after = NULL;
    if (!load_to_compare(args_operand(args, 0), &before, err) ||
        !load_to_compare(args_operand(args, 1), &after, err))
        return EXIT_TROUBLE;
    (void)fprintf(stderr, "%.*s%.*s", STR_ARG(before->warnings), STR_ARG(after->warnings));
    uint64_t now = clock_wall_ms() / 1000;
    const struct diff allowed = policy_diff(arena, after, before, now),
                      denied = policy_diff(arena, before, after, now);
    struct texts settings = policy_diff_settings(arena, before, after);
    const char *doubt = allowed.doubt ?: denied.doubt;
    bool same = !doubt && !(allowed.examples.count + allowed.paths.count + denied.examples.count +
                            denied.paths.count + settings.count);
    struct json all = json_object(arena);
    json_add_bool(all, "equivalent", same);
    describe_side(&allowed, json_add_array(all, "allowed"));
    describe_side(&denied, json_add_array(all, "denied"));
    struct json changed = json_add_array(all, "settings");
    FOR_EACH(key, settings)
        json_add_str(changed, NULL, *key);
    json_add_text(all, "incomplete", doubt);
    if (!output_structured(args, json_freeze(all))) {
        print_side(arena, &allowed, "Becomes allowed:", '+');
        print_side(arena, &denied, "Becomes denied:", '-');
        FOR_EACH(key, settings)
            output_line(stdout, "%s %s", key == settings.items ? "Also differs:" : "             ",
                        key->ptr);
        if (same)
            puts("No difference: both allow the same.");
    }
    if (doubt)
        err_set(err, "the list is incomplete: %s", doubt);
    return doubt ? EXIT_TROUBLE : args_has(args, "exit-code") && !same;
}

/* ---- Lint ---- */

static const char *binary_fault(const struct binary_warning *warning)
{
    if (warning->missing)
        return "missing_binary";
    return warning->script ? "script" : "writable_link";
}

static void lint_binaries(struct lint *lint, const struct subject *subject)
{
    CLEANUP(map_free) struct map warnings = {0};
    for (size_t i = 0; i < subject->binaries.warning_count; i++)
        map_put(&warnings, subject->binaries.warnings[i].listed, &subject->binaries.warnings[i]);
    FOR_EACH(rule, subject->policy->rules) {
        FOR_EACH(binary, rule->binaries) {
            const struct binary_warning *warning = map_get(&warnings, binary->path.text);
            if (warning)
                lint_add(lint, binary_fault(warning), rule, binary->at, "%s", warning->text);
        }
    }
}

static void describe_finding(const struct lint_finding *finding, const char *file, struct json out)
{
    json_add_text(out, "kind", finding->kind);
    json_add_str(out, "rule", finding->rule->key);
    json_add_text(out, "file", file);
    json_add_int(out, "line", finding->at.line);
    json_add_int(out, "column", finding->at.column);
    json_add_text(out, "message", finding->text);
}

static int lint(struct args *args, struct err *err)
{
    const char *file;
    if (!choose_policy_file(args, &file, err))
        return EXIT_USAGE;
    AUTO_POLICY const struct policy *policy = NULL;
    AUTO_SUBJECT struct subject subject = {.arena = &args->arena};
    subject.sandbox = args_value(args, "sandbox");
    if (!policy_load(file, &policy, err) || !subject_adopt(&subject, policy, err))
        return EXIT_TROUBLE;
    (void)fprintf(stderr, "%.*s", STR_ARG(policy->warnings));
    struct lint lint = {.arena = &args->arena};
    lint_policy(&lint, policy, subject.conditions.now);
    lint_binaries(&lint, &subject);
    lint_sort(&lint);
    struct json all = json_object(&args->arena), list = json_add_array(all, "findings");
    for (size_t i = 0; i < lint.count; i++)
        describe_finding(&lint.findings[i], file, json_add_object(list, NULL));
    if (output_structured(args, json_freeze(all)))
        return lint.count > 0;
    for (const struct lint_finding *f = lint.findings; f < lint.findings + lint.count; f++)
        output_line(stdout, "%s:%u:%u: %s: rule '%s': %s", file, f->at.line, f->at.column, f->kind,
                    f->rule->key.ptr, f->text);
    if (!lint.count)
        output_line(stdout, "%s: no findings", file);
    return lint.count > 0;
}

const struct command command_policy_diff = {
    .name = "diff",
    .summary = "Show what becomes allowed and denied from one policy file to another",
    .operands = "BEFORE AFTER",
    .min_operands = 2,
    .max_operands = 2,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "exit-code", .help = "Exit with 1 if they differ"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy diff old.yaml new.yaml",
    .run = diff,
};

const struct command command_policy_lint = {
    .name = "lint",
    .summary = "Find shadowed, wide and unenforced rules, and binaries that cannot match",
    .operands = "[FILE]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "policy", .value = "FILE", .help = "The same as FILE"},
            {.name = "sandbox", .value = "NAME", .help = "Look for the binaries there, not here"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy lint policy.yaml",
    .run = lint,
};
