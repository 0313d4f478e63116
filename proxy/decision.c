#include "proxy/decision.h"

#include "base/json.h"
#include "base/logcall.h"
#include "base/mem.h"
#include "proxy/route.h"

#define BINDING STR_INIT("credential-binding")
#define MCP STR_INIT("l7-mcp")
#define MIDDLEWARE STR_INIT("middleware")

static const struct {
    unsigned status;
    const char *error;
    struct str engine;
    const char *finding; /* the type of one that is logged too */
    const char *allowed_methods;
} kinds[] = {
    [REFUSAL_NONE] = {0, "", .engine = STR_INIT("opa")},
    [REFUSAL_POLICY] = {403, "policy_denied", .engine = STR_INIT("opa")},
    [REFUSAL_ADDRESS] = {403, "ssrf_denied", .engine = STR_INIT("ssrf")},
    [REFUSAL_AUTHORITY] = {403, "request_authority_mismatch",
                           .engine = STR_INIT("request-authority")},
    [REFUSAL_PROTOCOL] = {403, "unsupported_l7_protocol", .engine = STR_INIT("l7")},
    [REFUSAL_MALFORMED] = {400, "invalid_request", .engine = STR_INIT("l7")},
    [REFUSAL_TOO_LARGE] = {431, "request_headers_too_large", .engine = STR_INIT("l7")},
    [REFUSAL_TOO_SLOW] = {408, "request_timeout", .engine = STR_INIT("l7")},
    [REFUSAL_TARGET] = {400, "invalid_request_target", .engine = STR_INIT("l7")},
    [REFUSAL_SCHEME] = {400, "unsupported_proxy_scheme", .engine = STR_INIT("l7")},
    [REFUSAL_CERTIFICATE] = {503, "tls_termination_unavailable", .engine = STR_INIT("tls")},
    [REFUSAL_BUSY] = {503, "too_many_connections", .engine = STR_INIT("limit")},
    [REFUSAL_BODY_TOO_LARGE] = {413, "request_body_too_large", .engine = STR_INIT("limit")},
    [REFUSAL_KEY_MISMATCH] = {403, "credential_endpoint_mismatch", BINDING,
                              "openshell.provider_credential.endpoint_mismatch"},
    [REFUSAL_KEY_UNAVAILABLE] = {500, "credential_unavailable", .engine = BINDING},
    [REFUSAL_KEY_IN_BODY] = {403, "credential_placeholder_in_request_body", .engine = BINDING},
    [REFUSAL_KEY_UNSIGNABLE] = {500, "credential_injection_failed", .engine = BINDING},
    [REFUSAL_KEY_UNINSPECTED] = {403, "uninspected_credentials", BINDING,
                                 "openshell.credentials.traffic_uninspectable"},
    [REFUSAL_GRAPHQL] = {400, "invalid_graphql_request", .engine = STR_INIT("l7-graphql")},
    [REFUSAL_JSON_RPC] = {400, "invalid_jsonrpc_request", .engine = STR_INIT("l7-jsonrpc")},
    [REFUSAL_MCP] = {400, "invalid_mcp_request", .engine = MCP},
    [REFUSAL_MCP_METHOD] = {405, "invalid_mcp_request", MCP, .allowed_methods = "GET, POST"},
    [REFUSAL_MCP_STATELESS_METHOD] = {405, "invalid_mcp_request", MCP, .allowed_methods = "POST"},
    [REFUSAL_MCP_UNKNOWN_REVISION] = {400, "unsupported_mcp_protocol_version", .engine = MCP},
    [REFUSAL_MCP_REVISION] = {403, "mcp_protocol_version_not_allowed", .engine = MCP},
    [REFUSAL_MCP_PROBE] = {400, "mcp_protocol_version_not_allowed", .engine = MCP},
    [REFUSAL_GIT] = {400, "invalid_git_request", .engine = STR_INIT("l7")},
    [REFUSAL_MIDDLEWARE_DENIED] = {403, "middleware_denied", .engine = MIDDLEWARE},
    [REFUSAL_MIDDLEWARE_FAILED] = {403, "middleware_failed", .engine = MIDDLEWARE},
    [REFUSAL_MIDDLEWARE_REQUIRED] = {403, "middleware_required", MIDDLEWARE,
                                     "openshell.middleware.traffic_uninspectable"},
    [REFUSAL_UPSTREAM] = {502, "upstream_unreachable", .engine = STR_INIT("")},
};

static struct str binary_of(const struct route *route)
{
    return route->origin->depth > 0 ? route->origin->paths[0] : STR("");
}

static void describe_outcome(const struct decision *decision, struct event *event)
{
    if (decision->refusal == REFUSAL_NONE) {
        event->action = decision->reason ? ACTION_AUDIT : ACTION_ALLOWED;
    } else if (decision->refusal == REFUSAL_UPSTREAM) {
        event->activity = STR("FAIL");
        event->severity = SEVERITY_LOW;
    } else {
        event->action = ACTION_DENIED;
        event->severity = SEVERITY_MEDIUM;
    }
}

/* What a later judgement of the same call needs. */
static void describe_call(const struct route *route, char *address, struct event *event)
{
    static const struct str modes[] = {[GATE_RAW] = STR_INIT("raw"),
                                       [GATE_TERMINATE] = STR_INIT("terminate"),
                                       [GATE_INSPECT] = STR_INIT("inspect")};
    event->mode = route_rule(route).len ? modes[route->verdict.mode] : STR("-");
    if (event->class == EVENT_NET && route->address_count)
        event->address = str_from(address_format(&route->addresses[0], address));
    if (route->origin->depth > 1) {
        event->ancestors = route->origin->paths + 1;
        event->ancestor_count = route->origin->depth - 1;
    }
}

static void log_finding(const struct route *route, const struct decision *decision)
{
    AUTO_BUF struct buf authority = {0};
    route_authority(route, &authority);
    event_emit(
        route->proxy->events,
        &(struct event){.class = EVENT_FINDING,
                        .activity = STR("CREATE"),
                        .severity = SEVERITY_HIGH,
                        .type = str_from(kinds[decision->refusal].finding),
                        .message = decision->refusal == REFUSAL_MIDDLEWARE_REQUIRED
                                       ? STR("Supervisor middleware cannot inspect this traffic")
                                       : STR("A credential was withheld"),
                        .fields = {{"endpoint", buf_str(&authority)}}});
}

static struct str engine_of(const struct decision *decision)
{
    static const char *const engines[] = {"l7", "l7-websocket", "l7-graphql", "l7-mcp",
                                          "l7-jsonrpc"};
    if (!decision->protocol)
        return kinds[decision->refusal].engine;
    return str_from(
        engines[1 + str_choice("websocket|graphql|mcp|json-rpc", str_from(decision->protocol))]);
}

enum layer decision_layer(const struct decision *decision)
{
    if (str_eq(kinds[decision->refusal].engine, (struct str)BINDING))
        return LAYER_CREDENTIAL;
    switch (decision->refusal) {
    case REFUSAL_NONE:
        return decision->reason ? LAYER_REQUEST : LAYER_NONE;
    case REFUSAL_ADDRESS:
        return LAYER_ADDRESS;
    case REFUSAL_UPSTREAM:
        return LAYER_UPSTREAM;
    case REFUSAL_POLICY:
    case REFUSAL_CERTIFICATE:
    case REFUSAL_BUSY:
        return decision->method.len ? LAYER_REQUEST : LAYER_CONNECTION;
    default:
        return LAYER_REQUEST;
    }
}

void decision_log(const struct route *route, const struct decision *decision)
{
    struct witness *witness = route->origin->witness;
    if (witness)
        witness->saw(witness, route, decision);
    struct event event = {
        .class = EVENT_NET,
        .activity = STR("OPEN"),
        .binary = binary_of(route),
        .pid = route->origin->pid,
        .host = host_str(&route->host),
        .port = route->port,
        .policy = decision->rule,
        .engine = engine_of(decision),
        .message = decision->reason ? STR("") : decision->content,
        .reason = str_from(decision->reason),
        .fields = {{witness ? LOGCALL_TRIAL_KEY : NULL, STR(LOGCALL_TRIAL_VALUE)}},
    };
    if (decision->method.len > 0 && route->port != 0) {
        event.class = EVENT_HTTP;
        event.activity = decision->method;
        event.scheme = route->secure ? STR("https") : STR("http");
        event.path = decision->path;
    }
    char address[ADDRESS_TEXT_SIZE];
    describe_call(route, address, &event);
    describe_outcome(decision, &event);

    AUTO_BUF struct buf reason = {0};
    if (decision->protocol && decision->reason) {
        buf_printf(&reason, "L7_REQUEST %s %.*s ", event.action == ACTION_AUDIT ? "audit" : "deny",
                   STR_ARG(decision->method));
        route_authority(route, &reason);
        buf_printf(&reason, "%.*s reason=%s", STR_ARG(decision->path), decision->reason);
        event.reason = buf_str(&reason);
    }
    event_emit(route->proxy->events, &event);
    if (kinds[decision->refusal].finding)
        log_finding(route, decision);
}

static void add_request(struct json object, const struct route *route,
                        const struct decision *decision)
{
    json_add_str(object, "layer", STR("l7"));
    json_add_str(object, "method", decision->method);
    json_add_str(object, "path", decision->path);
    json_add_str(object, "host", host_str(&route->host));
    json_add_int(object, "port", route->port);
    json_add_str(object, "binary", binary_of(route));
}

static struct json add_step(struct json steps, const char *action, const char *method,
                            const char *url)
{
    struct json step = json_add_object(steps, NULL);
    json_add_text(step, "action", action);
    if (method)
        json_add_text(step, "method", method);
    json_add_text(step, method ? "url" : "path", url);
    return step;
}

static void add_next_steps(struct json root, const struct route *route)
{
    const struct proxy_advisor *advisor = route->proxy->advisor;
    struct json steps = json_add_array(root, "next_steps");
    if (!advisor || !advisor->enabled || advisor->blocked)
        return;
    add_step(steps, "read_skill", NULL, ADVISOR_GUIDE);
    add_step(steps, "inspect_policy", "GET", "http://" ADVISOR_HOST "/v1/policy/current");
    add_step(steps, "inspect_recent_denials", "GET", "http://" ADVISOR_HOST "/v1/denials?last=5");
    struct json submit =
        add_step(steps, "submit_proposal", "POST", "http://" ADVISOR_HOST "/v1/proposals");
    json_add_text(submit, "body_type", "PolicyMergeOperation");
    json_add_text(root, "agent_guidance",
                  "The sandbox's policy stopped this call; the server never saw it. If "
                  "your task needs it, read " ADVISOR_GUIDE ", propose the narrowest rule "
                  "that allows it, wait for the answer, and then try again.");
}

static void explain_request(struct json root, const struct route *route,
                            const struct decision *decision)
{
    AUTO_BUF struct buf line = {0};
    buf_printf(&line, "%.*s %.*s", STR_ARG(decision->method), STR_ARG(decision->path));
    json_add_str(root, "policy", decision->rule);
    json_add_str(root, "rule", buf_str(&line));
    json_add_str(root, "detail", str_from(decision->reason));
    json_add_text(root, "protocol", decision->protocol);
    add_request(root, route, decision);

    /* No proposal can name an operation, a method or a ref. */
    if (decision->content.len) {
        json_add_str(root, "content", decision->content);
        json_add_array(root, "next_steps");
        return;
    }
    struct json missing = json_add_object(root, "rule_missing");
    json_add_str(missing, "type", STR("rest_allow"));
    add_request(missing, route, decision);
    add_next_steps(root, route);
}

static void explain(struct json root, const struct route *route, const struct decision *decision)
{
    struct str reason = str_from(decision->reason);
    if (decision->protocol) {
        explain_request(root, route, decision);
    } else if (decision->middleware.len) {
        json_add_str(root, "detail", reason);
        json_add_str(root, "policy", decision->rule);
        json_add_str(root, "middleware", decision->middleware);
        if (decision->reason_code.len)
            json_add_str(root, "reason_code", decision->reason_code);
        add_request(root, route, decision);
    } else if (decision->refusal == REFUSAL_POLICY) {
        AUTO_BUF struct buf detail = {0};
        buf_add(&detail, STR("CONNECT "));
        route_authority(route, &detail);
        buf_add(&detail, STR(" not permitted by policy"));
        json_add_str(root, "detail", buf_str(&detail));
        json_add_str(root, "reason", reason);
        add_next_steps(root, route);
    } else if (decision->refusal == REFUSAL_KEY_IN_BODY) {
        yyjson_mut_obj_clear(root.value);
        struct json error = json_add_object(root, "error");
        json_add_text(error, "code", kinds[decision->refusal].error);
        json_add_str(error, "reason", STR("unknown"));
        json_add_str(error, "message", reason);
    } else {
        bool message = decision->refusal == REFUSAL_AUTHORITY ||
                       str_eq(kinds[decision->refusal].engine, (struct str)BINDING);
        json_add_str(root, message ? "message" : "detail", reason);
    }
}

void decision_refuse(const struct route *route, const struct decision *decision,
                     struct refusal *refusal)
{
    decision_log(route, decision);
    refusal_free(refusal);
    refusal->status = kinds[decision->refusal].status;
    refusal->allowed_methods = kinds[decision->refusal].allowed_methods;
    refusal->layer = decision_layer(decision);
    if (decision->protocol)
        buf_add(&refusal->rule, decision->rule);

    AUTO_ARENA struct arena arena = {0};
    struct json root = json_object(&arena);
    json_add_text(root, "error", kinds[decision->refusal].error);
    explain(root, route, decision);
    json_write(&refusal->body, root);
    buf_add_char(&refusal->body, '\n');
}

void refusal_head(const struct refusal *refusal, struct http_head *head)
{
    http_head_reset(head);
    head->status = refusal->status;
    head->reason = http_reason(refusal->status);
    head->has_length = true;
    head->length = refusal->body.len;
    head->close = true;
    head->fields.items[head->fields.count++] = (struct http_field){
        STR("Content-Type"), refusal->is_git_report ? STR("application/x-git-receive-pack-result")
                                                    : STR("application/json")};
    if (refusal->layer)
        head->fields.items[head->fields.count++] =
            (struct http_field){STR(LAYER_FIELD), str_from(layer_names[refusal->layer])};
    if (refusal->allowed_methods)
        head->fields.items[head->fields.count++] =
            (struct http_field){STR("Allow"), str_from(refusal->allowed_methods)};
    struct str rule = buf_str(&refusal->rule);
    if (rule.len > 0 && http_is_text(rule))
        head->fields.items[head->fields.count++] =
            (struct http_field){STR("X-OpenShell-Policy"), rule};
}

void refusal_copy(struct refusal *refusal, const struct refusal *from)
{
    refusal->status = from->status;
    refusal->layer = from->layer;
    refusal->is_git_report = from->is_git_report;
    refusal->allowed_methods = from->allowed_methods;
    buf_add(&refusal->rule, buf_str(&from->rule));
    buf_add(&refusal->body, buf_str(&from->body));
}

void refusal_free(struct refusal *refusal)
{
    refusal->status = 0;
    refusal->layer = LAYER_NONE;
    refusal->is_git_report = false;
    refusal->allowed_methods = NULL;
    buf_free(&refusal->rule);
    buf_free(&refusal->body);
}
