#include "base/file.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "policy/policy.h"

#include <unistd.h>

/* No "ultari: " in front, so that editors can jump to the place. */
static void add_line(struct buf *out, const char *text, const char *ending)
{
    text_escape(out, str_from(text), "");
    buf_printf(out, "%s\n", ending);
}

static int validate(struct args *args, struct err *err)
{
    const char *file;
    if (!choose_policy_file(args, &file, err))
        return EXIT_USAGE;
    AUTO_POLICY const struct policy *policy = NULL;
    AUTO_BUF struct buf remarks = {0}, result = {0};
    struct err problem;
    if (policy_load(file, &policy, &problem)) {
        buf_add(&remarks, policy->warnings);
        if (!policy_check_enforceable(policy, &problem))
            add_line(&remarks, problem.text, " ('ultari run' refuses this policy)");
        add_line(&result, file, ": valid");
    } else {
        add_line(&remarks, problem.text, "");
    }
    if (!fd_write_all(STDERR_FILENO, buf_str(&remarks)) ||
        !fd_write_all(STDOUT_FILENO, buf_str(&result))) {
        err_set_errno(err, "cannot print the result");
        return 1;
    }
    return policy ? 0 : 1;
}

const struct command command_policy_validate = {
    .name = "validate",
    .summary = "Check a policy or preset file",
    .operands = "[FILE]",
    .max_operands = 1,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "policy", .value = "FILE", .help = "The same as FILE"},
            {0},
        },
    .example = "policy validate policy.yaml",
    .run = validate,
};
