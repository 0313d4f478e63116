#include "providers/profile_call.h"

#include "base/file.h"
#include "providers/profile_capability.h"

enum {
    REMOTE_WAIT_MS = 45000,
    LOCAL_WAIT_MS = 150000,
};

struct profile_run {
    struct capability_server server;
    enum profile_function function;
    struct script_run *script;
    profile_done *done;
    void *owner;
};

struct json profile_context(struct arena *arena, const struct profile *profile, yyjson_val *config)
{
    struct json context = json_object(arena);
    if (config)
        json_add_copy(context, "config", config);
    else
        json_add_object(context, "config");
    if (profile->base_url.at.line)
        json_add_str(context, "base_url", profile->base_url.url);
    return context;
}

void profile_call_cancel(struct profile_run *run)
{
    if (!run)
        return;
    script_cancel(run->script);
    capability_server_free(&run->server);
    free(run);
}

/* An empty table comes as an array. */
static bool is_text_map(yyjson_val *value)
{
    size_t i, count;
    yyjson_val *key, *item;
    yyjson_obj_foreach(value, i, count, key, item)
        if (!yyjson_is_str(item) || str_has(json_str(item), '\0'))
            return false;
    return !value || yyjson_is_null(value) || yyjson_is_obj(value) ||
           (yyjson_is_arr(value) && !yyjson_arr_size(value));
}

static bool is_discovery(const struct profile *profile, yyjson_val *value)
{
    size_t i, count;
    yyjson_val *key, *item;
    yyjson_obj_foreach(value, i, count, key, item)
        if (!profile_find_credential(profile, json_str(key)))
            return false;
    return is_text_map(value);
}

static bool is_token(yyjson_val *value)
{
    yyjson_val *lifetime = yyjson_obj_get(value, "expires_in");
    return json_str(yyjson_obj_get(value, "value")).len &&
           (!lifetime || yyjson_get_sint(lifetime) > 0) &&
           is_text_map(yyjson_obj_get(value, "material"));
}

static bool is_signature(yyjson_val *value)
{
    yyjson_val *headers = yyjson_obj_get(value, "headers"), *query = yyjson_obj_get(value, "query");
    return (headers || query) && is_text_map(headers) && (!query || yyjson_is_str(query));
}

/* NULL if the value is as it should be. */
static const char *fault_of(const struct profile_run *run, yyjson_val *value)
{
    if (run->function == PROFILE_DISCOVER && !is_discovery(run->server.profile, value))
        return "discover must return {VARIABLE = text} for the profile's variables, or nothing";
    if (run->function == PROFILE_VERIFY && !yyjson_is_true(value))
        return yyjson_is_false(value) ? "the key was refused"
                                      : "verify must return true, or false and a reason";
    if (run->function == PROFILE_REFRESH && !is_token(value))
        return "refresh must return {value = text, expires_in = whole seconds}";
    if (run->function == PROFILE_SIGN && !is_signature(value))
        return "sign must return {headers = {name = text}} or {query = text}";
    return NULL;
}

/* A server's answer may well repeat the profile's name, which is no secret. */
static const char *redacted(struct capability_server *server, struct str error)
{
    const char *file = server->profile->file;
    bool names_file = str_consume(&error, str_from(file));
    return arena_printf(&server->arena, "%s%s", names_file ? file : "",
                        redaction_apply(&server->given, &server->arena, error));
}

static void finished(void *owner, const struct script_result *result, const char *error)
{
    struct profile_run *run = owner;
    struct arena *arena = &run->server.arena;
    run->script = NULL;
    yyjson_val *value = result ? yyjson_arr_get(result->values, 0) : NULL;
    const char *fault = result ? fault_of(run, value) : NULL;
    if (fault) {
        struct str reason = json_str(yyjson_arr_get(result->values, 1));
        error = arena_printf(arena, "%s: %s", run->server.profile->file,
                             reason.len ? reason.ptr : fault);
    }
    if (error)
        run->done(run->owner, NULL, redacted(&run->server, str_from(error)));
    else if (!value || yyjson_is_null(value) || yyjson_is_arr(value))
        run->done(run->owner, json_freeze(json_object(arena)), NULL);
    else
        run->done(run->owner, value, NULL);
    profile_call_cancel(run);
}

static void note_secrets(struct capability_server *server, struct json context, const char *name)
{
    size_t i, count;
    yyjson_mut_val *secrets = yyjson_mut_obj_get(context.value, name), *key, *value;
    yyjson_mut_obj_foreach(secrets, i, count, key, value)
        redaction_add_secret(&server->given, &server->arena, str_from(yyjson_mut_get_str(value)));
}

struct profile_run *profile_call_start(struct loop *loop, int host, struct http_client *client,
                                       const struct profile_call *call, profile_done *done,
                                       void *owner)
{
    struct profile_run *run = NEW(struct profile_run);
    *run = (struct profile_run){
        .server = {.profile = call->profile, .client = client, .mock = call->mock},
        .function = call->function,
        .done = done,
        .owner = owner,
    };
    note_secrets(&run->server, call->context, "credentials");
    note_secrets(&run->server, call->context, "material");
    struct script_call script = {
        .file = call->profile->file,
        .source = call->profile->script,
        .function = profile_function_name(call->function),
        .argument = call->context,
        .wait_ms = call->function == PROFILE_DISCOVER ? LOCAL_WAIT_MS : REMOTE_WAIT_MS,
        .capabilities = capabilities_of(call->function),
        .serve = capability_serve,
        .server = &run->server,
    };
    run->script = script_start(loop, host, &script, finished, run);
    return run;
}

struct waiter {
    struct loop loop;
    struct arena *arena;
    yyjson_val *value;
    struct err *err;
};

static void wake(void *owner, yyjson_val *value, const char *error)
{
    struct waiter *waiter = owner;
    loop_stop(&waiter->loop);
    waiter->value = json_copy(waiter->arena, value);
    if (error)
        err_set(waiter->err, "%s", error);
}

bool profile_call_wait(struct arena *arena, const struct profile_call *call, yyjson_val **value,
                       struct err *err)
{
    struct waiter waiter = {.arena = arena, .err = err};
    AUTO_CLOSE int host = -1;
    if (!script_host_start(&host, err) || !loop_init(&waiter.loop, err))
        return false;
    struct http_client *client = http_client_new(&waiter.loop);
    profile_call_start(&waiter.loop, host, client, call, wake, &waiter);
    loop_run(&waiter.loop);
    loop_drain(&waiter.loop);
    http_client_free(client);
    loop_free(&waiter.loop);
    *value = waiter.value;
    return waiter.value;
}
