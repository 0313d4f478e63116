#include "cli/provider/wait.h"

enum { USUAL_SECONDS = 30, LONGEST_SECONDS = 3600 };

bool provider_wait_seconds(const struct args *args, uint64_t *seconds, struct err *err)
{
    *seconds = USUAL_SECONDS;
    return args_number(args, "timeout", LONGEST_SECONDS, seconds, err) &&
           (*seconds || fail(err, "--timeout takes 1 to %d seconds", LONGEST_SECONDS));
}

int provider_wait(struct api *api, const struct args *args, const char *sandbox,
                  const char *provider, uint64_t seconds, struct err *err)
{
    const char *path = api_path(api, "/v1/sandboxes/%s/providers/%s?wait_seconds=%s", sandbox,
                                provider, arena_printf(api->arena, "%ju", (uintmax_t)seconds));
    api->timeout_ms = (int)seconds * 1000 + API_TIMEOUT_MS;
    if (!api_call(api, "GET", path, API_NO_BODY, err))
        return EXIT_FAILURE;
    const char *state = json_get_text(api->reply, "state");
    if (strcmp(state, "failed") == 0) {
        err_set(err, "the change is saved, but sandbox '%s' could not load it: %s", sandbox,
                json_get_text(api->reply, "error"));
        return EXIT_FAILURE;
    }
    if (strcmp(state, "pending") != 0 || !seconds)
        return EXIT_SUCCESS;
    report("the change is saved, but sandbox '%s' has not taken it yet; see 'ultari sandbox "
           "provider status %s %s'",
           sandbox, sandbox, provider);
    return args_has(args, "wait") ? EXIT_TIMED_OUT : EXIT_SUCCESS;
}
