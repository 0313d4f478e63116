/* The scripts only hand the words typed so far to the hidden command `complete`, which answers
 * from the command table. When it has nothing to offer, the shell offers files. */
#include "cli/commands.h"

#include "base/listing.h"
#include "base/paths.h"
#include "cli/globals.h"

#include <stdio.h>

#define SHELLS "bash|fish|zsh|powershell"

/* PROGRAM stands for the name that we were called by. */
static const char *const scripts[] = {
    "_PROGRAM() {\n"
    "    mapfile -t COMPREPLY < <(PROGRAM complete -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" "
    "2>/dev/null)\n"
    "}\n"
    "complete -o default -F _PROGRAM PROGRAM\n",

    "function __PROGRAM_complete\n"
    "    set -l current (commandline -ct)\n"
    "    set -l found (PROGRAM complete -- (commandline -opc)[2..] \"$current\" 2>/dev/null)\n"
    "    if set -q found[1]\n"
    "        printf '%s\\n' $found\n"
    "    else\n"
    "        __fish_complete_path \"$current\"\n"
    "    end\n"
    "end\n"
    "complete -c PROGRAM -f -a '(__PROGRAM_complete)'\n",

    "#compdef PROGRAM\n"
    "_PROGRAM() {\n"
    "    local -a found\n"
    "    found=(${(f)\"$(PROGRAM complete -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
    "    if (( $#found )); then compadd -a found; else _files; fi\n"
    "}\n"
    "if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi\n",

    /* Older versions drop an empty argument, so a blank stands for it. */
    "Register-ArgumentCompleter -Native -CommandName PROGRAM -ScriptBlock {\n"
    "    param($current, $line, $cursor)\n"
    "    $typed = @($line.CommandElements | Select-Object -Skip 1 |\n"
    "        Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { \"$_\" })\n"
    "    & PROGRAM complete '--' @typed \"$current \" 2>$null\n"
    "}\n",
};

static int print_script(struct args *args, struct err *err)
{
    int shell = str_choice(SHELLS, str_from(args->operands[0]));
    if (shell < 0) {
        err_set(err, "unknown shell '%s'; choose from " SHELLS, args->operands[0]);
        return EXIT_USAGE;
    }
    const char *rest = scripts[shell];
    for (const char *at; (at = strstr(rest, "PROGRAM")); rest = at + strlen("PROGRAM"))
        printf("%.*s%s", (int)(at - rest), rest, args->program);
    (void)fputs(rest, stdout);
    return EXIT_SUCCESS;
}

static void offer(struct str typed, const char *word)
{
    if (str_starts(str_from(word), typed))
        puts(word);
}

static void offer_choices(struct arena *arena, struct str typed, const char *choices)
{
    for (struct str rest = str_from(choices), choice; str_next(&rest, '|', &choice);)
        offer(typed, arena_cstr(arena, choice));
}

static void offer_flags(struct arena *arena, struct str typed, const struct flag *flag)
{
    for (; flag && flag->name; flag++)
        if (flag->help)
            offer(typed, arena_printf(arena, "--%s", flag->name));
}

static void offer_sandboxes(struct arena *arena, struct str typed)
{
    struct err err;
    const char *path;
    if (!paths_sandboxes(arena, &path, &err))
        return;
    for (const char *const *name = folder_names(arena, path); *name; name++)
        if (paths_sandbox(arena, *name, &path, &err))
            offer(typed, *name);
}

/* The operand's name in the usage line, without brackets and dots. */
static struct str operand_name(const struct command *command, size_t index)
{
    struct str rest = str_from(command->operands), name = {0};
    for (size_t i = 0; i <= index && rest.len; i++)
        str_next(&rest, ' ', &name);
    str_consume(&name, STR("["));
    return index < command->max_operands && name.len ? str_head(name, strcspn(name.ptr, "]."))
                                                     : STR("");
}

/* Where the words before the cursor have led. */
struct place {
    const struct command *command;
    const struct flag *awaiting_value;
    size_t operands;
    bool is_about_sandboxes;
};

/* False where the words stop being ours. */
static bool advance(struct place *place, const char *word)
{
    const struct command *command = place->command;
    if (place->awaiting_value) {
        /* Bash makes a word of the sign in --flag=value. */
        if (strcmp(word, "=") != 0)
            place->awaiting_value = NULL;
    } else if (word[0] == '-' && word[1]) {
        const char *attached;
        struct err err;
        const struct flag *flag = command_find_flag(command, word, &attached, &err);
        place->awaiting_value = flag && flag->value && !attached ? flag : NULL;
        return strcmp(word, "--") != 0;
    } else if (!command->subcommands) {
        return place->operands++ < command->max_operands;
    } else if (strcmp(word, "help") != 0) {
        place->command = command_find(command, word);
        if (command == &command_root && place->command)
            place->is_about_sandboxes = str_choice("sandbox|logs|policy|settings|forward|rule",
                                                   str_from(place->command->name)) >= 0;
    }
    return place->command != NULL;
}

static int complete(struct args *args, struct err *err)
{
    (void)err;
    struct place place = {.command = &command_root};
    const char *const *word = args->tail;
    for (; word[0] && word[1]; word++)
        if (!advance(&place, *word))
            return EXIT_SUCCESS;
    struct str typed = str_trim(str_from(*word));
    const struct command *command = place.command;
    if (place.awaiting_value) {
        str_consume(&typed, STR("="));
        offer_choices(&args->arena, typed, place.awaiting_value->choices);
    } else if (str_starts(typed, STR("-"))) {
        offer_flags(&args->arena, typed, command == &command_root ? global_flags : command->flags);
        offer(typed, "--help");
    } else if (command->subcommands) {
        for (const struct command *const *each = command->subcommands; *each; each++)
            if ((*each)->summary)
                offer(typed, (*each)->name);
    } else if (command == &command_completions && !place.operands) {
        offer_choices(&args->arena, typed, SHELLS);
    } else if (place.is_about_sandboxes &&
               str_starts(operand_name(command, place.operands), STR("NAME"))) {
        offer_sandboxes(&args->arena, typed);
    }
    return EXIT_SUCCESS;
}

const struct command command_completions = {
    .name = "completions",
    .summary = "Print the script that completes these commands in a shell",
    .operands = SHELLS,
    .min_operands = 1,
    .max_operands = 1,
    .offline = true,
    .example = "completions bash",
    .run = print_script,
};

const struct command command_complete = {
    .name = "complete", .takes_tail = true, .offline = true, .run = complete};
