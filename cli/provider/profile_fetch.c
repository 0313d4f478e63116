#include "cli/provider/profile_fetch.h"

#include "cli/output.h"
#include "providers/profile_resolve.h"

const char *profile_path(struct api *api, const char *id, bool global)
{
    const char *scope = global ? "true" : NULL;
    return id ? api_path(api, "/v1/profiles/%s?global=%s", id, scope)
              : api_path(api, "/v1/profiles?global=%s", scope);
}

static bool fetch(struct api *api, struct profile_evaluator *evaluator, const char *id, bool global,
                  struct profile *out, struct err *err)
{
    return profile_check_id(str_from(id), err) &&
           api_call(api, "GET", profile_path(api, id, global), API_NO_BODY, err) &&
           profile_read(api->arena, evaluator, json_get_text(api->reply, "file"),
                        json_str(yyjson_obj_get(api->reply, "text")), out, err);
}

bool profile_fetch_unresolved(struct api *api, const char *id, bool global, struct profile *out,
                              struct err *err)
{
    PROFILE_EVALUATOR(evaluator);
    return fetch(api, &evaluator, id, global, out, err);
}

/* Here rather than in the gateway, so that a script that fails holds up only this command. */
bool profile_fetch(struct api *api, const char *id, bool global, yyjson_val *config,
                   struct profile *out, struct err *err)
{
    PROFILE_EVALUATOR(evaluator);
    struct profile profile;
    return fetch(api, &evaluator, id, global, &profile, err) &&
           profile_resolve(api->arena, &evaluator, &profile, config, out, err);
}

void profile_print_capabilities(struct arena *arena, const struct profile *profile)
{
    const struct profile_capabilities *may = &profile->capabilities;
    if (!profile->functions)
        return;
    AUTO_BUF struct buf names = {0};
    for (enum profile_function each = 0; each < PROFILE_FUNCTION_COUNT; each++)
        if (profile_has(profile, each))
            buf_printf(&names, "%s%s", names.len ? ", " : "", profile_function_name(each));
    output_line(stdout, "  Lua functions: %s", buf_cstr(&names));
    FOR_EACH(name, may->env)
        output_line(stdout, "    may read the variable %s", name->ptr);
    FOR_EACH(path, may->files)
        output_line(stdout, "    may read the file %s", path->ptr);
    FOR_EACH(command, may->commands)
        output_line(stdout, "    may run: %s", texts_join(arena, *command, " "));
    FOR_EACH(host, may->hosts)
        output_line(stdout, "    may send its keys to %s",
                    str_eq(*host, STR(PROFILE_OWN_HOSTS)) ? "the endpoints that they are bound to"
                                                          : host->ptr);
    if (profile_has(profile, PROFILE_CONFIGURE))
        puts("    may change its endpoints, binaries and variables for each provider");
}
