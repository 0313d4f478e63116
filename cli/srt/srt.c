/* `srt`, and `policy convert`. */
#include "base/file.h"
#include "cli/access/attach.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/launch/launch.h"
#include "cli/srt/setup.h"
#include "drivers/program.h"
#include "policy/print.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL_BUILTINS \
    ".|:|alias|builtin|cd|command|compgen|declare|eval|exec|exit|export|hash|help|read|set|shopt|" \
    "source|type|ulimit|umask|unset|wait"

enum { ROOTS_BYTES_MAX = 4 << 20 };

/* ---- The command line ---- */

/* srt takes its flags from among the command's. Running under other rules than those would be worse
 * than not running. */
static bool check_unseparated(const char *const *words, struct err *err)
{
    if (words[0] && str_choice("proxy|windows-install|windows-uninstall", str_from(words[0])) >= 0)
        return fail(err,
                    "'srt %s' is not supported; for a program of that name, put '--' before it",
                    words[0]);
    for (; *words && strcmp(*words, "--") != 0; words++) {
        struct str flag = str_from(*words);
        flag = str_head(flag, str_find(flag, '='));
        if (str_choice("--settings|--control-fd", flag) >= 0 ||
            (str_eq(flag, STR("-s")) && str_ends(str_from(words[1]), STR(".json"))))
            return fail(err,
                        "'%.*s' could be meant for srt or for the command; put it before the "
                        "command, or put '--' there",
                        STR_ARG(flag));
    }
    return true;
}

static const char *const *find_command(struct args *args, struct err *err)
{
    const char *line = args_value(args, "command");
    const char *const *words = args->tail;
    size_t count = cstr_list_count(words);
    if (count && strcmp(words[-1], "--") != 0 && !check_unseparated(words, err))
        return NULL;
    if (!line == !count) {
        err_set(err, "%s; give either a command with its arguments, or -c and one quoted line",
                line ? "there are words after -c's line" : "no command was given");
        return NULL;
    }
    if (!line && str_choice(SHELL_BUILTINS, str_from(words[0])) < 0)
        return words;
    const char *shell = program_find(&args->arena, "bash") ?: "/bin/sh";
    const char **argv = arena_alloc(&args->arena, count + 5, sizeof *argv);
    argv[0] = argv[3] = shell;
    argv[1] = "-c";
    argv[2] = line ? line : "\"$@\"";
    memcpy((void *)(argv + 4), (const void *)words, count * sizeof *words);
    return argv;
}

/* -1 if there is none. */
static bool find_control(const struct args *args, int *fd, struct err *err)
{
    uint64_t number = 0;
    *fd = -1;
    if (!args_has(args, "control-fd"))
        return true;
    if (!args_number(args, "control-fd", INT_MAX, &number, err))
        return false;
    *fd = (int)number;
    return *fd > STDERR_FILENO
               ? srt_control_check(*fd, err)
               : fail(err, "--control-fd cannot be a standard stream; use 3 or more");
}

/* ---- The sandbox ---- */

/* /tmp is everyone's, so the name may be another user's folder, or a link. */
static bool claim_temporary(void)
{
    struct stat st;
    (void)mkdir(SRT_TEMPORARY, 0700);
    return lstat(SRT_TEMPORARY, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid();
}

static const char *choose_tmpdir(const struct srt_setup *setup, bool claimed)
{
    struct str asked = str_from(getenv("CLAUDE_CODE_TMPDIR"));
    asked = asked.len ? asked : str_from(getenv("CLAUDE_TMPDIR"));
    const char *path = asked.len ? srt_absolute(setup, asked) : NULL;
    struct err ignored;
    if (path &&
        ((claimed && path_within(str_from(path), STR(SRT_TEMPORARY))) ||
         srt_allows_writing(setup, path)) &&
        dir_create(path, 0700, &ignored))
        return path;
    return claimed ? SRT_TEMPORARY : "/dev/shm";
}

/* Certificates alone: such a file may hold a private key too. */
static bool read_extra_roots(struct srt_setup *setup, struct err *err)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";
    AUTO_BUF struct buf roots = {0};
    FOR_EACH(path, setup->settings.network.tls.extra_roots) {
        AUTO_BUF struct buf text = {.secret = true};
        if (!file_read(srt_absolute(setup, *path), ROOTS_BYTES_MAX, &text, err))
            return fail_prefix(err, "extraCaCertPaths");
        for (const char *first, *last = buf_cstr(&text);
             (first = strstr(last, begin)) && (last = strstr(first, end));)
            buf_printf(&roots, "%.*s%s\n", (int)(last - first), first, end);
    }
    setup->extras.roots = arena_str(setup->arena, buf_str(&roots));
    return true;
}

static bool prepare(struct launch *launch, struct srt_setup *setup, bool debug, struct err *err)
{
    bool claimed = claim_temporary();
    const char *tmpdir = choose_tmpdir(setup, claimed);
    if (!srt_mask(setup, err) || !read_extra_roots(setup, err) ||
        !srt_list_files(setup, claimed ? SRT_TEMPORARY : NULL, err) ||
        !srt_translate(&setup->settings.network, &setup->fixed, &launch->policy, err))
        return false;
    struct str policy = policy_yaml(launch->policy, setup->arena);
    if (debug)
        (void)fprintf(stderr, "%.*s", STR_ARG(policy));
    launch->api.arena = setup->arena;
    launch->request = json_object(setup->arena);
    json_add_text(launch->request, "launcher", "client");
    json_add_text(launch->request, "approval_mode", "manual");
    json_add_str(launch->request, "policy", policy);
    launch->spec = (struct sandbox_spec){.transient = true,
                                         .driver = driver_bwrap.name,
                                         .workdir = setup->cwd,
                                         .policy_file = setup->file};
    setup->extras.as_caller = true;
    launch->extras = setup->extras;
    if (!launch_register(launch, &launch->spec, err))
        return false;
    launch->spec.env = srt_environment(setup, tmpdir);
    return true;
}

static bool start(struct launch *launch, struct err *err)
{
    yyjson_val *ticket;
    if (!launch_fork(launch, false, err) || !launch_receive(launch, &ticket, err))
        return false;
    if (strcmp(json_get_text(ticket, "policy_source"), "sandbox") != 0)
        return fail(err,
                    "a global policy would take the place of the settings, deny lists and all; "
                    "use 'ultari run', or 'ultari policy delete --global'");
    return launch_finish(launch, ticket, false, err);
}

static int run(struct args *args, struct err *err)
{
    AUTO_LAUNCH struct launch launch = {0};
    struct srt_setup setup;
    int control;
    const char *const *argv = find_command(args, err);
    bool debug = args_has(args, "debug") || str_from(getenv("SRT_DEBUG")).len;
    if (!argv || !find_control(args, &control, err) ||
        !srt_load(&args->arena, args_value(args, "settings"), &setup, err) ||
        !prepare(&launch, &setup, debug, err) || !start(&launch, err))
        return EXIT_FAILURE;
    pid_t reader = control < 0 ? 0 : srt_control_start(&setup, launch.name, control, err);
    if (reader < 0)
        return EXIT_FAILURE;
    fd_close(&control);
    choose_remember(launch.name);
    int code = attach(fd_take(&launch.supervisor.client),
                      &(struct attach_request){.argv = argv, .is_main = true});
    if (reader)
        srt_control_stop(reader);
    waitpid(launch.supervisor.pid, NULL, 0);
    return code;
}

const struct command command_srt = {
    .name = "srt",
    .summary = "Run a command as Anthropic's srt would, under its settings file",
    .takes_tail = true,
    .flags =
        (const struct flag[]){
            {.name = "settings",
             .letter = 's',
             .value = "FILE",
             .help = "In place of ~/" SRT_SETTINGS_NAME},
            {.name = "command", .letter = 'c', .value = "LINE", .help = "Run a line of bash"},
            {.name = "control-fd",
             .value = "N",
             .help = "Read new network settings from this descriptor, one JSON line each"},
            {.name = "debug", .letter = 'd', .help = "Print the policy that the settings become"},
            {0},
        },
    .example = "srt --settings settings.json -- npm test",
    .run = run,
};

/* ---- policy convert ---- */

static int convert(struct args *args, struct err *err)
{
    struct srt_setup setup;
    AUTO_POLICY const struct policy *policy = NULL;
    if (!srt_load(&args->arena, args_operand(args, 0), &setup, err))
        return EXIT_FAILURE;
    const struct srt_settings *settings = &setup.settings;
    FOR_EACH(file, settings->credentials.files)
        if (file->mode == SRT_MASK)
            names_add(setup.arena, &setup.hidden, str_from(srt_absolute(&setup, file->name)));
    if (!srt_list_files(&setup, SRT_TEMPORARY, err))
        return EXIT_FAILURE;
    if (setup.fixed.masks)
        report("warning: a policy holds no credentials, so masked files are denied; use a provider "
               "for each key");
    if (settings->network.parent.at.line)
        report("warning: a policy cannot name network.parentProxy; use the setting upstream_proxy");
    setup.fixed.masks = false;
    if (!srt_translate(&settings->network, &setup.fixed, &policy, err))
        return EXIT_FAILURE;
    (void)fputs(policy_yaml(policy, &args->arena).ptr, stdout);
    return EXIT_SUCCESS;
}

const struct command command_policy_convert = {
    .name = "convert",
    .summary = "Print the policy that a settings file of srt stands for, in this folder",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .offline = true,
    .example = "policy convert ~/.srt-settings.json",
    .run = convert,
};
