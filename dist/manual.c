/* usage: manual FOLDER DATE
 * Writes a man page for each command in the command table. A build tool, not part of Ultari. */
#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/help.h"

#include <stdlib.h>

enum { MOST_PAGES = 512 };

struct page {
    const struct command *command;
    const struct page *parent;
    const char *words; /* "ultari policy set" */
    const char *name;  /* "ultari-policy-set" */
};

static const char root_sections[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B ULTARI_HOME\n"
    "The state folder. The default is $XDG_STATE_HOME/ultari, else \\(ti/.local/state/ultari.\n"
    ".SH FILES\n"
    ".TP\n.I share/doc/ultari/README.md\n"
    "The start of the manual, beside the folder that holds the executable.\n";

/* Keeps roff from taking text for a request, and from making typographic marks of ASCII. */
static void add_text(struct buf *roff, const char *text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    for (const char *at = text; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte == '.' && (at == text || at[-1] == '\n'))
            buf_add(roff, STR("\\&"));
        if (byte < ARRAY_LEN(escapes) && escapes[byte])
            buf_add(roff, str_from(escapes[byte]));
        else
            buf_add_char(roff, *at);
    }
}

static void add(struct buf *roff, const char *before, const char *text, const char *after)
{
    buf_add(roff, str_from(before));
    add_text(roff, text);
    buf_add(roff, str_from(after));
}

static void add_flags(struct buf *roff, const struct flag *flag)
{
    for (bool first = true; flag && flag->name; flag++) {
        if (!flag->help)
            continue;
        buf_add(roff, first ? STR(".SH OPTIONS\n.TP\n") : STR(".TP\n"));
        first = false;
        if (flag->letter)
            buf_printf(roff, "\\fB\\-%c\\fR, ", flag->letter);
        add(roff, "\\fB\\-\\-", flag->name, "\\fR");
        if (flag->value)
            add(roff, " \\fI", flag->value, "\\fR");
        add(roff, "\n", flag->help, "\n");
        if (flag->choices)
            add(roff, ".br\nOne of: ", flag->choices, "\n");
    }
}

static void add_subcommands(struct buf *roff, const struct page *page)
{
    buf_add(roff, STR(".SH COMMANDS\n"));
    for (const struct command *const *each = page->command->subcommands; *each; each++) {
        if (!(*each)->summary)
            continue;
        add(roff, ".TP\n\\fB", (*each)->name, "\\fR");
        if ((*each)->alias)
            add(roff, ", \\fB", (*each)->alias, "\\fR");
        add(roff, "\n", (*each)->summary, ";\n");
        add(roff, "see \\fB", page->name, "\\-");
        add(roff, "", (*each)->name, "\\fR(1).\n");
    }
}

static void add_page(struct buf *roff, const struct page *page, const char *date)
{
    const struct command *command = page->command;
    add(roff, ".\\\" -*- coding: UTF-8 -*-\n.TH ", page->name, " 1 ");
    buf_printf(roff, "%s \"Ultari %s\"\n.nh\n.ad l\n", date, ULTARI_VERSION);
    add(roff, ".SH NAME\n", page->name, " \\- ");
    add(roff, "", command->summary, "\n");

    AUTO_BUF struct buf synopsis = {0};
    help_add_synopsis(&synopsis, command);
    add(roff, ".SH SYNOPSIS\n\\fB", page->words, "\\fR");
    add_text(roff, buf_cstr(&synopsis));
    if (command->subcommands)
        add_subcommands(roff, page);
    add_flags(roff, page->parent ? command->flags : global_flags);
    if (command->example)
        add(roff, ".SH EXAMPLE\nultari ", command->example, "\n");
    if (page->parent)
        add(roff, ".SH SEE ALSO\n\\fB", page->parent->name, "\\fR(1)\n");
    else
        buf_add(roff, str_from(root_sections));
}

static bool write_page(const struct page *page, const char *path, const char *date)
{
    AUTO_BUF struct buf roff = {0};
    add_page(&roff, page, date);
    FILE *file = fopen(path, "we");
    bool written = file && fputs(buf_cstr(&roff), file) >= 0;
    return file && fclose(file) == 0 && written;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        (void)fputs("usage: manual FOLDER DATE\n", stderr);
        return EXIT_USAGE;
    }
    AUTO_ARENA struct arena arena = {0};
    static struct page pages[MOST_PAGES] = {{&command_root, NULL, "ultari", "ultari"}};
    size_t count = 1;
    for (const struct page *page = pages; page < pages + count; page++) {
        const char *path = arena_printf(&arena, "%s/%s.1", argv[1], page->name);
        if (!write_page(page, path, argv[2])) {
            perror(path);
            return EXIT_FAILURE;
        }
        for (const struct command *const *each = page->command->subcommands; each && *each;
             each++) {
            if (count == MOST_PAGES) {
                (void)fputs("manual: too many commands; raise MOST_PAGES\n", stderr);
                return EXIT_FAILURE;
            }
            if ((*each)->summary)
                pages[count++] = (struct page){
                    *each, page, arena_printf(&arena, "%s %s", page->words, (*each)->name),
                    arena_printf(&arena, "%s-%s", page->name, (*each)->name)};
        }
    }
    return EXIT_SUCCESS;
}
