/* `prover check`, which is also all of `openshell-prover`. */
#include "base/file.h"
#include "base/loop.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "policy/prove/prove.h"

#include <signal.h>
#include <sys/stat.h>

enum { EXIT_EXCEEDS = 1, EXIT_INVALID = 2, EXIT_UNDECIDED = 3, EXIT_INTERRUPTED = 130 };
enum { DEFAULT_TIMEOUT_MS = 10 * 1000 };

static const char *const domains[] = {"filesystem", "network_l4", "network_rest",
                                      "process",    "landlock",   NULL};

struct check {
    struct args *args;
    const char *candidate_file, *boundary_file;
    uint64_t deadline;
    struct prove_limits limits;
    struct proof proof;
    int code;
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
    (void)signal;
    interrupted = 1;
}

static bool must_stop(void *context)
{
    return interrupted || clock_monotonic_ms() >= ((const struct check *)context)->deadline;
}

static bool parse_timeout(const char *text, uint64_t *ms, struct err *err)
{
    static const uint64_t units[] = {1, 1000, 60 * 1000};
    struct str digits = {text, strspn(text, "0123456789")};
    int unit = str_choice("ms|s|m", str_from(text + digits.len));
    if (unit < 0 || !str_to_u64(digits, UINT32_MAX, ms) || !*ms)
        return fail(
            err,
            "invalid --timeout '%s'; write a positive number and a unit, as in 500ms, 10s or 2m",
            text);
    *ms *= units[unit];
    return true;
}

/* Nothing could time out a read from a pipe or a terminal. */
static bool load(const char *file, const struct policy **out, struct err *err)
{
    struct stat st;
    if (stat(file, &st) == 0 && !S_ISREG(st.st_mode))
        return fail(err, "%s is not a regular file; save the policy in one", file);
    AUTO_BUF struct buf text = {0};
    return file_read(file, DOC_BYTES_MAX, &text, err) &&
           policy_parse_to_compare(file, buf_str(&text), out, err);
}

static void warn_of_openshell(struct check *c, const struct policy *candidate,
                              const struct policy *boundary)
{
    static const char *const cause = "OpenShell takes a missing 'enforcement' for audit, and "
                                     "ignores request rules without a 'protocol'";
    AUTO_POLICY const struct policy *its_candidate = NULL, *its_boundary = NULL;
    struct err err;
    const char *effect = "would refuse one of these policies as ambiguous";
    if (policy_as_openshell(candidate, &its_candidate, &err) &&
        policy_as_openshell(boundary, &its_boundary, &err)) {
        if (its_candidate == candidate && its_boundary == boundary)
            return;
        enum proof_result its =
            prove_within(&c->args->arena, its_candidate, its_boundary, &c->limits).result;
        if (its == c->proof.result)
            return;
        effect =
            its == PROOF_INCONCLUSIVE
                ? "the result may differ for it"
                : arena_printf(&c->args->arena, "for it the result is %s", proof_result_name(its));
    }
    if (!interrupted)
        report("warning: %s, so %s; write both keys out", cause, effect);
}

static void decide(struct check *c)
{
    static const int codes[] = {[PROOF_INCONCLUSIVE] = EXIT_UNDECIDED,
                                [PROOF_WITHIN] = EXIT_SUCCESS,
                                [PROOF_EXCEEDS] = EXIT_EXCEEDS,
                                [PROOF_UNSUPPORTED] = EXIT_UNDECIDED};
    AUTO_POLICY const struct policy *candidate = NULL, *boundary = NULL;
    struct err err;
    if (!load(c->candidate_file, &candidate, &err) || !load(c->boundary_file, &boundary, &err)) {
        c->proof = (struct proof){.reason_code = "invalid_input",
                                  .reason = arena_cstr(&c->args->arena, str_from(err.text))};
        c->code = EXIT_INVALID;
        return;
    }
    c->proof = prove_within(&c->args->arena, candidate, boundary, &c->limits);
    c->code = codes[c->proof.result];
    if (c->code != EXIT_UNDECIDED)
        warn_of_openshell(c, candidate, boundary);
    if (interrupted) {
        c->proof =
            (struct proof){.reason_code = "cancelled", .reason = "the check was interrupted"};
        c->code = EXIT_INTERRUPTED;
    }
}

static void print_json(const struct check *c)
{
    bool invalid = c->code == EXIT_INVALID;
    struct json out = json_object(&c->args->arena);
    json_add_int(out, "schema_version", 1);
    json_add_text(out, "prover_version", ULTARI_VERSION);
    json_add_text(out, "check", "boundary");
    if (invalid)
        json_add_text(out, "coverage", NULL);
    else
        json_add_texts(json_add_object(out, "coverage"), "domains", domains);
    json_add_text(out, "result", invalid ? "error" : proof_result_name(c->proof.result));
    json_add_int(out, "exit_code", c->code);
    struct json inputs = json_add_object(out, "inputs");
    json_add_text(inputs, "candidate", c->candidate_file);
    json_add_text(inputs, "boundary", c->boundary_file);
    if (c->proof.result == PROOF_EXCEEDS)
        proof_json(&c->proof, json_add_object(out, "counterexample"));
    else
        json_add_text(out, "counterexample", NULL);
    json_add_text(out, "reason_code", c->proof.reason_code);
    json_add_text(out, "reason", c->proof.reason);
    output_json(json_freeze(out));
}

static void print_text(const struct check *c)
{
    if (c->code == EXIT_INVALID) {
        report("%s", c->proof.reason);
        return;
    }
    AUTO_BUF struct buf coverage = {0}, detail = {0};
    for (size_t i = 0; domains[i]; i++)
        buf_printf(&coverage, "%s%s", i ? "," : "", domains[i]);
    output_line(stdout, "result: %s", proof_result_name(c->proof.result));
    output_line(stdout, "coverage: domains=%s", buf_cstr(&coverage));
    proof_describe(&c->proof, &detail);
    if (detail.len)
        output_line(stdout, "%s: %s", c->proof.reason ? "reason" : "counterexample",
                    buf_cstr(&detail));
}

static int check(struct args *args, struct err *err)
{
    uint64_t timeout = DEFAULT_TIMEOUT_MS;
    if (args_has(args, "timeout") && !parse_timeout(args_value(args, "timeout"), &timeout, err))
        return EXIT_USAGE;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = SA_RESTART},
              NULL);
    struct check c = {args, args_operand(args, 0), args_value(args, "boundary"),
                      clock_monotonic_ms() + timeout, .limits = {.stop = must_stop, .context = &c}};
    decide(&c);
    if (str_eq(str_from(args_value(args, "output")), STR("json")))
        print_json(&c);
    else
        print_text(&c);
    return c.code;
}

const struct command command_prover_check = {
    .name = "check",
    .summary = "Prove that a policy allows nothing that a boundary policy does not",
    .operands = "CANDIDATE",
    .min_operands = 1,
    .max_operands = 1,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "boundary",
             .value = "FILE",
             .help = "The most that may be allowed",
             .required = true},
            {.name = "output",
             .letter = 'o',
             .value = "FORMAT",
             .choices = "text|json",
             .help = "Print text (the default) or json"},
            {.name = "timeout",
             .value = "TIME",
             .help = "Give up after this long, such as 500ms, 10s (the default) or 2m"},
            {0},
        },
    .example = "prover check policy.yaml --boundary boundary.yaml",
    .run = check,
};
