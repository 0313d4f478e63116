#include "cli/commands.h"

#include "base/file.h"
#include "base/logreader.h"
#include "cli/choose.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { OUTPUT_BATCH = 64 << 10 };

static bool read_query(struct args *args, struct log_query *query, struct err *err)
{
    *query = (struct log_query){.lines = LOG_DEFAULT_LINES, .follow = args_has(args, "tail")};
    if (str_eq(str_from(args_value(args, "output")), STR("json")))
        query->format = LOG_JSON;
    const char *level = args_value(args, "level");
    if (level)
        log_query_level(query, (unsigned)str_choice(LOG_LEVEL_CHOICES, str_from(level)));

    const char *const *named = args_values(args, "source");
    for (enum log_source source = 0; source < LOG_SOURCES && *named; source++) {
        query->without[source] = true;
        for (const char *const *each = named; *each; each++)
            if (strcmp(*each, "all") == 0 || strcmp(*each, log_source_names[source]) == 0)
                query->without[source] = false;
    }
    const char *since = args_value(args, "since");
    return args_number(args, "lines", UINT64_MAX, &query->lines, err) &&
           (!since || log_query_since(query, since, err));
}

static bool print_lines(struct logreader *reader, struct err *err)
{
    AUTO_BUF struct buf out = {0};
    for (bool more = true; more; out.len = 0) {
        struct logline line;
        enum log_source source;
        while (out.len < OUTPUT_BATCH && (more = logreader_next(reader, &line, &source))) {
            buf_add(&out, line.text);
            buf_add_char(&out, '\n');
        }
        if (!fd_write_all(STDOUT_FILENO, buf_str(&out)))
            return fail_errno(err, "cannot write the output");
    }
    return logreader_check(reader, err);
}

/* Also ends when nobody reads the output any more, as in `logs --tail | grep -m1`. */
static bool follow(struct logreader *reader, struct err *err)
{
    struct pollfd waits[] = {{.fd = reader->changes, .events = POLLIN}, {.fd = STDOUT_FILENO}};
    for (bool deleted = false; !deleted;) {
        if (poll(waits, ARRAY_LEN(waits), -1) < 0 && errno != EINTR)
            return fail_errno(err, "cannot wait for the log");
        if (waits[1].revents)
            break;
        if (!logreader_refresh(reader, &deleted, err) || !print_lines(reader, err))
            return false;
    }
    return true;
}

static bool has_json(struct arena *arena, const char *folder)
{
    for (enum log_source source = 0; source < LOG_SOURCES; source++) {
        struct logfile_name file = logfile_name((struct log_id){source, LOG_JSON}, 0);
        if (access(arena_printf(arena, "%s/%s", folder, file.text), F_OK) == 0)
            return true;
    }
    return false;
}

static int run(struct args *args, struct err *err)
{
    struct log_query query;
    if (!read_query(args, &query, err))
        return EXIT_USAGE;
    const char *name, *folder;
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &name, err) ||
        !logreader_find(&args->arena, name, &folder, err))
        return EXIT_FAILURE;
    if (query.format == LOG_JSON && !has_json(&args->arena, folder)) {
        report("'%s' has no JSON records yet; they are written after "
               "'ultari settings set %s --key ocsf_json_enabled --value true'",
               name, name);
        if (!query.follow)
            return EXIT_FAILURE;
    }
    struct logreader reader;
    bool ok = logreader_open(&reader, folder, &query, err) && print_lines(&reader, err) &&
              (!query.follow || follow(&reader, err));
    logreader_close(&reader);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct flag flags[] = {
    {.name = "lines", .letter = 'n', .value = "COUNT", .help = "Show the last COUNT lines (200)"},
    {.name = "tail",
     .letter = 'f',
     .help = "Go on printing new lines, until the sandbox is deleted"},
    {.name = "since", .value = "AGE", .help = "Only lines newer than this: 30s, 5m, 2h, 7d"},
    {.name = "source",
     .value = "SOURCE",
     .choices = LOG_SOURCE_CHOICES,
     .repeats = true,
     .help = "Only lines from the gateway, or the sandbox (all)"},
    {.name = "level",
     .value = "LEVEL",
     .choices = LOG_LEVEL_CHOICES,
     .help = "Only lines of at least info, warn (which denials are) or error"},
    {.name = "output",
     .letter = 'o',
     .value = "FORMAT",
     .choices = "text|json",
     .help = "Print text, or the OCSF records kept under ocsf_json_enabled"},
    {0},
};

const struct command command_logs = {
    .name = "logs",
    .alias = "lg",
    .summary = "Show what a sandbox was allowed and denied",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = flags,
    .example = "logs demo --since 5m --level warn",
    .run = run,
};
