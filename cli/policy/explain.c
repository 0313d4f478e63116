/* `policy explain`, for a request. */
#include "cli/policy/explain.h"

#include "base/file.h"
#include "base/json_yaml.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy/remedy.h"
#include "proxy/swap.h"

struct explanation {
    struct subject *subject;
    struct answer answer;
    struct near_misses misses;
    struct remedy remedy;
    const char **notes; /* ends with NULL */
};

static struct texts texts_of(struct args *args, const char *flag)
{
    struct str *items = NULL;
    size_t count = 0;
    for (const char *const *value = args_values(args, flag); *value; value++)
        *ARENA_PUSH(&args->arena, items, count) = str_from(*value);
    return (struct texts){items, count};
}

static bool read_question(struct args *args, struct question *out, struct err *err)
{
    *out = (struct question){
        .binary = str_from(args_value(args, "binary")),
        .parents = texts_of(args, "parent"),
        .method = str_from(args_value(args, "method")),
        .url = str_from(args->operands[args->operand_count - 1]),
        .headers = texts_of(args, "header"),
        .body = str_from(args_value(args, "data")),
        .credential = str_from(args_value(args, "credential")),
        .address = str_from(args_value(args, "address")),
    };
    AUTO_BUF struct buf body = {0};
    if (!str_consume(&out->body, STR("@")))
        return true;
    if (!file_read(out->body.ptr, SWAP_BODY_MAX, &body, err))
        return false;
    out->body = arena_str(&args->arena, buf_str(&body));
    return true;
}

/* What the verdict rests on, or leaves open. */
static const char **list_notes(struct arena *arena, struct str typed, const struct answer *answer)
{
    const char **notes = NULL;
    size_t count = 0;
    const struct aim *aim = &answer->aim;
    if (!str_eq(typed, aim->chain.items[0]))
        *ARENA_PUSH(arena, notes, count) = arena_printf(arena, "the proxy sees %.*s as %s",
                                                        STR_ARG(typed), aim->chain.items[0].ptr);
    bool passes = answer->verdict != VERDICT_DENY;
    const struct policy_endpoint *endpoint = answer->endpoint;
    if (passes && !aim->has_address && !aim->host.is_address && !host_is_door(&aim->host) &&
        (endpoint->allowed_ips.count || endpoint->public_only || answer->rule->public_only ||
         !str_eq(endpoint->host.text, host_str(&aim->host))))
        *ARENA_PUSH(arena, notes, count) =
            endpoint->allowed_ips.count
                ? "the host must resolve within allowed_ips; to judge an address, add --address"
                : "this rule reaches public addresses only; to judge an address, add --address";
    if (passes && answer->has_middleware)
        *ARENA_PUSH(arena, notes, count) = "middleware covers this host, and may yet refuse it";
    *ARENA_PUSH(arena, notes, count) = NULL;
    return notes;
}

static void add_rule(struct json parent, const struct policy_rule *rule)
{
    schema_write(&policy_rule_type, rule, json_add_object(parent, rule->key.ptr));
}

void explain_add_citation(struct json object, const struct citation *citation)
{
    json_add_text(object, "file", citation->file);
    if (citation->line)
        json_add_int(object, "line", citation->line);
    else
        json_add_text(object, "line", NULL);
    json_add_text(object, "origin", citation->origin);
    json_add_text(object, "from", citation->from);
}

static void add_misses(struct json list, const struct explanation *e)
{
    FOR_EACH(miss, e->misses) {
        struct json item = json_add_object(list, NULL);
        struct citation at = subject_cite(e->subject, miss->rule, miss->endpoint, NULL);
        json_add_str(item, "rule", miss->rule->key);
        json_add_text(item, "failed", miss->failed);
        json_add_text(item, "reason", miss->text);
        explain_add_citation(item, &at);
    }
}

static yyjson_val *as_json(const struct explanation *e)
{
    const struct answer *answer = &e->answer;
    struct json root = json_object(e->subject->arena);
    json_add_text(root, "verdict", verdict_names[answer->verdict]);
    json_add_text(root, "layer", answer->layer ? layer_names[answer->layer] : NULL);
    json_add_text(root, "rule", answer_rule(answer));
    struct citation at = subject_cite_answer(e->subject, answer);
    explain_add_citation(root, &at);
    json_add_text(root, "reason", answer->reason);
    json_add_str(root, "binary", answer->aim.chain.items[0]);
    add_misses(json_add_array(root, "near_misses"), e);
    if (e->remedy.text) {
        struct json change = json_add_object(root, "change");
        json_add_text(change, "text", e->remedy.text);
        if (e->remedy.rule.key.len)
            add_rule(json_add_object(change, "network_policies"), &e->remedy.rule);
    } else {
        json_add_text(root, "change", NULL);
    }
    json_add_texts(root, "notes", e->notes);
    return json_freeze(root);
}

static void print_remedy(struct arena *arena, const struct remedy *remedy)
{
    output_line(stdout, "Change:    %s%s", remedy->text, remedy->rule.key.len ? ":" : "");
    if (!remedy->rule.key.len)
        return;
    struct json rules = json_object(arena);
    add_rule(rules, &remedy->rule);
    AUTO_BUF struct buf yaml = {0};
    json_write_yaml(&yaml, json_freeze(rules));
    output_block(buf_str(&yaml), 2);
}

static void print(const struct explanation *e)
{
    struct arena *arena = e->subject->arena;
    const struct answer *answer = &e->answer;
    output_line(stdout, "Request:   %s by %s", aim_text(arena, &answer->aim),
                answer->aim.chain.items[0].ptr);
    output_line(stdout, "Verdict:   %s%s", verdict_names[answer->verdict],
                answer->verdict == VERDICT_AUDIT ? " (against the rules, but let through)" : "");
    if (answer->layer)
        output_line(stdout, "Layer:     %s", layer_names[answer->layer]);
    if (answer_rule(answer)) {
        struct citation at = subject_cite_answer(e->subject, answer);
        output_line(stdout, "Rule:      %s (%s)", answer_rule(answer), citation_text(arena, &at));
    }
    output_line(stdout, "Reason:    %s", answer->reason);
    FOR_EACH(miss, e->misses) {
        struct citation at = subject_cite(e->subject, miss->rule, miss->endpoint, NULL);
        output_line(stdout, "Near miss: `%s` %s (%s)", miss->rule->key.ptr, miss->text,
                    citation_text(arena, &at));
    }
    for (const char **note = e->notes; *note; note++)
        output_line(stdout, "Note:      %s", *note);
    if (e->remedy.text)
        print_remedy(arena, &e->remedy);
}

static int explain_request(struct args *args, struct subject *subject, struct err *err)
{
    struct question question;
    struct explanation e = {.subject = subject};
    if (!read_question(args, &question, err) || !subject_identify(subject, &question, err) ||
        !judge_ask(subject->judge, subject->arena, &question, &e.answer, err))
        return EXPLAIN_FAILED;
    e.misses =
        explain_near_misses(subject->arena, subject->policy, &subject->conditions, &e.answer);
    e.remedy = remedy_find(subject, &question, &e.answer);
    e.notes = list_notes(subject->arena, str_from(args_value(args, "binary")), &e.answer);
    if (!output_structured(args, as_json(&e)))
        print(&e);
    return e.answer.verdict == VERDICT_DENY ? EXPLAIN_DENIED : EXPLAIN_ALLOWED;
}

static bool check_usage(const struct args *args, bool about_file, struct err *err)
{
    if (about_file)
        return args->operand_count < 2 ||
               fail(err, "--read and --write take no URL; ask about one thing at a time");
    if (!args->operand_count)
        return fail(err, "nothing to explain; give --binary PATH and a URL, or --read or --write");
    return *(args_value(args, "binary") ?: "") ||
           fail(err, "a verdict depends on which program asks; add --binary PATH");
}

static int explain(struct args *args, struct err *err)
{
    bool about_file = args_has(args, "read") || args_has(args, "write");
    if (!check_usage(args, about_file, err))
        return EXIT_USAGE;
    const char *sandbox = args->operand_count > !about_file ? args->operands[0] : NULL;
    AUTO_SUBJECT struct subject subject = {.arena = &args->arena};
    if (!subject_load(&subject, args, sandbox, err))
        return EXPLAIN_FAILED;
    return about_file ? explain_file(args, &subject, err) : explain_request(args, &subject, err);
}

#define REQUEST_FLAGS "binary|method|parent|header|data|credential|address"

const struct command command_policy_explain = {
    .name = "explain",
    .summary = "Say whether a request or a file is allowed, and why",
    .operands = "[SANDBOX] [URL]",
    .max_operands = 2,
    .flags =
        (const struct flag[]){
            LAUNCH_POLICY_FLAGS,
            {.name = "binary", .value = "PATH", .help = "The program that makes the request"},
            {.name = "method",
             .letter = 'X',
             .value = "METHOD",
             .help = "GET, unless it has --data"},
            {.name = "parent",
             .value = "PATH",
             .repeats = true,
             .help = "A program that it descends from; repeatable"},
            {.name = "header",
             .letter = 'H',
             .value = "'NAME: VALUE'",
             .repeats = true,
             .help = "A header of the request; repeatable"},
            {.name = "data",
             .letter = 'd',
             .value = "TEXT|@FILE",
             .help = "Its body, for GraphQL, MCP, JSON-RPC and git rules"},
            {.name = "credential",
             .value = "VARIABLE",
             .help = "It carries this key of one of the sandbox's providers"},
            {.name = "address", .value = "IP", .help = "What the host resolves to"},
            {.name = "read",
             .value = "PATH",
             .excludes = "write|" REQUEST_FLAGS,
             .help = "Ask about reading a file instead"},
            {.name = "write",
             .value = "PATH",
             .excludes = REQUEST_FLAGS,
             .help = "Ask about writing a file instead"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "policy explain --policy policy.yaml --binary /usr/bin/git https://github.com/",
    .run = explain,
};
