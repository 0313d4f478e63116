#include "cli/listing.h"

#include "cli/output.h"

static bool fetch_page(struct api *api, const char *path, const char *size, const char *token,
                       struct err *err)
{
    const char *paging = api_path(api, "page_size=%s&page_token=%s", size, token);
    return api_call(api, "GET", arena_printf(api->arena, "%s&%s", path, paging), API_NO_BODY, err);
}

bool listing_fetch_all(struct api *api, const char *path, const char *member, struct err *err)
{
    struct json whole = json_object(api->arena), all = json_add_array(whole, member);
    const char *token = "";
    do {
        if (!fetch_page(api, path, "1000", token, err))
            return false;
        yyjson_arr_iter page = yyjson_arr_iter_with(yyjson_obj_get(api->reply, member));
        for (yyjson_val *each; (each = yyjson_arr_iter_next(&page));)
            json_add_copy(all, NULL, each);
        token = json_get_text(api->reply, "next_page_token");
    } while (*token);
    json_add_text(whole, "next_page_token", "");
    api->reply = json_freeze(whole);
    return true;
}

bool listing_fetch(struct api *api, const struct args *args, const char *path, const char *member,
                   struct err *err)
{
    const char *size = args_value(args, "page-size"), *token = args_value(args, "page-token");
    return size || token ? fetch_page(api, path, size, token, err)
                         : listing_fetch_all(api, path, member, err);
}

void listing_note_more(yyjson_val *reply)
{
    const char *token = json_get_text(reply, "next_page_token");
    if (*token)
        output_line(stderr, "There are more: --page-token %s", token);
}

const char *listing_join(struct arena *arena, yyjson_val *texts)
{
    AUTO_BUF struct buf text = {0};
    size_t i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(texts, i, count, key, value)
        buf_printf(&text, "%s%s=%s", i ? "," : "", json_str(key).ptr, json_str(value).ptr);
    yyjson_arr_foreach(texts, i, count, value)
        buf_printf(&text, "%s%s", i ? "," : "", json_str(value).ptr);
    return arena_cstr(arena, buf_str(&text));
}

const char *listing_time(struct arena *arena, yyjson_val *object, const char *member)
{
    struct str time = str_from(json_get_text(object, member));
    return time.len ? arena_printf(arena, "%.*s %.*s", STR_ARG(str_head(time, 10)),
                                   STR_ARG(str_head(str_skip(time, 11), 8)))
                    : "-";
}

bool listing_is_past_run(yyjson_val *sandbox)
{
    return yyjson_is_true(yyjson_obj_get(sandbox, "transient")) &&
           str_choice("Stopped|Completed|Error", json_str(yyjson_obj_get(sandbox, "phase"))) >= 0;
}

void listing_field(const char *title, const char *text)
{
    if (*text)
        output_line(stdout, "%s: %s", title, text);
}
