#include "gateway/sandboxes_spec.h"

#include "base/settings.h"

enum { MOST_CPU_MILLIS = 10000000 };

bool sandbox_check_variable(const char *variable, struct err *err)
{
    struct str name, value;
    /* Not quoted: what was typed may be a bare secret. */
    if (!str_cut(str_from(variable), '=', &name, &value) || !name.len ||
        ascii_is_digit(name.ptr[0]) || !str_consists_of(name, "_"))
        return fail(err, "takes NAME=VALUE, with letters, digits and '_' in the name");
    if (str_starts(name, STR("OPENSHELL_")))
        return fail(err, "%.*s: names that start with OPENSHELL_ are reserved", STR_ARG(name));
    return true;
}

static const char *read_path(struct fields *fields, const char *name)
{
    const char *path = fields_text(fields, name);
    if (path && path[0] != '/')
        fields_reject(fields, name, "must be an absolute path");
    return path;
}

static bool is_home_file(struct str file)
{
    struct str path, content;
    return str_cut(file, '=', &path, &content) && path.len && path.ptr[0] != '/' &&
           str_consists_of(path, "./-_") && !str_contains(path, STR(".."));
}

struct sandbox_spec sandbox_spec_read(struct fields *fields)
{
    struct sandbox_spec spec = {
        .driver = fields_text(fields, "driver"),
        .image = fields_text(fields, "image"),
        .image_id = fields_text(fields, "image_id"),
        .command = fields_texts(fields, "command"),
        .env = fields_texts(fields, "env"),
        .workdir = read_path(fields, "workdir"),
        .policy_file = read_path(fields, "policy_file"),
        .preset_files = fields_texts(fields, "preset_files"),
        .home_files = fields_texts(fields, "home_files"),
        .host_env = fields_texts(fields, "host_env"),
        .toolchains = fields_switch(fields, "toolchains"),
        .restart_policy = fields_choice(fields, "restart_policy", RESTART_POLICIES),
        .cpu_millis = fields_number(fields, "cpu_millis", 0, MOST_CPU_MILLIS),
        .memory_bytes = fields_number(fields, "memory_bytes", 0, INT64_MAX),
        .tty = fields_switch(fields, "tty"),
        .no_keep = fields_switch(fields, "no_keep"),
        .transient = fields_switch(fields, "transient"),
        .reviewed = fields_switch(fields, "reviewed"),
    };
    if (spec.driver && str_choice(DRIVER_NAMES, str_from(spec.driver)) < 0)
        fields_reject(fields, "driver", "must be one of " DRIVER_NAMES);
    struct err why;
    for (const char *const *variable = spec.env; *variable; variable++)
        if (!sandbox_check_variable(*variable, &why))
            fields_reject(fields, "env", "%s", why.text);
    for (const char *const *file = spec.preset_files; *file; file++)
        if (**file != '/')
            fields_reject(fields, "preset_files", "must be absolute paths");
    for (const char *const *file = spec.home_files; *file; file++)
        if (!is_home_file(str_from(*file)))
            fields_reject(fields, "home_files", "must be PATH=CONTENT, with a path from the home");
    return spec;
}

void sandbox_spec_write(const struct sandbox_spec *spec, struct json object)
{
    static const char *const none[] = {NULL};
    struct str policies = STR(RESTART_POLICIES), restart_policy = {0};
    for (unsigned i = 0; i <= spec->restart_policy; i++)
        str_next(&policies, '|', &restart_policy);

    json_add_text(object, "driver", spec->driver);
    json_add_text(object, "image", spec->image);
    json_add_text(object, "image_id", spec->image_id);
    json_add_texts(object, "command", spec->command ? spec->command : none);
    json_add_texts(object, "env", spec->env ? spec->env : none);
    json_add_text(object, "workdir", spec->workdir);
    json_add_text(object, "policy_file", spec->policy_file);
    json_add_texts(object, "preset_files", spec->preset_files ? spec->preset_files : none);
    json_add_texts(object, "home_files", spec->home_files ? spec->home_files : none);
    json_add_texts(object, "host_env", spec->host_env ? spec->host_env : none);
    json_add_bool(object, "toolchains", spec->toolchains);
    json_add_str(object, "restart_policy", restart_policy);
    json_add_int(object, "cpu_millis", (int64_t)spec->cpu_millis);
    json_add_int(object, "memory_bytes", (int64_t)spec->memory_bytes);
    json_add_bool(object, "tty", spec->tty);
    json_add_bool(object, "no_keep", spec->no_keep);
    json_add_bool(object, "transient", spec->transient);
    json_add_bool(object, "reviewed", spec->reviewed);
}
