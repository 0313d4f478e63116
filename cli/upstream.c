#include "cli/upstream.h"

#include "cli/launch/settings.h"
#include "gateway/client.h"

bool upstream_settings(void *unused, struct arena *arena, struct settings *out, struct err *err)
{
    (void)unused;
    static struct arena kept;
    static struct settings settings;
    static bool known;
    if (!known) {
        AUTO_API struct api api = {.arena = arena};
        if (!api_call(&api, "GET", "/v1/upstream", API_NO_BODY, err))
            return false;
        settings = launch_read_settings(&kept, api.reply);
        known = true;
    }
    *out = settings;
    return true;
}
