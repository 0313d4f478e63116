#include "cli/command.h"

#include "cli/globals.h"
#include "cli/help.h"
#include "cli/mistakes.h"

#include <errno.h>
#include <stdio.h>

const char *args_value(const struct args *args, const char *name)
{
    for (size_t i = args->use_count; i--;)
        if (strcmp(args->uses[i].flag->name, name) == 0)
            return args->uses[i].value;
    return NULL;
}

bool args_has(const struct args *args, const char *name)
{
    return args_value(args, name) != NULL;
}

const char *const *args_values(struct args *args, const char *name)
{
    const char **values = arena_alloc(&args->arena, args->use_count + 1, sizeof *values);
    for (size_t i = 0, count = 0; i < args->use_count; i++)
        if (strcmp(args->uses[i].flag->name, name) == 0)
            values[count++] = args->uses[i].value;
    return values;
}

bool args_either(const struct args *args, const char *yes, const char *no, bool fallback)
{
    for (size_t i = args->use_count; i--;) {
        const char *name = args->uses[i].flag->name;
        if (strcmp(name, yes) == 0 || strcmp(name, no) == 0)
            return strcmp(name, yes) == 0;
    }
    return fallback;
}

bool args_number(const struct args *args, const char *name, uint64_t max, uint64_t *value,
                 struct err *err)
{
    const char *text = args_value(args, name);
    if (text && !str_to_u64(str_from(text), max, value))
        return fail(err, "--%s cannot be '%s'; give a whole number from 0 to %ju", name, text,
                    (uintmax_t)max);
    return true;
}

const char *args_operand(const struct args *args, size_t index)
{
    return index < args->operand_count ? args->operands[index] : NULL;
}

const struct flag *command_find_flag(const struct command *command, const char *word,
                                     const char **attached, struct err *err)
{
    struct str name = str_from(word);
    bool is_long = str_consume(&name, STR("--"));
    struct str value;
    if (is_long)
        *attached = str_cut(name, '=', &name, &value) ? value.ptr : NULL;
    else
        *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;

    const struct flag *const lists[] = {command->flags, global_flags};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const struct flag *flag = lists[i]; flag && flag->name; flag++)
            if (is_long ? str_eq(name, str_from(flag->name)) : flag->letter == word[1])
                return flag;
    mistake_flag(command, word, err);
    return NULL;
}

static bool add_use(struct args *args, const struct flag *flag, const char *value, struct err *err)
{
    if (flag->choices && str_choice(flag->choices, str_from(value)) < 0)
        return fail(err, "--%s cannot be '%s'; choose from %s", flag->name, value, flag->choices);
    if (flag->value && !flag->repeats && args_has(args, flag->name))
        return fail(err, "--%s is given twice; keep one", flag->name);
    *ARENA_PUSH(&args->arena, args->uses, args->use_count) = (struct flag_use){flag, value};
    return true;
}

/* Every user of the machine can read a command line. */
static const char *take_secret(struct args *args, char *value)
{
    const char *copy = arena_cstr(&args->arena, str_from(value));
    memset(value, '*', strlen(value));
    return copy;
}

/* Reads the flag at **words and leaves *words on the last word that it used. */
static bool parse_flag(struct args *args, char ***words, struct err *err)
{
    const char *word = **words, *value;
    const struct flag *flag = command_find_flag(args->command, word, &value, err);
    /* Short switches may run together, as in -vv. */
    while (flag && !flag->value && word[1] != '-' && ascii_is_alnum(word[2])) {
        if (!add_use(args, flag, "", err))
            return false;
        word = arena_printf(&args->arena, "-%s", value);
        flag = command_find_flag(args->command, word, &value, err);
    }
    if (!flag && str_choice("--help|-h", str_from(word)) >= 0)
        return args->wants_help = true;
    if (!flag)
        return args->wants_version = str_choice("--version|-V", str_from(word)) >= 0;
    if (flag->refusal)
        return fail(err, "--%s is not supported: %s", flag->name, flag->refusal);
    if (!flag->value && value)
        return fail(err, "--%s takes no value", flag->name);
    if (flag->value && !value) {
        value = *++*words;
        if (!value || strcmp(value, "--") == 0)
            return fail(err, "--%s needs a value: %s", flag->name, flag->value);
    }
    if (flag->secret && value)
        value = take_secret(args, (char *)value);
    return add_use(args, flag, value ? value : "", err);
}

static bool check_exclusions(const struct args *args, struct err *err)
{
    for (const struct flag *flag = args->command->flags; flag && flag->name; flag++) {
        if (!flag->excludes || !args_has(args, flag->name))
            continue;
        for (size_t i = 0; i < args->use_count; i++) {
            const char *other = args->uses[i].flag->name;
            if (str_choice(flag->excludes, str_from(other)) >= 0)
                return fail(err, "--%s cannot go with --%s; keep one", flag->name, other);
        }
    }
    return true;
}

static bool check_complete(const struct args *args, struct err *err)
{
    const struct command *command = args->command;
    if (args->operand_count < command->min_operands)
        return fail(err, "missing argument; expected %s", command->operands);
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        if (flag->required && !args_has(args, flag->name))
            return fail(err, "--%s%s%s is required", flag->name, flag->value ? " " : "",
                        flag->value ?: "");
    return check_exclusions(args, err);
}

/* Before a tail, --name stands for the one operand that there can be. */
static bool has_all_operands(const struct args *args)
{
    return args->operand_count == args->command->max_operands || args_has(args, "name");
}

static bool parse_arguments(struct args *args, char **words, struct err *err)
{
    const struct command *command = args->command;
    for (bool flags_ended = false; *words && !args->wants_help && !args->wants_version; words++) {
        const char *word = *words;
        bool is_flag = !flags_ended && word[0] == '-' && word[1];
        if (is_flag && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (is_flag) {
            if (!parse_flag(args, &words, err))
                return false;
        } else if (command->takes_tail && (flags_ended || has_all_operands(args))) {
            break;
        } else if (args->operand_count < command->max_operands) {
            *ARENA_PUSH(&args->arena, args->operands, args->operand_count) = word;
        } else {
            return mistake_operand(args, word, err);
        }
    }
    args->tail = (const char *const *)words;
    return args->wants_help || args->wants_version || check_complete(args, err);
}

const struct command *command_find(const struct command *parent, const char *word)
{
    for (const struct command *const *each = parent->subcommands; *each; each++)
        if (strcmp(word, (*each)->name) == 0 ||
            ((*each)->alias && strcmp(word, (*each)->alias) == 0))
            return *each;
    return NULL;
}

static bool enter_subcommand(const struct command *root, struct args *args, const char *word,
                             struct err *err)
{
    const struct command *found = command_find(args->command, word);
    const char *refusal = found ? NULL : globals_refusal(args->command->name, word);
    if (refusal)
        return fail(err, "'%s %s' is not supported: %s", args->path, word, refusal);
    if (!found)
        return mistake_command(root, args, word, err);
    args->command = found;
    args->path = arena_printf(&args->arena, "%s %s", args->path, found->name);
    return true;
}

bool command_parse(struct args *args, char **words, struct err *err)
{
    const struct command *root = args->command;
    args->path = args->program;
    for (; args->command->subcommands && *words && !args->wants_version; words++) {
        const char *word = *words;
        if (strcmp(word, "help") == 0)
            args->wants_help = true;
        else if (word[0] == '-' && word[1] ? !parse_flag(args, &words, err)
                                           : !enter_subcommand(root, args, word, err))
            return false;
    }
    return parse_arguments(args, words, err);
}

static int usage_error(const struct args *args, const struct err *err)
{
    report("%s", err->text);
    (void)fprintf(stderr, "See '%s --help'.\n", args->path);
    return EXIT_USAGE;
}

static int run(struct args *args, char **words)
{
    struct err err = {0};
    if (!command_parse(args, words, &err))
        return usage_error(args, &err);
    if (args->wants_version) {
        puts("ultari " ULTARI_VERSION);
        return EXIT_SUCCESS;
    }
    if (args->wants_help || !args->command->run) {
        help_print(args->wants_help ? stdout : stderr, args);
        return args->wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    int code = globals_check(args, &err) ? args->command->run(args, &err) : EXIT_USAGE;
    if (code == EXIT_USAGE && err.text[0])
        return usage_error(args, &err);
    if (code != EXIT_SUCCESS && err.text[0])
        report("%s", err.text);
    return code;
}

int command_dispatch(const struct command *root, int argc, char **argv)
{
    const char *called = argc > 0 ? argv[0] : "", *slash = strrchr(called, '/');
    const char *name = slash ? slash + 1 : called;
    struct args args = {.program = root->name, .command = root};
    if (str_choice("openshell|openshell-prover|srt", str_from(name)) >= 0)
        args.program = name;
    if (strcmp(name, "openshell-prover") == 0)
        args.command = command_find(root, "prover");
    if (strcmp(name, "srt") == 0)
        args.command = command_find(root, name);
    int code = run(&args, argc > 0 ? argv + 1 : argv);
    arena_wipe(&args.arena);
    if ((fflush(stdout) != 0 || ferror(stdout)) && code == EXIT_SUCCESS) {
        report("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return code;
}
