#include "cli/launch/providers.h"

#include "cli/choose.h"
#include "cli/launch/agents.h"
#include "cli/launch/launch.h"
#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "cli/provider/source.h"

static bool may_create(struct args *args, const char *name, struct err *err)
{
    bool decided = args_has(args, "auto-providers") || args_has(args, "no-auto-providers");
    if (!decided && choose_can_ask())
        return choose_confirm(
            args, arena_printf(&args->arena, "create provider '%s' from your own keys", name), err);
    return args_either(args, "auto-providers", "no-auto-providers", false) ||
           fail(err,
                "there is no provider '%s'; add --auto-providers, or run 'ultari provider create "
                "--name %s --type %s --from-existing'",
                name, name, name);
}

/* In an arena of its own: the supervisor is forked from this process. */
static bool create(const char *name, struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    AUTO_API struct api api = {.arena = &arena};
    struct json body = json_object(&arena);
    json_add_text(body, "name", name);
    json_add_text(body, "type", name);
    if (!source_existing(&api, name, false, json_object(&arena), body, err))
        return false;
    if (api_call(&api, "POST", "/v1/providers", body, err)) {
        output_line(stderr, "✓ Created provider %s", name);
        return true;
    }
    /* Another command may have been quicker. */
    struct err ignored;
    return api_call(&api, "GET", api_path(&api, "/v1/providers/%s", name), API_NO_BODY, &ignored);
}

static bool ensure(struct api *api, struct args *args, const char *name, bool agreed,
                   struct err *err)
{
    struct err absence, ignored;
    if (api_call(api, "GET", api_path(api, "/v1/providers/%s", name), API_NO_BODY, &absence))
        return true;
    if (api->status != 404 ||
        !api_call(api, "GET", profile_path(api, name, false), API_NO_BODY, &ignored))
        return fail(err, "%s", absence.text);
    /* The caller's stays empty after a failure that was made good. */
    struct err why;
    return (agreed || may_create(args, name, err)) &&
           (create(name, &why) || fail(err, "%s", why.text));
}

bool launch_add_providers(struct launch *launch, struct args *args, struct err *err)
{
    const char *const *names = args_values(args, "provider");
    const char *offered[2] = {0};
    if (!*names && launch->spec.transient && launch->project &&
        !agents_offer(&launch->api, args, launch->project, &offered[0], err))
        return false;
    names = offered[0] ? offered : names;
    for (const char *const *name = names; *name; name++)
        if (!ensure(&launch->api, args, *name, offered[0], err))
            return false;
    json_add_texts(launch->request, "providers", names);
    launch->has_providers = *names;
    return true;
}
