#include "cli/launch_providers.h"

#include "cli/choose.h"
#include "cli/output.h"
#include "cli/profile_fetch.h"
#include "cli/provider_source.h"

#include <unistd.h>

static bool may_create(struct args *args, const char *name, struct err *err)
{
    bool decided = args_has(args, "auto-providers") || args_has(args, "no-auto-providers");
    if (!decided && isatty(STDIN_FILENO) && isatty(STDERR_FILENO))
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

static bool ensure(struct api *api, struct args *args, const char *name, struct err *err)
{
    struct err absence, ignored;
    if (api_call(api, "GET", api_path(api, "/v1/providers/%s", name), API_NO_BODY, &absence))
        return true;
    if (api->status != 404 ||
        !api_call(api, "GET", profile_path(api, name, false), API_NO_BODY, &ignored))
        return fail(err, "%s", absence.text);
    /* The caller's stays empty after a failure that was made good. */
    struct err why;
    return may_create(args, name, err) && (create(name, &why) || fail(err, "%s", why.text));
}

bool launch_add_providers(struct api *api, struct args *args, struct json request, struct err *err)
{
    const char *const *names = args_values(args, "provider");
    for (const char *const *name = names; *name; name++)
        if (!ensure(api, args, *name, err))
            return false;
    json_add_texts(request, "providers", names);
    return true;
}
