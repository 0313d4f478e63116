#include "proxy/scripts.h"

static void start_queued(struct proxy *proxy);

static void describe_failure(const struct proxy_script *script, const char *error, struct err *out)
{
    struct str rest = str_skip(str_from(error), strlen(script->call.file) + 1);
    uint64_t line;
    if (str_to_u64(str_head(rest, str_find(rest, ':')), SCRIPT_SOURCE_MAX, &line))
        err_set(out, "an error at line %ju", (uintmax_t)line);
    else
        err_set(out, "it raised an error, or ran out of time or memory");
}

static void leave_place(struct proxy_script *script)
{
    script->run = NULL;
    script->proxy->scripts_running--;
    start_queued(script->proxy);
}

static void run_ended(void *owner, const struct script_result *result, const char *error)
{
    struct proxy_script *script = owner;
    leave_place(script);
    if (result) {
        script->ended(script, yyjson_arr_get_first(result->values), NULL);
        return;
    }
    struct err why;
    describe_failure(script, error, &why);
    script->ended(script, NULL, why.text);
}

static void start_queued(struct proxy *proxy)
{
    while (proxy->scripts_queued.count && proxy->scripts_running < PROXY_SCRIPTS_MAX) {
        struct proxy_script *script =
            LIST_ITEM(proxy->scripts_queued.first, struct proxy_script, link);
        list_remove(&proxy->scripts_queued, &script->link);
        proxy->scripts_running++;
        script->run =
            script_start(proxy->loop, proxy->script_host, &script->call, run_ended, script);
    }
}

void proxy_script_start(struct proxy *proxy, struct proxy_script *script)
{
    script->proxy = proxy;
    list_append(&proxy->scripts_queued, &script->link);
    start_queued(proxy);
}

void proxy_script_cancel(struct proxy_script *script)
{
    if (!script->proxy)
        return;
    list_remove(&script->proxy->scripts_queued, &script->link);
    if (!script->run)
        return;
    script_cancel(script->run);
    leave_place(script);
}

void proxy_script_add_fields(struct arena *arena, const struct http_fields *fields,
                             struct json headers)
{
    AUTO_BUF struct buf joined = {.secret = true};
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (http_find(fields, field->name) != field)
            continue;
        for (size_t k = i; k < fields->count; k++)
            if (str_eq_nocase(fields->items[k].name, field->name)) {
                buf_add(&joined, k > i ? STR(", ") : STR(""));
                buf_add(&joined, fields->items[k].value);
            }
        script_add_bytes(headers, arena_lower(arena, field->name), buf_str(&joined));
        buf_clear(&joined);
    }
}

bool proxy_script_is_table(yyjson_val *value)
{
    return yyjson_is_obj(value) || (yyjson_is_arr(value) && !yyjson_arr_size(value));
}

/* These frame the message, or let the response be searched for keys. */
static bool is_reserved(struct str name)
{
    return http_list_has(STR("host,content-length,transfer-encoding,connection,keep-alive,te,"
                             "trailer,upgrade,expect,accept-encoding,range"),
                         name);
}

const char *proxy_script_set_fields(struct arena *arena, yyjson_val *headers,
                                    struct http_fields *fields)
{
    if (headers && !proxy_script_is_table(headers))
        return "'headers' is not a table of names and values";
    yyjson_val *key, *value;
    size_t index, count;
    yyjson_obj_foreach(headers, index, count, key, value) {
        struct str name = arena_str(arena, json_str(key));
        if (is_reserved(name))
            return "it sets a header that is the proxy's to set";
        http_remove(fields, name);
        if (!yyjson_is_false(value) &&
            (!yyjson_is_str(value) || !http_add(fields, name, arena_str(arena, json_str(value)))))
            return "a header is not a name with one line of text";
    }
    return NULL;
}
