/* `preset list` and `preset show`. */
#include "cli/commands.h"
#include "cli/launch/grant_presets.h"
#include "cli/launch/policy.h"
#include "cli/output.h"
#include "policy/tier.h"

static void describe_tier(const struct tier *tier, struct json out)
{
    json_add_str(out, "name", tier->name);
    json_add_str(out, "description", tier->description);
    struct json presets = json_add_array(out, "presets"), missing = json_add_array(out, "missing");
    FOR_EACH(member, tier->presets)
        json_add_str(str_choice(PRESET_NAMES, member->name) < 0 ? missing : presets, NULL,
                     member->name);
}

static const char *joined(struct arena *arena, yyjson_val *list)
{
    AUTO_BUF struct buf text = {0};
    yyjson_arr_iter items = yyjson_arr_iter_with(list);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        buf_printf(&text, "%s%s", text.len ? ", " : "", json_str(item).ptr);
    return text.len ? arena_cstr(arena, buf_str(&text)) : "-";
}

static void print_list(struct arena *arena, yyjson_val *all)
{
    struct table presets = {.arena = arena}, tiers = {.arena = arena};
    TABLE_ROW(&presets, "PRESET", "DESCRIPTION");
    yyjson_arr_iter items = yyjson_arr_iter_with(yyjson_obj_get(all, "presets"));
    for (yyjson_val *p; (p = yyjson_arr_iter_next(&items));)
        TABLE_ROW(&presets, json_get_text(p, "name"), json_get_text(p, "description"));
    TABLE_ROW(&tiers, "TIER", "PRESETS", "MISSING");
    items = yyjson_arr_iter_with(yyjson_obj_get(all, "tiers"));
    for (yyjson_val *t; (t = yyjson_arr_iter_next(&items));)
        TABLE_ROW(&tiers, json_get_text(t, "name"), joined(arena, yyjson_obj_get(t, "presets")),
                  joined(arena, yyjson_obj_get(t, "missing")));
    table_print(&presets);
    puts("");
    table_print(&tiers);
}

static int list(struct args *args, struct err *err)
{
    struct tiers tiers;
    if (!tiers_load(&args->arena, args_value(args, "tiers"), &tiers, err))
        return EXIT_FAILURE;
    struct json all = json_object(&args->arena), presets = json_add_array(all, "presets");
    for (struct str rest = STR(PRESET_NAMES), name; str_next(&rest, '|', &name);) {
        struct preset preset;
        if (!preset_load(&args->arena, arena_cstr(&args->arena, name), &preset, err))
            return EXIT_FAILURE;
        struct json item = json_add_object(presets, NULL);
        json_add_str(item, "name", name);
        json_add_str(item, "description", preset.about.description);
    }
    struct json described = json_add_array(all, "tiers");
    FOR_EACH(tier, tiers.tiers)
        describe_tier(tier, json_add_object(described, NULL));
    if (!output_structured(args, json_freeze(all)))
        print_list(&args->arena, json_freeze(all));
    return EXIT_SUCCESS;
}

static int show(struct args *args, struct err *err)
{
    AUTO_POLICY const struct policy *base = policy_default(), *checked = NULL;
    struct policy_edit edit = policy_edit_begin(&args->arena, base);
    const struct mirrors mirrors = mirrors_from_here(&edit, NULL);
    struct preset preset;
    bool loaded = preset_open(&mirrors, args_operand(args, 0), &preset, err) &&
                  policy_edit_add_preset(&edit, &preset, err) &&
                  policy_edit_finish(&edit, &checked, err);
    report_notes(&edit);
    if (!loaded)
        return EXIT_FAILURE;
    struct json json = json_object(&args->arena);
    preset_json(&preset, json);
    if (!output_structured(args, json_freeze(json)))
        output_yaml(json_freeze(json));
    return EXIT_SUCCESS;
}

static const struct command preset_list = {
    .name = "list",
    .summary = "List the built-in presets, and the tiers",
    .offline = true,
    .flags = (const struct flag[]){TIERS_FLAG, OUTPUT_FLAG, {0}},
    .example = "preset list",
    .run = list,
};

static const struct command preset_show = {
    .name = "show",
    .summary = "Print a preset's rules, with the mirrors that your clients use",
    .operands = "NAME|FILE",
    .min_operands = 1,
    .max_operands = 1,
    .offline = true,
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "preset show pypi",
    .run = show,
};

const struct command command_preset = {
    .name = "preset",
    .summary = "See the ready-made sets of network rules",
    .example = "preset list",
    SUBCOMMANDS(&preset_list, &preset_show),
};
