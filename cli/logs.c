#include "cli/commands.h"

#include "base/file.h"
#include "base/paths.h"
#include "supervisor/audit.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { DEFAULT_LINES = 200 };

/* The last *wanted whole lines of text; takes off *wanted those that it found. */
static struct str last_lines(struct str text, uint64_t *wanted)
{
    /* The writer may be in the middle of the last one. */
    size_t end = str_find_last(text, '\n');
    text = str_head(text, end < text.len ? end + 1 : 0);
    size_t start = text.len;
    for (; start && *wanted; --*wanted) {
        size_t newline = str_find_last(str_head(text, start - 1), '\n');
        start = newline < start - 1 ? newline + 1 : 0;
    }
    return str_skip(text, start);
}

static bool print_log(struct arena *arena, const char *folder, uint64_t wanted, struct err *err)
{
    struct buf files[LOGFILE_OLDER + 1] = {{0}};
    struct str parts[LOGFILE_OLDER + 1] = {{0}};
    bool readable = true;
    for (int age = 0; age <= LOGFILE_OLDER && wanted && readable; age++) {
        const char *path = age ? arena_printf(arena, "%s/" AUDIT_FILE ".%d", folder, age)
                               : arena_printf(arena, "%s/" AUDIT_FILE, folder);
        readable = file_read(path, SIZE_MAX, &files[age], err) || errno == ENOENT;
        parts[age] = last_lines(buf_str(&files[age]), &wanted);
    }
    for (int age = LOGFILE_OLDER; age >= 0; age--) {
        if (parts[age].len)
            (void)fwrite(parts[age].ptr, 1, parts[age].len, stdout);
        buf_free(&files[age]);
    }
    return readable;
}

static int run(struct args *args, struct err *err)
{
    uint64_t wanted = DEFAULT_LINES;
    const char *lines = args_value(args, "lines");
    if (lines && !str_to_u64(str_from(lines), UINT64_MAX, &wanted)) {
        err_set(err, "'%s' is not a number of lines; write it like -n 500", lines);
        return EXIT_USAGE;
    }
    const char *name = args->operands[0];
    const char *folder;
    if (!paths_sandbox(&args->arena, name, &folder, err))
        return EXIT_FAILURE;
    if (access(folder, F_OK) < 0) {
        err_set(err, "there is no sandbox named '%s'; name one with 'ultari run --name'", name);
        return EXIT_FAILURE;
    }
    return print_log(&args->arena, folder, wanted, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_logs = {
    .name = "logs",
    .alias = "lg",
    .summary = "Show what a sandbox was allowed and denied",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "lines",
             .letter = 'n',
             .value = "COUNT",
             .help = "Show the last COUNT lines (200)"},
            {0},
        },
    .example = "logs demo -n 20",
    .run = run,
};
