/* `ultari home`: the private homes that last from one run in a project to the next. */
#include "cli/commands.h"

#include "base/listing.h"
#include "cli/choose.h"
#include "cli/launch/agents.h"
#include "cli/launch/project.h"
#include "cli/output.h"

#include <unistd.h>

struct homes {
    struct project *items;
    size_t count;
};

static const char *home_of(const struct project *project)
{
    return arena_printf(project->arena, "%s/" PROJECT_HOME, project->store);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct project *)a)->path, ((const struct project *)b)->path);
}

static bool find_all(struct arena *arena, struct homes *out, struct err *err)
{
    const char *stores;
    if (!project_stores(arena, &stores, err))
        return false;
    for (const char *const *name = folder_names(arena, stores); *name; name++) {
        struct project project = {arena, .store = arena_printf(arena, "%s/%s", stores, *name)};
        project.path = project_note(&project, PROJECT_PATH_NOTE);
        if (access(home_of(&project), F_OK) == 0)
            *ARENA_PUSH(arena, out->items, out->count) = project;
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_paths);
    return true;
}

static bool find_one(struct args *args, struct homes *out, struct err *err)
{
    struct project *project = ARENA_PUSH(&args->arena, out->items, out->count);
    return project_find(&args->arena, args_operand(args, 0), project, err) &&
           (access(home_of(project), F_OK) == 0 ||
            fail(err, "no home is kept for %s; 'ultari home list' shows those that are",
                 project->path));
}

static int list(struct args *args, struct err *err)
{
    struct homes homes = {0};
    if (!find_all(&args->arena, &homes, err))
        return EXIT_FAILURE;
    struct json all = json_add_array(json_object(&args->arena), "homes");
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "PROJECT", "HOME");
    for (const struct project *each = homes.items; each < homes.items + homes.count; each++) {
        struct json item = json_add_object(all, NULL);
        json_add_text(item, "project", each->path);
        json_add_text(item, "home", home_of(each));
        TABLE_ROW(&table, each->path, home_of(each));
    }
    if (!output_structured(args, json_freeze(all)))
        table_print(&table);
    return EXIT_SUCCESS;
}

static int path(struct args *args, struct err *err)
{
    struct homes homes = {0};
    if (!find_one(args, &homes, err))
        return EXIT_FAILURE;
    output_line(stdout, "%s", home_of(homes.items));
    return EXIT_SUCCESS;
}

static int clear(struct args *args, struct err *err)
{
    struct homes homes = {0};
    bool all = args_has(args, "all");
    if (all && args->operand_count) {
        err_set(err, "--all cannot go with a folder; keep one");
        return EXIT_USAGE;
    }
    if (!(all ? find_all(&args->arena, &homes, err) : find_one(args, &homes, err)) ||
        !choose_confirm(args,
                        arena_printf(&args->arena, "delete the logins, caches and files of %s",
                                     all ? "every project's home" : homes.items->path),
                        err))
        return EXIT_FAILURE;
    int code = EXIT_SUCCESS;
    for (const struct project *each = homes.items; each < homes.items + homes.count; each++) {
        struct err why;
        if (project_clear_home(each, &why) && agents_forget(each, &why)) {
            output_line(stdout, "✓ Cleared the home of %s", each->path);
            continue;
        }
        report("%s", why.text);
        code = EXIT_FAILURE;
    }
    return code;
}

static const struct command home_list = {
    .name = "list",
    .summary = "Show the projects that have a private home",
    .offline = true,
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "home list",
    .run = list,
};

static const struct command home_path = {
    .name = "path",
    .summary = "Print where a project's private home is kept",
    .operands = "[DIR]",
    .max_operands = 1,
    .offline = true,
    .example = "home path",
    .run = path,
};

static const struct command home_clear = {
    .name = "clear",
    .summary = "Delete a project's private home, and forget its agents' providers",
    .operands = "[DIR]",
    .max_operands = 1,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "all", .help = "Those of every project"},
            {.name = "yes", .help = "Do not ask"},
            {0},
        },
    .example = "home clear --yes",
    .run = clear,
};

const struct command command_home = {
    .name = "home",
    .summary = "Work with the private homes that runs keep for each project",
    .example = "home list",
    SUBCOMMANDS(&home_list, &home_path, &home_clear),
};
