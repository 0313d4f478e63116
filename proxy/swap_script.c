/* Has a profile's `sign` function, which runs in another process, complete a request's head. */
#include "proxy/swap_parts.h"

#include "plugins/script.h"

struct script_signer {
    struct swap *swap;
    struct script_call call;
    enum { SIGNER_NEW, SIGNER_QUEUED, SIGNER_RUNNING, SIGNER_DONE } state;
    struct list_link link;
    struct script_run *run;
    bool wants_body;
    const char *error;
};

static const struct keyring_key *find_signing_key(const struct swap *swap)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    FOR_EACH(key, keyring->keys)
        if (keyring->providers.items[key->provider].script.len && swap_is_bound(swap, key))
            return key;
    return NULL;
}

static struct json start_context(struct arena *arena, struct str text)
{
    struct json context = json_object(arena);
    yyjson_val *known, *name, *value;
    struct err ignored;
    size_t index, count;
    if (json_parse(arena, text, &known, &ignored))
        yyjson_obj_foreach(known, index, count, name, value)
            json_add_copy(context, yyjson_get_str(name), value);
    return context;
}

bool swap_script_begin(struct swap *swap)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    const struct keyring_key *first = find_signing_key(swap);
    if (!first)
        return true;
    const struct keyring_provider *provider = &keyring->providers.items[first->provider];
    struct arena *arena = &swap->arena;
    swap->script = ARENA_NEW(arena, struct script_signer);
    swap->script->swap = swap;
    swap->script->wants_body = swap->wants_body = provider->sign_body;
    swap->script->call = (struct script_call){
        .file = arena_cstr(arena, provider->script_file),
        .source = arena_str(arena, provider->script),
        .function = "sign",
        .argument = start_context(arena, provider->context),
    };
    struct json credentials = json_add_object(swap->script->call.argument, "credentials");
    FOR_EACH(key, keyring->keys) {
        if (key->provider != first->provider || !key->value.len || !swap_is_bound(swap, key))
            continue;
        if (!swap_use(swap, key))
            return false;
        script_add_bytes(credentials, key->name.ptr, key->value);
    }
    return true;
}

/* Fields of one name are joined with commas. */
static void describe_fields(struct swap *swap, struct json headers)
{
    const struct http_fields *fields = &swap->head->fields;
    script_add_bytes(headers, "host", swap->head->authority);
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (http_find(fields, field->name) != field)
            continue;
        for (size_t k = i; k < fields->count; k++)
            if (str_eq_nocase(fields->items[k].name, field->name)) {
                buf_add(&swap->text, k > i ? STR(", ") : STR(""));
                buf_add(&swap->text, fields->items[k].value);
            }
        script_add_bytes(headers, arena_lower(&swap->arena, field->name), buf_str(&swap->text));
        buf_clear(&swap->text);
    }
}

static void describe_request(struct swap *swap, struct json request)
{
    struct str path, query;
    str_cut(swap->head->target, '?', &path, &query);
    json_add_str(request, "method", swap->head->method);
    json_add_str(request, "host", host_str(&swap->route->host));
    json_add_int(request, "port", swap->route->port);
    json_add_str(request, "path", path);
    json_add_str(request, "query", query);
    describe_fields(swap, json_add_object(request, "headers"));
    if (swap->script->wants_body)
        script_add_bytes(request, "body", buf_str(&swap->body));
}

/* These frame the message, or let the response be searched for keys. */
static bool is_reserved(struct str name)
{
    return http_list_has(STR("host,content-length,transfer-encoding,connection,keep-alive,te,"
                             "trailer,upgrade,expect,accept-encoding,range"),
                         name);
}

static const char *apply_headers(struct swap *swap, yyjson_val *headers)
{
    if (headers && !yyjson_is_obj(headers) &&
        !(yyjson_is_arr(headers) && !yyjson_arr_size(headers)))
        return "'headers' is not a table of names and values";
    yyjson_val *key, *value;
    size_t index, count;
    yyjson_obj_foreach(headers, index, count, key, value) {
        struct str name = arena_str(&swap->arena, json_str(key));
        if (is_reserved(name))
            return "it sets a header that is the proxy's to set";
        http_remove(&swap->head->fields, name);
        if (!yyjson_is_str(value) ||
            !http_add(&swap->head->fields, name, arena_str(&swap->arena, json_str(value))))
            return "a header is not a name with one line of text";
    }
    return NULL;
}

static const char *apply_query(struct swap *swap, yyjson_val *value)
{
    struct str query = json_str(value), target = swap->head->target;
    if (!value)
        return NULL;
    bool sound = yyjson_is_str(value);
    for (size_t i = 0; i < query.len; i++)
        sound &= (uint8_t)query.ptr[i] > ' ' && (uint8_t)query.ptr[i] < 0x7f && query.ptr[i] != '#';
    if (!sound)
        return "'query' is not percent-encoded text";
    buf_add(&swap->text, str_head(target, str_find(target, '?')));
    buf_add(&swap->text, query.len ? STR("?") : STR(""));
    buf_add(&swap->text, query);
    swap->head->target = arena_str(&swap->arena, buf_str(&swap->text));
    buf_clear(&swap->text);
    return NULL;
}

static const char *apply(struct swap *swap, yyjson_val *result)
{
    if (!yyjson_is_obj(result) && !(yyjson_is_arr(result) && !yyjson_arr_size(result)))
        return "it did not return a table with 'headers' or 'query'";
    const char *error = apply_headers(swap, yyjson_obj_get(result, "headers"));
    return error ? error : apply_query(swap, yyjson_obj_get(result, "query"));
}

/* The workload reads the reason, and a script's own words may be made from a key. */
static const char *place_of(struct script_signer *signer, const char *error)
{
    struct str rest = str_skip(str_from(error), strlen(signer->call.file) + 1);
    uint64_t line;
    if (str_to_u64(str_head(rest, str_find(rest, ':')), SCRIPT_SOURCE_MAX, &line))
        return arena_printf(&signer->swap->arena, "an error at line %ju", (uintmax_t)line);
    return "it raised an error, or ran out of time or memory";
}

static void start_queued(struct proxy *proxy);

static void script_ended(void *owner, const struct script_result *result, const char *error)
{
    struct script_signer *signer = owner;
    struct swap *swap = signer->swap;
    struct route *route = swap->route;
    signer->state = SIGNER_DONE;
    signer->error =
        result ? apply(swap, yyjson_arr_get_first(result->values)) : place_of(signer, error);
    route->proxy->scripts_running--;
    start_queued(route->proxy);
    route->waker.wake(route->waker.owner);
}

static void start_queued(struct proxy *proxy)
{
    while (proxy->scripts_queued.count && proxy->scripts_running < SWAP_SCRIPTS_MAX) {
        struct script_signer *signer =
            LIST_ITEM(proxy->scripts_queued.first, struct script_signer, link);
        list_remove(&proxy->scripts_queued, &signer->link);
        proxy->scripts_running++;
        signer->state = SIGNER_RUNNING;
        signer->run =
            script_start(proxy->loop, proxy->script_host, &signer->call, script_ended, signer);
    }
}

enum outcome swap_script_advance(struct swap *swap)
{
    struct script_signer *signer = swap->script;
    struct proxy *proxy = swap->route->proxy;
    if (signer->state == SIGNER_NEW) {
        describe_request(swap, json_add_object(signer->call.argument, "request"));
        signer->state = SIGNER_QUEUED;
        list_append(&proxy->scripts_queued, &signer->link);
        start_queued(proxy);
    }
    if (signer->state != SIGNER_DONE)
        return OUTCOME_WAIT;
    if (!signer->error)
        return swap_check_head(swap, swap->head) ? OUTCOME_READY : OUTCOME_REFUSED;
    err_set(&proxy->err,
            "the profile's sign function failed: %s; try it with 'ultari profile test'",
            signer->error);
    swap_refuse(swap, REFUSAL_KEY_UNSIGNABLE, proxy->err.text);
    return OUTCOME_REFUSED;
}

void swap_script_end(struct swap *swap)
{
    struct script_signer *signer = swap->script;
    struct proxy *proxy = swap->route->proxy;
    if (signer && signer->state == SIGNER_QUEUED)
        list_remove(&proxy->scripts_queued, &signer->link);
    if (signer && signer->state == SIGNER_RUNNING) {
        script_cancel(signer->run);
        proxy->scripts_running--;
        start_queued(proxy);
    }
}
