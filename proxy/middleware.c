#include "proxy/middleware.h"

#include "policy/print.h"

enum { SECRET_LENGTH_MIN = 16, REASON_CODE_MAX = 64 };

static bool covers(const struct policy_middleware *m, const struct route *route)
{
    FOR_EACH(pattern, m->endpoints.exclude)
        if (glob_match(pattern->glob, host_str(&route->host)))
            return false;
    FOR_EACH(pattern, m->endpoints.include)
        if (glob_match(pattern->glob, host_str(&route->host)))
            return true;
    return false;
}

static bool some_covers(const struct route *route, enum policy_on_error laxest)
{
    FOR_EACH(m, gates_policy(route->proxy->gates)->middlewares)
        if (m->on_error <= laxest && covers(m, route))
            return true;
    return false;
}

bool middleware_covers(const struct route *route)
{
    return some_covers(route, ON_ERROR_FAIL_OPEN);
}

bool middleware_is_required(const struct route *route)
{
    return some_covers(route, ON_ERROR_FAIL_CLOSED);
}

bool middleware_was_missed(const struct middleware_run *run, const struct route *route)
{
    struct proxy *proxy = route->proxy;
    if (run->gates == proxy->gates)
        return false;
    FOR_EACH(m, gates_policy(proxy->gates)->middlewares) {
        if (m->on_error != ON_ERROR_FAIL_CLOSED || !covers(m, route) ||
            (run->gates && policy_has_middleware(gates_policy(run->gates), m)))
            continue;
        err_set(&proxy->err,
                "middleware '%.80s' came into force while this was under way; "
                "send it again",
                m->key.ptr);
        return true;
    }
    return false;
}

static const struct policy_middleware *next_in_order(const struct middleware_run *run)
{
    const struct policy_middleware *next = NULL;
    FOR_EACH(m, gates_policy(run->gates)->middlewares)
        if ((!run->current || m->order > run->current->order) &&
            (!next || m->order < next->order) && covers(m, run->route))
            next = m;
    return next;
}

/* ---- Outcomes ---- */

static void refuse(struct middleware_run *run, enum refusal_kind kind, const char *reason)
{
    run->decision = (struct decision){
        .refusal = kind,
        .reason = reason,
        .rule = arena_str(&run->arena, route_rule(run->route)),
        .method = run->method,
        .path = run->path,
        .middleware = run->current->key,
    };
}

static void report_finding(struct middleware_run *run, const char *type, const char *title,
                           const char *detail)
{
    AUTO_BUF struct buf authority = {0};
    route_authority(run->route, &authority);
    event_emit(run->route->proxy->events,
               &(struct event){.class = EVENT_FINDING,
                               .activity = STR("CREATE"),
                               .severity = SEVERITY_MEDIUM,
                               .type = str_from(type),
                               .message = str_from(title),
                               .fields = {{"middleware", run->current->key},
                                          {"endpoint", buf_str(&authority)},
                                          {"detail", str_from(detail)}}});
}

static void failed(struct middleware_run *run, const char *cause)
{
    if (run->current->on_error == ON_ERROR_FAIL_OPEN)
        report_finding(run, "openshell.middleware.failure", "Middleware failed open", cause);
    else
        refuse(run, REFUSAL_MIDDLEWARE_FAILED,
               arena_printf(&run->arena,
                            "middleware '%.80s' failed: %s; correct that, exclude the host, or set "
                            "'on_error: fail_open'",
                            run->current->key.ptr, cause));
}

static void set_body(struct middleware_run *run, struct str body)
{
    if (str_eq(body, buf_str(run->body)))
        return;
    run->body->len = 0;
    buf_add(run->body, body);
    run->rewrote_body = true;
    report_finding(run, "openshell.middleware.rewrite", "Middleware rewrote a message", NULL);
}

/* ---- openshell/regex ---- */

static size_t secret_length(struct str text)
{
    size_t length = 0;
    while (length < text.len && str_consists_of(str_head(str_skip(text, length), 1), "_-"))
        length++;
    return length;
}

/* A placeholder may have the shape of a key, and is no secret. */
static void redact(struct middleware_run *run)
{
    const struct str mark = STR("sk-"), body = buf_str(run->body);
    AUTO_BUF struct buf out = {0};
    size_t copied = 0, at = 0;
    for (const char *found; (found = memmem(body.ptr + at, body.len - at, mark.ptr, mark.len));) {
        size_t start = (size_t)(found - body.ptr);
        struct str secret = {found, secret_length(str_skip(body, start))};
        at = start + secret.len;
        if (secret.len < mark.len + SECRET_LENGTH_MIN ||
            keyring_find(run->route->proxy->keyring, secret))
            continue;
        buf_add(&out, str_skip(str_head(body, start), copied));
        buf_add(&out, STR("[REDACTED]"));
        copied = at;
    }
    if (!copied)
        return;
    buf_add(&out, str_skip(body, copied));
    set_body(run, buf_str(&out));
}

/* ---- ultari/lua ---- */

/* Only a code is passed on, as free text could repeat what the script was meant to hold back. */
static void deny(struct middleware_run *run, struct str code)
{
    if (!code.len || code.len > REASON_CODE_MAX || !str_consists_of(code, "_-."))
        code = STR("denied");
    refuse(run, REFUSAL_MIDDLEWARE_DENIED,
           arena_printf(&run->arena, "middleware '%.80s' denied it: %.*s", run->current->key.ptr,
                        STR_ARG(code)));
    run->decision.reason_code = arena_str(&run->arena, code);
}

/* Either all of the changes are made, or none. */
static const char *apply_changes(struct middleware_run *run, yyjson_val *result)
{
    yyjson_val *body = yyjson_obj_get(result, "body"), *headers = yyjson_obj_get(result, "headers");
    int known = !!body + !!headers + !!yyjson_obj_get(result, "deny");
    if (!proxy_script_is_table(result) || yyjson_obj_size(result) != (size_t)known)
        return "it returned something other than a table with 'deny', 'body' or 'headers'";
    if (body && (!yyjson_is_str(body) || yyjson_get_len(body) > MIDDLEWARE_BODY_MAX))
        return "'body' is not a string, or is too long";
    if (headers && run->fields) {
        AUTO_FREE struct http_fields *edited = NEW(struct http_fields);
        *edited = *run->fields;
        const char *error = proxy_script_set_fields(&run->arena, headers, edited);
        if (error)
            return error;
        *run->fields = *edited;
    }
    if (body && !run->upgrade)
        set_body(run, json_str(body));
    return NULL;
}

static void script_ended(struct proxy_script *script, yyjson_val *result, const char *error)
{
    struct middleware_run *run = CONTAINER_OF(script, struct middleware_run, script);
    yyjson_val *denial = yyjson_obj_get(result, "deny");
    run->awaiting = false;
    if (yyjson_is_false(result) || (denial && !yyjson_is_false(denial)))
        deny(run, json_str(denial));
    else if (result && !yyjson_is_null(result) && !yyjson_is_true(result))
        error = apply_changes(run, result);
    if (error)
        failed(run, error);
    arena_free(&run->argument);
    run->route->waker.wake(run->route->waker.owner);
}

static void describe_request(struct middleware_run *run, struct json request)
{
    const struct route *route = run->route;
    json_add_text(request, "kind", run->fields ? "http" : "websocket");
    script_add_bytes(request, "binary", route->origin->depth ? route->origin->paths[0] : STR(""));
    json_add_str(request, "method", run->method);
    json_add_str(request, "host", host_str(&route->host));
    json_add_int(request, "port", route->port);
    json_add_str(request, "path", run->path);
    json_add_str(request, "query", str_skip(run->query, str_starts(run->query, STR("?"))));
    struct json headers = json_add_object(request, "headers");
    if (run->fields)
        proxy_script_add_fields(&run->argument, run->fields, headers);
    script_add_bytes(request, "body", buf_str(run->body));
}

static void start_script(struct middleware_run *run)
{
    struct json context = json_object(&run->argument);
    describe_request(run, json_add_object(context, "request"));
    struct json config = json_add_object(context, "config");
    FOR_EACH(setting, run->current->config)
        if (!str_eq(setting->key, STR("script")))
            schema_write_tree(setting, config, setting->key.ptr);
    run->script = (struct proxy_script){
        .call = {.file = "middleware",
                 .source = doc_get(&run->current->config, "script")->text,
                 .function = "request",
                 .argument = context},
        .ended = script_ended,
    };
    run->awaiting = true;
    proxy_script_start(run->route->proxy, &run->script);
}

enum outcome middleware_advance(struct middleware_run *run)
{
    if (!run->gates)
        run->gates = gates_retain(run->route->proxy->gates);
    while (!run->awaiting && !run->decision.refusal) {
        const struct policy_middleware *next = next_in_order(run);
        if (!next)
            return OUTCOME_READY;
        run->current = next;
        if (run->unreadable)
            failed(run, run->unreadable);
        else if (next->kind == MIDDLEWARE_REGEX)
            redact(run);
        else if (next->kind == MIDDLEWARE_LUA)
            start_script(run);
        else
            failed(run, "it is an external service");
    }
    return run->awaiting ? OUTCOME_WAIT : OUTCOME_REFUSED;
}

void middleware_end(struct middleware_run *run)
{
    proxy_script_cancel(&run->script);
    gates_release(run->gates);
    arena_free(&run->argument);
    arena_free(&run->arena);
    *run = (struct middleware_run){0};
}
