#include "cli/mistakes.h"

#include "base/buf.h"
#include "cli/globals.h"

/* Tracks the known word closest to a mistyped one. */
struct suggestion {
    struct str typed;
    const char *best;
    size_t distance;
};

/* Two edits lead from most short words to some other, so then the first letter must agree. */
static void suggest(struct suggestion *suggestion, const char *known)
{
    size_t distance = str_distance(suggestion->typed, str_from(known));
    size_t most = suggestion->typed.len > 2 && suggestion->typed.ptr[0] == known[0] ? 2 : 1;
    if (distance <= most && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

/* Other tools' words. A meaning counts where its first word is a subcommand. */
static const struct {
    const char *typed, *meant;
} habits[] = {
    {"ls|ps", "list"},
    {"list|ls|show", "get"},
    {"show|get", "describe"},
    {"rm|remove", "delete"},
    {"rm|delete", "remove"},
    {"add|new", "create"},
    {"create|new", "add"},
    {"cp|copy", "upload"},
    {"shell|attach|ssh", "connect"},
    {"list|ls|ps", "sandbox list"},
    {"rm|delete", "sandbox delete"},
    {"create", "sandbox create"},
    {"review", "diff"},
    {"shell", "run"},
    {"config", "settings"},
    {"key|keys|secret|secrets", "provider"},
};

/* Their options likewise, which count where the command has the one meant. */
static const struct {
    const char *typed, *meant;
} flag_habits[] = {
    {"--image", "from"},
    {"-e", "env"},
    {"-d", "detach"},
    {"-y", "yes"},
    {"--rm", "no-keep"},
    {"--follow", "tail"},
    {"--volume|--mount", "write"},
    {"-p|--publish|--port", "forward"},
    {"--allow", "add-endpoint"},
};

static bool is_habit_for(struct str typed, const struct flag *flag)
{
    for (size_t i = 0; i < ARRAY_LEN(flag_habits); i++)
        if (strcmp(flag_habits[i].meant, flag->name) == 0)
            return str_choice(flag_habits[i].typed, typed) >= 0;
    return false;
}

static const char *find_habit(struct args *args, const char *word)
{
    for (size_t i = 0; i < ARRAY_LEN(habits); i++) {
        struct str first, rest;
        str_cut(str_from(habits[i].meant), ' ', &first, &rest);
        if (str_choice(habits[i].typed, str_from(word)) >= 0 &&
            command_find(args->command, arena_cstr(&args->arena, first)))
            return habits[i].meant;
    }
    return NULL;
}

/* Lists each command named `word` under a group named `group`, or under any if that is NULL. */
static void add_namesakes(struct arena *arena, const struct command *parent, const char *path,
                          const char *group, const char *word, struct buf *out)
{
    for (const struct command *const *each = parent->subcommands; each && *each; each++) {
        if (!(*each)->summary)
            continue;
        const char *below = arena_printf(arena, "%s %s", path, (*each)->name);
        if (strcmp((*each)->name, word) == 0 && (!group || strcmp(parent->name, group) == 0))
            buf_printf(out, "%s'%s'", out->len ? " or " : "", below);
        add_namesakes(arena, *each, below, group, word, out);
    }
}

bool mistake_command(const struct command *root, struct args *args, const char *word,
                     struct err *err)
{
    bool at_root = args->command == root;
    const char *habit = find_habit(args, word);
    AUTO_BUF struct buf meant = {0};
    if (habit)
        buf_printf(&meant, "'%s'", habit);
    else if (strcmp(word, "version") == 0)
        buf_add(&meant, STR("'--version'"));
    else
        add_namesakes(&args->arena, root, args->program, at_root ? NULL : args->command->name, word,
                      &meant);
    struct suggestion near = {.typed = str_from(word)};
    for (const struct command *const *each = args->command->subcommands; *each; each++)
        if ((*each)->summary)
            suggest(&near, (*each)->name);
    if (!meant.len && near.best)
        buf_printf(&meant, "'%s'", near.best);
    if (meant.len)
        return fail(err, "unknown command '%s'; did you mean %s?", word, buf_cstr(&meant));
    if (command_find(root, word))
        return fail(err, "unknown command '%s'; did you mean '%s %s'?", word, args->program, word);
    if (at_root && command_find(root, "run"))
        return fail(err, "unknown command '%s'; to run it in a sandbox, start with '%s run --'",
                    word, args->program);
    return fail(err, "unknown command '%s'", word);
}

bool mistake_flag(const struct command *command, const char *word, struct err *err)
{
    if (strcmp(word, "--") == 0)
        return fail(err, "'--' comes too early; put a command before it, as in 'run -- make'");
    bool is_long = word[1] == '-';
    int shown = is_long ? (int)strcspn(word, "=") : 2;
    struct suggestion near = {.typed =
                                  str_skip((struct str){word, strcspn(word, "=")}, 1 + is_long)};
    const struct flag *const lists[] = {command->flags, global_flags};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const struct flag *flag = lists[i]; flag && flag->name; flag++)
            if (is_habit_for((struct str){word, (size_t)shown}, flag))
                near = (struct suggestion){near.typed, flag->name, 0};
            else if (flag->help)
                suggest(&near, flag->name);
    if (near.best)
        return fail(err, "unknown option '%.*s'; did you mean '--%s'?", shown, word, near.best);
    if (command->subcommands)
        return fail(err, "unknown option '%.*s' here; a command's options go after its name", shown,
                    word);
    return fail(err, "unknown option '%.*s'", shown, word);
}

static bool takes_secrets(const struct command *command)
{
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        if (flag->secret)
            return true;
    return false;
}

bool mistake_operand(const struct args *args, const char *word, struct err *err)
{
    const struct command *command = args->command;
    const struct flag *last = args->use_count ? args->uses[args->use_count - 1].flag : NULL;
    AUTO_BUF struct buf text = {0};
    if (takes_secrets(command))
        buf_add(&text, STR(", not shown in case it is secret"));
    else
        buf_printf(&text, " '%s'", word);
    if (last && last->value && strchr(last->value, '='))
        buf_add(&text, STR("; a key and its value go together, as KEY=VALUE"));
    else if (command->example && strcmp(args->program, "openshell-prover") != 0)
        buf_printf(&text, "; write it as in: %s %s", args->program, command->example);
    return fail(err, "unexpected argument%s", buf_cstr(&text));
}
