#include "cli/commands.h"

#include "cli/launch/settings.h"
#include "cli/output.h"
#include "drivers/driver.h"

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    struct settings settings;
    if (!launch_fetch_settings(&api, &settings, err))
        return EXIT_FAILURE;
    struct json reply = json_object(&args->arena), rows = json_add_array(reply, "drivers");
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "NAME", "DEFAULT", "AVAILABLE", "REASON");
    for (const struct driver *const *driver = drivers; *driver; driver++) {
        const char *name = (*driver)->name;
        struct err why;
        bool available = (*driver)->probe(&settings, &why);
        bool is_default = strcmp(name, settings_text(&settings, SETTING_DEFAULT_DRIVER)) == 0;
        struct json row = json_add_object(rows, NULL);
        json_add_text(row, "name", name);
        json_add_bool(row, "default", is_default);
        json_add_bool(row, "available", available);
        json_add_text(row, "reason", available ? NULL : why.text);
        TABLE_ROW(&table, name, is_default ? "yes" : "no", available ? "yes" : "no",
                  available ? "-" : arena_cstr(&args->arena, str_from(why.text)));
    }
    if (!output_structured(args, json_freeze(reply)))
        table_print(&table);
    return EXIT_SUCCESS;
}

const struct command command_driver_list = {
    .name = "list",
    .summary = "Show which drivers work here, and what the others need",
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "driver list",
    .run = list,
};
