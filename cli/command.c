#include "cli/command.h"

#include "cli/help.h"

#include <errno.h>
#include <stdio.h>

/* Tracks the known word closest to a mistyped one. */
struct suggestion {
    struct str typed;
    const char *best;
    size_t distance;
};

static void suggest(struct suggestion *suggestion, const char *known)
{
    size_t distance = str_distance(suggestion->typed, str_from(known));
    if (distance <= 2 && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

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

/* *attached is the value in "--name=value" or "-nvalue", else NULL. */
static const struct flag *find_flag(const struct command *command, const char *word,
                                    const char **attached, struct err *err)
{
    struct str name = str_from(word);
    bool is_long = str_consume(&name, STR("--"));
    struct str value;
    if (is_long)
        *attached = str_cut(name, '=', &name, &value) ? value.ptr : NULL;
    else
        *attached = word[2] ? word + 2 : NULL;

    struct suggestion near = {.typed = name};
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        if (is_long ? str_eq(name, str_from(flag->name)) : flag->letter == word[1])
            return flag;
        if (flag->help)
            suggest(&near, flag->name);
    }
    /* A value may be a secret, so only the name is repeated. */
    int shown = is_long ? (int)name.len + 2 : 2;
    if (near.best)
        err_set(err, "unknown option '%.*s'; did you mean '--%s'?", shown, word, near.best);
    else
        err_set(err, "unknown option '%.*s'", shown, word);
    return NULL;
}

/* Reads the flag at **words and leaves *words on the last word that it used. */
static bool parse_flag(struct args *args, char ***words, struct err *err)
{
    const char *value;
    const struct flag *flag = find_flag(args->command, **words, &value, err);
    if (!flag)
        return false;
    if (flag->refusal)
        return fail(err, "--%s is not supported: %s", flag->name, flag->refusal);
    if (!flag->value && value)
        return fail(err, "--%s takes no value", flag->name);
    if (flag->value && !value) {
        value = *++*words;
        if (!value || strcmp(value, "--") == 0)
            return fail(err, "--%s needs a value: %s", flag->name, flag->value);
    }
    if (flag->choices && str_choice(flag->choices, str_from(value)) < 0)
        return fail(err, "--%s cannot be '%s'; choose from %s", flag->name, value, flag->choices);
    if (flag->value && !flag->repeats && args_has(args, flag->name))
        return fail(err, "--%s is given twice; keep one", flag->name);
    *ARENA_PUSH(&args->arena, args->uses, args->use_count) =
        (struct flag_use){flag, value ? value : ""};
    return true;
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
            return fail(err, "--%s %s is required", flag->name, flag->value);
    return check_exclusions(args, err);
}

static bool parse(struct args *args, char **words, bool *wants_help, struct err *err)
{
    const struct command *command = args->command;
    for (bool flags_ended = false; *words; words++) {
        const char *word = *words;
        bool is_flag = !flags_ended && word[0] == '-' && word[1];
        if (is_flag && is_help(word)) {
            *wants_help = true;
            return true;
        }
        if (is_flag && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (is_flag) {
            if (!parse_flag(args, &words, err))
                return false;
        } else if (command->takes_tail &&
                   (flags_ended || args->operand_count == command->max_operands)) {
            break;
        } else if (args->operand_count < command->max_operands) {
            *ARENA_PUSH(&args->arena, args->operands, args->operand_count) = word;
        } else {
            return fail(err, "unexpected argument '%s'", word);
        }
    }
    args->tail = (const char *const *)words;
    return check_complete(args, err);
}

static const struct command *find_subcommand(const struct command *parent, const char *word,
                                             struct err *err)
{
    struct suggestion near = {.typed = str_from(word)};
    for (const struct command *const *each = parent->subcommands; *each; each++) {
        const struct command *command = *each;
        if (strcmp(word, command->name) == 0 ||
            (command->alias && strcmp(word, command->alias) == 0))
            return command;
        if (command->summary)
            suggest(&near, command->name);
    }
    if (near.best)
        err_set(err, "unknown command '%s'; did you mean '%s'?", word, near.best);
    else
        err_set(err, "unknown %s '%s'", word[0] == '-' ? "option" : "command", word);
    return NULL;
}

static int usage_error(const char *path, const struct err *err)
{
    report("%s", err->text);
    (void)fprintf(stderr, "See '%s --help'.\n", path);
    return EXIT_USAGE;
}

static int run(struct args *args, const char *path, char **words)
{
    struct err err = {0};
    bool wants_help = false;
    if (!parse(args, words, &wants_help, &err))
        return usage_error(path, &err);
    if (wants_help) {
        help_print(stdout, args->command, path);
        return EXIT_SUCCESS;
    }
    int code = args->command->run(args, &err);
    if (code == EXIT_USAGE && err.text[0])
        return usage_error(path, &err);
    if (code != EXIT_SUCCESS && err.text[0])
        report("%s", err.text);
    return code;
}

static int descend(struct args *args, char **words)
{
    const char *path = args->command->name;
    bool wants_help = false;
    for (; args->command->subcommands && *words; words++) {
        if (is_help(*words) || strcmp(*words, "help") == 0) {
            wants_help = true;
            continue;
        }
        if (strcmp(*words, "--version") == 0 || strcmp(*words, "-V") == 0) {
            puts("ultari " ULTARI_VERSION);
            return EXIT_SUCCESS;
        }
        struct err err;
        args->command = find_subcommand(args->command, *words, &err);
        if (!args->command)
            return usage_error(path, &err);
        path = arena_printf(&args->arena, "%s %s", path, args->command->name);
        if (args->command->refusal) {
            report("'%s' is not supported: %s", path, args->command->refusal);
            return EXIT_USAGE;
        }
    }
    if (args->command->run && !wants_help)
        return run(args, path, words);
    help_print(wants_help ? stdout : stderr, args->command, path);
    return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
}

int command_dispatch(const struct command *root, int argc, char **argv)
{
    struct args args = {.command = root};
    int code = descend(&args, argc > 0 ? argv + 1 : argv);
    arena_free(&args.arena);
    if ((fflush(stdout) != 0 || ferror(stdout)) && code == EXIT_SUCCESS) {
        report("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return code;
}
