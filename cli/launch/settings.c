#include "cli/launch/settings.h"

struct settings launch_read_settings(struct arena *arena, yyjson_val *values)
{
    struct settings settings = {0};
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        yyjson_val *value = yyjson_obj_get(values, setting_kinds[each].key);
        if (yyjson_is_str(value))
            settings.values[each] = arena_cstr(arena, json_str(value));
    }
    return settings;
}

bool launch_fetch_settings(struct api *api, struct settings *out, struct err *err)
{
    if (!api_call(api, "GET", "/v1/settings", API_NO_BODY, err))
        return false;
    *out = (struct settings){0};
    yyjson_val *all = yyjson_obj_get(api->reply, "settings");
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        yyjson_val *setting = yyjson_obj_get(all, setting_kinds[each].key);
        if (strcmp(json_get_text(setting, "scope"), "global") == 0)
            out->values[each] = json_get_text(setting, "value");
    }
    return true;
}
