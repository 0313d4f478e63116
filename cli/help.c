#include "cli/help.h"

#include "cli/globals.h"

enum { HELP_COLUMN = 26 };

/* Ends the row that began at `start` with its description. */
static void describe(struct buf *text, size_t start, const char *description)
{
    size_t width = text->len - start;
    if (width + 2 > HELP_COLUMN) {
        buf_add_char(text, '\n');
        width = 0;
    }
    buf_printf(text, "%*s%s\n", (int)(HELP_COLUMN - width), "", description);
}

void help_add_synopsis(struct buf *text, const struct command *command)
{
    bool has_options = false;
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        if (flag->required)
            buf_printf(text, " --%s%s%s", flag->name, flag->value ? " " : "", flag->value ?: "");
        has_options |= !flag->required;
    }
    if (has_options)
        buf_add(text, STR(" [OPTIONS]"));
    if (command->operands)
        buf_printf(text, " %s", command->operands);
    if (command->takes_tail)
        buf_add(text, STR(" [-- COMMAND...]"));
    buf_add(text, command->subcommands ? STR(" COMMAND\n") : STR("\n"));
}

static void add_subcommands(struct buf *text, const struct command *const *each)
{
    buf_add(text, STR("\nCommands:\n"));
    for (; *each; each++) {
        if (!(*each)->summary)
            continue;
        size_t start = text->len;
        buf_printf(text, "  %s", (*each)->name);
        describe(text, start, (*each)->summary);
    }
}

static void add_flags(struct buf *text, const struct flag *flag)
{
    for (; flag->name; flag++) {
        if (!flag->help)
            continue;
        size_t start = text->len;
        if (flag->letter)
            buf_printf(text, "  -%c, --%s", flag->letter, flag->name);
        else
            buf_printf(text, "      --%s", flag->name);
        if (flag->value)
            buf_printf(text, " %s", flag->value);
        describe(text, start, flag->help);
    }
}

void help_print(FILE *out, const struct args *args)
{
    const struct command *command = args->command;
    bool is_root = command->subcommands && strcmp(args->path, args->program) == 0;
    AUTO_BUF struct buf text = {0};
    if (command->summary)
        buf_printf(&text, "%s\n\n", command->summary);
    if (is_root && strcmp(args->program, command->name) != 0)
        buf_printf(&text, "This is Ultari under the name '%s'; the commands are the same.\n\n",
                   args->program);
    buf_printf(&text, "Usage: %s", args->path);
    help_add_synopsis(&text, command);
    if (command->subcommands)
        add_subcommands(&text, command->subcommands);
    if (command->flags || is_root) {
        buf_add(&text, is_root ? STR("\nOptions, in any position:\n") : STR("\nOptions:\n"));
        add_flags(&text, is_root ? global_flags : command->flags);
    }
    struct str example = str_from(command->example);
    if (strcmp(args->program, "openshell-prover") == 0)
        str_consume(&example, STR("prover "));
    if (strcmp(args->program, "srt") == 0)
        str_consume(&example, STR("srt "));
    if (example.len)
        buf_printf(&text, "\nExample:\n  %s %s\n", args->program, example.ptr);
    (void)fputs(buf_cstr(&text), out);
}
