/* profile list, describe and export. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/provider/profile_fetch.h"

#include <unistd.h>

static const char *origin_of(yyjson_val *profile)
{
    const char *scope = json_get_text(profile, "scope");
    return *scope ? scope : "built-in";
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", profile_path(&api, NULL, args_has(args, "global")), API_NO_BODY,
                  err))
        return EXIT_FAILURE;
    yyjson_val *profiles = yyjson_obj_get(api.reply, "profiles"), *profile;
    if (output_structured(args, profiles))
        return EXIT_SUCCESS;
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "ID", "CATEGORY", "SOURCE", "NAME");
    size_t i, count;
    yyjson_arr_foreach(profiles, i, count, profile)
        TABLE_ROW(&table, json_get_text(profile, "id"), json_get_text(profile, "category"),
                  origin_of(profile), json_get_text(profile, "display_name"));
    table_print(&table);
    return EXIT_SUCCESS;
}

static void print_credential(struct arena *arena, const struct profile_credential *c)
{
    const char *strategy = profile_strategy_name(c->refresh.strategy);
    output_line(stdout, "    %s: %s%s%s%s", c->name.ptr, texts_join(arena, c->env_vars, ", "),
                c->required ? " (required)" : "", *strategy ? ", refreshed by " : "", strategy);
}

static void print_matcher(const char *verdict, const struct policy_matcher *m)
{
    output_line(stdout, "      %s %.*s %.*s", verdict, STR_ARG(m->method), STR_ARG(m->path.text));
}

static void print_endpoint(const struct profile *profile, const struct policy_endpoint *e,
                           yyjson_val *printed)
{
    AUTO_BUF struct buf line = {0};
    buf_add(&line, e->host.text);
    FOR_EACH(port, e->ports)
        buf_printf(&line, "%c%u", port == e->ports.items ? ':' : ',', *port);
    buf_printf(&line, "%.*s %s %s", STR_ARG(e->path.text), policy_protocol_name(e->protocol),
               json_get_text(printed, "access"));
    line.len = str_trim(buf_str(&line)).len;
    const char *lead = ", gets ";
    FOR_EACH(credential, profile->credentials) {
        if (profile_binds(credential, e)) {
            buf_printf(&line, "%s%s", lead, credential->name.ptr);
            lead = ", ";
        }
    }
    output_line(stdout, "    %s", buf_cstr(&line));
    FOR_EACH(rule, e->rules)
        print_matcher("allow", &rule->allow);
    FOR_EACH(matcher, e->deny_rules)
        print_matcher("deny ", matcher);
}

static void print_heading(const char *name, size_t count)
{
    output_line(stdout, "  %s:%s", name, count ? "" : " none");
}

static void print_profile(struct arena *arena, const struct profile *profile, yyjson_val *printed)
{
    output_line(stdout, "%s (%s)", profile->display_name.ptr, profile->id.ptr);
    if (profile->description.len)
        output_block(profile->description, 2);
    output_line(stdout, "  Category: %s", json_get_text(printed, "category"));
    output_line(stdout, "  Source: %s", origin_of(printed));
    if (profile->base_url.at.line)
        output_line(stdout, "  Base URL: %s (change it with --config base_url=URL)",
                    profile->base_url.url.ptr);
    print_heading("Credentials", profile->credentials.count);
    FOR_EACH(credential, profile->credentials)
        print_credential(arena, credential);
    print_heading("Endpoints", profile->endpoints.count);
    for (size_t i = 0; i < profile->endpoints.count; i++)
        print_endpoint(profile, &profile->endpoints.items[i],
                       yyjson_arr_get(yyjson_obj_get(printed, "endpoints"), i));
    print_heading("Binaries", profile->binaries.count);
    FOR_EACH(binary, profile->binaries)
        output_line(stdout, "    %s", binary->path.text.ptr);
    FOR_EACH(pair, profile->env)
        output_line(stdout, "  Sets %s=%s", pair->key.ptr, pair->value.ptr);
    FOR_EACH(file, profile->files)
        output_line(stdout, "  File: %s", file->path.ptr);
    profile_print_capabilities(arena, profile);
}

static int describe(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    struct profile profile;
    if (!profile_fetch_unresolved(&api, args->operands[0], args_has(args, "global"), &profile, err))
        return EXIT_FAILURE;
    yyjson_val *printed = yyjson_obj_get(api.reply, "profile");
    if (!output_structured(args, printed))
        print_profile(&args->arena, &profile, printed);
    return EXIT_SUCCESS;
}

/* Exactly as it is, unless a terminal would obey what is in it. */
static bool print_source(const struct profile *profile, struct err *err)
{
    if (!profile->script.len)
        return fail(err, "the profile '%s' is not written in Lua; use -o yaml", profile->id.ptr);
    if (isatty(STDOUT_FILENO))
        output_block(profile->script, 0);
    else
        (void)fwrite(profile->script.ptr, 1, profile->script.len, stdout);
    return true;
}

static int export(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    struct profile profile;
    if (!profile_fetch_unresolved(&api, args->operands[0], args_has(args, "global"), &profile, err))
        return EXIT_FAILURE;
    const char *format = args_has(args, "output") ? args_value(args, "output") : "yaml";
    if (strcmp(format, "lua") == 0)
        return print_source(&profile, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (profile.functions)
        report("warning: %s cannot hold this profile's Lua functions; use -o lua to keep them",
               format);
    (strcmp(format, "json") == 0 ? output_json : output_yaml)(yyjson_obj_get(api.reply, "profile"));
    return EXIT_SUCCESS;
}

static const struct flag list_flags[] = {
    {.name = "type", .value = "TYPE", .choices = "provider"},
    PROFILE_GLOBAL_FLAG,
    OUTPUT_FLAG,
    {0},
};

const struct command command_profile_list = {
    .name = "list",
    .summary = "List the built-in and imported profiles",
    .flags = list_flags,
    .example = "profile list",
    .run = list,
};

const struct command command_provider_list_profiles = {
    .name = "list-profiles",
    .flags = list_flags,
    .example = "provider list-profiles",
    .run = list,
};

const struct command command_profile_describe = {
    .name = "describe",
    .summary = "Show what a profile allows, and where its keys go",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .flags = (const struct flag[]){PROFILE_GLOBAL_FLAG, OUTPUT_FLAG, {0}},
    .example = "profile describe github",
    .run = describe,
};

const struct command command_profile_export = {
    .name = "export",
    .summary = "Print a profile as a file to edit or import",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "output",
             .letter = 'o',
             .value = "FORMAT",
             .choices = "yaml|json|lua",
             .help = "Print yaml (the default), json, or the Lua source"},
            PROFILE_GLOBAL_FLAG,
            {0},
        },
    .example = "profile export github -o lua",
    .run = export,
};
