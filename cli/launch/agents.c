#include "cli/launch/agents.h"

#include "cli/choose.h"
#include "cli/listing.h"
#include "cli/provider/profile_fetch.h"

#include <unistd.h>

static const struct agent {
    const char *command;
    const char *with_key, *with_login; /* profiles */
} agents[] = {
    {"claude", "claude-code", "claude-code-login"},
    {"codex", "codex", "codex-login"},
    {"copilot", "copilot", "copilot-login"},
    {"gemini", "gemini", "gemini-login"},
};

struct offer {
    const char *provider;
    const char *reason; /* to follow its name */
    bool exists;
};

static const struct agent *find_agent(const char *command)
{
    const char *slash = command ? strrchr(command, '/') : NULL;
    for (size_t i = 0; command && i < ARRAY_LEN(agents); i++)
        if (strcmp(agents[i].command, slash ? slash + 1 : command) == 0)
            return &agents[i];
    return NULL;
}

/* Only a search of the host's own PATH can be foreseen. */
static bool is_missing(struct args *args)
{
    const char *command = args->tail[0], *search_path = getenv("PATH");
    if (!search_path || strchr(command, '/') || args_has(args, "from"))
        return false;
    for (const char *const *variable = args_values(args, "env"); *variable; variable++)
        if (str_starts(str_from(*variable), STR("PATH=")))
            return false;
    for (struct str rest = str_from(search_path), folder; str_next(&rest, ':', &folder);) {
        const char *path = arena_printf(&args->arena, "%.*s/%s", STR_ARG(folder), command);
        if (access(path + !folder.len, X_OK) == 0)
            return false;
    }
    return true;
}

static const char *note_of(const struct project *project, const struct agent *agent)
{
    return arena_printf(project->arena, "provider-%s", agent->command);
}

/* The name of the first provider that has this value, or NULL. */
static const char *find_provider(yyjson_val *providers, const char *member, const char *value)
{
    size_t i, count;
    yyjson_val *provider;
    yyjson_arr_foreach(providers, i, count, provider)
        if (strcmp(json_get_text(provider, member), value) == 0)
            return json_get_text(provider, "name");
    return NULL;
}

static const char *variable_with_key(const struct profile *profile)
{
    FOR_EACH(credential, profile->credentials)
        FOR_EACH(variable, credential->env_vars)
            if (str_trim(str_from(getenv(variable->ptr))).len)
                return variable->ptr;
    return NULL;
}

static bool choose_offer(struct api *api, const struct agent *agent, yyjson_val *providers,
                         struct offer *out, struct err *err)
{
    const char *stored = find_provider(providers, "type", agent->with_key);
    if (stored) {
        *out = (struct offer){stored, "your stored key", true};
        return true;
    }
    struct profile profile;
    if (!profile_fetch_unresolved(api, agent->with_key, false, &profile, err))
        return false;
    const char *variable = variable_with_key(&profile);
    const char *login = find_provider(providers, "type", agent->with_login);
    *out = variable ? (struct offer){agent->with_key,
                                     arena_printf(api->arena, "the key in $%s", variable), false}
                    : (struct offer){login ? login : agent->with_login,
                                     "you sign in, and the sandbox holds the token", login != NULL};
    return true;
}

static bool is_accepted(struct args *args, const struct agent *agent, const struct offer *offer)
{
    if (args_has(args, "auto-providers"))
        return true;
    if (choose_can_ask())
        return choose_ask(arena_printf(&args->arena, "ultari: give %s the provider %s (%s)?",
                                       agent->command, offer->provider, offer->reason),
                          true);
    report("%s has no provider; add --provider %s%s (%s)", agent->command, offer->provider,
           offer->exists ? "" : " --auto-providers", offer->reason);
    return false;
}

bool agents_offer(struct api *api, struct args *args, const struct project *project,
                  const char **provider, struct err *err)
{
    const struct agent *agent = find_agent(args->tail[0]);
    *provider = NULL;
    if (!agent || !args_either(args, "auto-providers", "no-auto-providers", true))
        return true;
    if (!listing_fetch_all(api, "/v1/providers?", "providers", err))
        return false;
    yyjson_val *providers = yyjson_obj_get(api->reply, "providers");
    *provider = find_provider(providers, "name", project_note(project, note_of(project, agent)));
    if (*provider || is_missing(args))
        return true;
    struct offer offer;
    if (!choose_offer(api, agent, providers, &offer, err))
        return false;
    if (!is_accepted(args, agent, &offer))
        return true;
    *provider = offer.provider;
    return project_set_note(project, note_of(project, agent), offer.provider, err);
}

bool agents_forget(const struct project *project, struct err *err)
{
    for (size_t i = 0; i < ARRAY_LEN(agents); i++)
        if (!project_set_note(project, note_of(project, &agents[i]), NULL, err))
            return false;
    return true;
}
