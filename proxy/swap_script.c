/* Has a profile's `sign` function, which runs in another process, complete a request's head. */
#include "proxy/swap_parts.h"

#include "proxy/scripts.h"

struct script_signer {
    struct swap *swap;
    struct proxy_script script;
    enum { SIGNER_NEW, SIGNER_STARTED, SIGNER_DONE } state;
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
    swap->script->script.call = (struct script_call){
        .file = arena_cstr(arena, provider->script_file),
        .source = arena_str(arena, provider->script),
        .function = "sign",
        .argument = start_context(arena, provider->context),
    };
    struct json credentials = json_add_object(swap->script->script.call.argument, "credentials");
    FOR_EACH(key, keyring->keys) {
        if (key->provider != first->provider || !key->value.len || !swap_is_bound(swap, key))
            continue;
        if (!swap_use(swap, key))
            return false;
        script_add_bytes(credentials, key->name.ptr, key->value);
    }
    return true;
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
    struct json headers = json_add_object(request, "headers");
    script_add_bytes(headers, "host", swap->head->authority);
    proxy_script_add_fields(&swap->arena, &swap->head->fields, headers);
    if (swap->script->wants_body)
        script_add_bytes(request, "body", buf_str(&swap->body));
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
    if (!proxy_script_is_table(result))
        return "it did not return a table with 'headers' or 'query'";
    const char *error = proxy_script_set_fields(&swap->arena, yyjson_obj_get(result, "headers"),
                                                &swap->head->fields);
    return error ? error : apply_query(swap, yyjson_obj_get(result, "query"));
}

static void script_ended(struct proxy_script *script, yyjson_val *result, const char *error)
{
    struct script_signer *signer = CONTAINER_OF(script, struct script_signer, script);
    struct swap *swap = signer->swap;
    signer->state = SIGNER_DONE;
    signer->error = error ? arena_cstr(&swap->arena, str_from(error)) : apply(swap, result);
    swap->route->waker.wake(swap->route->waker.owner);
}

enum outcome swap_script_advance(struct swap *swap)
{
    struct script_signer *signer = swap->script;
    struct proxy *proxy = swap->route->proxy;
    if (signer->state == SIGNER_NEW) {
        describe_request(swap, json_add_object(signer->script.call.argument, "request"));
        signer->state = SIGNER_STARTED;
        signer->script.ended = script_ended;
        proxy_script_start(proxy, &signer->script);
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
    if (swap->script)
        proxy_script_cancel(&swap->script->script);
}
