#include "base/buf.h"
#include "cli/commands.h"
#include "tests/unit/check.h"

static struct arena arena;

/* Splits as a shell would, up to a pipe or a redirection. */
static char **split(const char *line)
{
    char **words = arena_alloc(&arena, strlen(line) + 1, sizeof *words);
    for (size_t count = 0; *line && !strchr("|<>", *line); line += strspn(line, " ")) {
        AUTO_BUF struct buf word = {0};
        for (char quote = 0; *line && (quote || *line != ' '); line++) {
            if (*line == quote)
                quote = 0;
            else if (!quote && strchr("'\"", *line))
                quote = *line;
            else
                buf_add_char(&word, *line);
        }
        words[count++] = arena_cstr(&arena, buf_str(&word));
    }
    return words;
}

static bool leads_to(const struct command *from, const struct command *to)
{
    for (const struct command *const *each = from->subcommands; each && *each; each++)
        if (leads_to(*each, to))
            return true;
    return from == to;
}

static const char *fault_of_example(const struct command *command)
{
    if (!command->example)
        return "it has no example";
    struct args args = {.program = "ultari", .command = &command_root};
    struct err err;
    bool parsed = command_parse(&args, split(command->example), &err);
    arena_free(&args.arena);
    if (!parsed)
        return arena_printf(&arena, "in its example, %s", err.text);
    bool is_own = args.command->run && leads_to(command, args.command);
    return is_own ? NULL : "its example is of another command";
}

static const char *fault_of_flags(const struct command *command)
{
    struct err err;
    const char *attached;
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        const char *name = arena_printf(&arena, "--%s", flag->name);
        const char letter[] = {'-', flag->letter, '\0'};
        if (command_find_flag(command, name, &attached, &err) != flag ||
            (flag->letter && command_find_flag(command, letter, &attached, &err) != flag))
            return arena_printf(&arena, "%s is hidden by another flag", name);
    }
    const struct flag *output = command_find_flag(command, "-o", &attached, &err);
    bool has_json = output && output->choices && str_choice(output->choices, STR("json")) >= 0;
    return strncmp(command->name, "list", 4) != 0 || has_json ? NULL : "it lacks -o json";
}

static size_t walk(const struct command *command, const char *path, struct buf *faults)
{
    if (!command->summary)
        return 0;
    const char *const found[] = {fault_of_example(command), fault_of_flags(command)};
    for (size_t i = 0; i < ARRAY_LEN(found); i++)
        if (found[i])
            buf_printf(faults, "%s: %s\n", path, found[i]);
    size_t count = 1;
    for (const struct command *const *each = command->subcommands; each && *each; each++) {
        const char *below = arena_printf(&arena, "%s %s", path, (*each)->name);
        if (command_find(command, (*each)->name) != *each)
            buf_printf(faults, "%s: its name is taken\n", below);
        count += walk(*each, below, faults);
    }
    return count;
}

TEST(every_command_has_an_example_that_parses_and_lists_offer_json)
{
    AUTO_BUF struct buf faults = {0};
    CHECK(walk(&command_root, "ultari", &faults) > 10);
    CHECK_STR(buf_str(&faults), "");
}
