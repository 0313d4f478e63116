/* From a denial to the rule that would have let it through. */
#include "base/text.h"
#include "policy/draft.h"
#include "policy/load.h"
#include "policy/match.h"
#include "policy/merge.h"

enum { BINARY_LENGTH_MAX = 1024, METHOD_LENGTH_MAX = 32, PATH_LENGTH_MAX = 2000 };

static bool is_plain_text(struct str text)
{
    AUTO_BUF struct buf escaped = {0};
    text_escape(&escaped, text, "");
    return str_eq(buf_str(&escaped), text);
}

static bool is_method(struct str method)
{
    return method.len && method.len <= METHOD_LENGTH_MAX && str_consists_of(method, "-_");
}

/* Empty, or a name that is no glob. */
static bool is_call_name(struct str name)
{
    return name.len <= MCP_TOOL_NAME_MAX && str_consists_of(name, "_-./:");
}

bool draft_check_denial(struct arena *arena, struct msg_denial *denial, struct err *err)
{
    struct host host;
    if (!str_starts(denial->binary, STR("/")) || denial->binary.len > BINARY_LENGTH_MAX ||
        !is_plain_text(denial->binary))
        return fail(err, "the caller has no path that a rule could name");
    if (denial->kind != DENIAL_REQUEST)
        denial->method = denial->path = denial->rpc_method = denial->tool = STR("");
    else if (!is_call_name(denial->rpc_method) || !is_call_name(denial->tool) ||
             denial->revision >= MCP_REVISIONS)
        return fail(err, "the call has no method and tool that a rule could name");
    else if (!is_method(denial->method) || !str_starts(denial->path, STR("/")) ||
             denial->path.len > PATH_LENGTH_MAX || !is_plain_text(denial->path))
        return fail(err, "the request has no method and path that a rule could name");
    if (denial->kind == DENIAL_EXECUTABLE) {
        denial->host = STR("");
        denial->port = 0;
        return true;
    }
    if (!host_parse(denial->host, &host, err))
        return false;
    denial->host = arena_str(arena, host_str(&host));
    if (denial->kind == DENIAL_ADDRESS && address_classify(&denial->address) > ADDRESS_PRIVATE)
        return fail(err, "its address is always blocked");
    return denial->port || fail(err, "it has no port");
}

struct str draft_literal_glob(struct arena *arena, struct str text)
{
    AUTO_BUF struct buf glob = {0};
    text_escape(&glob, text, "\\*?[]{}");
    return arena_str(arena, buf_str(&glob));
}

struct str draft_path_glob(struct arena *arena, struct str path)
{
    AUTO_BUF struct buf glob = {0};
    for (struct str rest = draft_literal_glob(arena, path); rest.len;) {
        if (str_consume(&rest, STR("%5BCREDENTIAL%5D")) ||
            str_consume(&rest, STR("\\[CREDENTIAL\\]"))) {
            buf_add(&glob, str_ends(buf_str(&glob), STR("*")) ? STR("") : STR("*"));
            continue;
        }
        buf_add(&glob, str_head(rest, 1));
        rest = str_skip(rest, 1);
    }
    return arena_str(arena, buf_str(&glob));
}

static bool governs(const struct policy_endpoint *e, const struct msg_denial *denial)
{
    const struct glob *hosts = pattern_or_all(&e->host);
    return hosts && !e->any_public && endpoint_takes_port(e, denial->port) &&
           glob_match(hosts, denial->host);
}

static bool selects(const struct policy_endpoint *e, const struct msg_denial *denial)
{
    const struct glob *paths = pattern_or_all(&e->path);
    return endpoint_inspects(e) && paths && glob_match(paths, denial->path);
}

static bool lists_caller(const struct policy_rule *rule, const struct msg_denial *denial)
{
    FOR_EACH(binary, rule->binaries)
        if (binary->path.glob && glob_match(binary->path.glob, denial->binary))
            return true;
    return false;
}

/* The rule to take after: the caller's own, else one that limits requests, else any. */
static const struct policy_rule *find_model(const struct policy *policy,
                                            const struct msg_denial *denial)
{
    const struct policy_rule *model = NULL;
    unsigned best = 0;
    FOR_EACH(rule, policy->rules) {
        FOR_EACH(e, rule->endpoints) {
            if (!governs(e, denial))
                continue;
            unsigned merit = 1U + endpoint_inspects(e) + 2U * lists_caller(rule, denial);
            model = merit > best ? rule : model;
            best = merit > best ? merit : best;
        }
    }
    return model;
}

/* The endpoint whose options the request was judged under, or NULL. */
static const struct policy_endpoint *find_selected(const struct policy *policy,
                                                   const struct msg_denial *denial)
{
    const struct policy_endpoint *selected = NULL;
    FOR_EACH(rule, policy->rules)
        FOR_EACH(e, rule->endpoints)
            if (governs(e, denial) && selects(e, denial) &&
                (!selected || endpoint_rank(e) > endpoint_rank(selected)))
                selected = e;
    return selected;
}

static struct policy_endpoint bare_endpoint(void)
{
    return *(const struct policy_endpoint *)policy_endpoint_type.defaults;
}

static struct policy_matcher matcher_for(struct arena *arena, const struct msg_denial *denial)
{
    if (!denial->rpc_method.len)
        return (struct policy_matcher){.method = denial->method,
                                       .path.text = draft_path_glob(arena, denial->path)};
    struct policy_matcher call = {.method = denial->rpc_method};
    if (denial->tool.len) {
        struct policy_pattern *tool = ARENA_NEW(arena, struct policy_pattern);
        tool->text = denial->tool;
        call.tool = (struct policy_choice){.at = {1, 1}, .any = {tool, 1}};
    }
    return call;
}

static struct policy_endpoint request_endpoint(struct arena *arena, const struct policy *policy,
                                               const struct msg_denial *denial,
                                               const struct policy_endpoint *neighbour)
{
    const struct policy_endpoint *selected = find_selected(policy, denial);
    struct policy_endpoint e = selected ? *selected : bare_endpoint();
    e.allowed_ips = neighbour->allowed_ips;
    e.protocol = selected ? e.protocol : PROTOCOL_REST;
    e.access = ACCESS_NONE;
    e.rules.count = e.deny_rules.count = 0;
    e.mcp.allow_all_known_mcp_methods = false;
    struct policy_matcher allow = matcher_for(arena, denial);
    endpoint_add_allow(arena, &e, &allow);
    return e;
}

bool draft_narrowest(struct arena *arena, const struct policy *policy,
                     const struct msg_denial *denial, struct policy_rule *out, struct err *err)
{
    const uint32_t port = denial->port;
    struct policy_endpoint *endpoints = NULL;
    size_t count = 0;
    const struct policy_rule *model = port ? find_model(policy, denial) : NULL;
    for (size_t i = 0; model && i < model->endpoints.count; i++)
        if (governs(&model->endpoints.items[i], denial))
            *ARENA_PUSH(arena, endpoints, count) = model->endpoints.items[i];
    if (port && !count)
        *ARENA_PUSH(arena, endpoints, count) = bare_endpoint();
    if (count && denial->kind == DENIAL_REQUEST) {
        endpoints[0] = request_endpoint(arena, policy, denial, endpoints);
        count = 1;
    }
    for (size_t i = 0; i < count; i++) {
        endpoints[i].host.text = denial->host;
        endpoints[i].ports.items = &port;
        endpoints[i].ports.count = 1;
        endpoints[i].public_only = endpoints[i].any_port = endpoints[i].allow_private = false;
    }
    bool is_glob = str_has(denial->binary, '*');
    const struct policy_binary binary = {
        .path.text = is_glob ? draft_literal_glob(arena, denial->binary) : denial->binary};
    const struct policy_rule rule = {
        .name = port ? key_for_endpoint(arena, denial->host, port) : STR("trust_new_executable"),
        .public_only = true,
        .endpoints = {endpoints, count},
        .binaries = {&binary, 1},
    };
    return draft_read(arena, draft_print(arena, &rule), out, err);
}

bool draft_from_denial(struct arena *arena, const struct policy *policy,
                       const struct msg_denial *denial, struct policy_rule *out, struct err *err)
{
    return draft_narrowest(arena, policy, denial, out, err) && draft_check_floor(out, err);
}

static bool reaches(const struct gate_call *call, const struct connect_verdict *allowed,
                    const struct msg_denial *denial, struct err *why)
{
    struct reach_verdict reach = gate_destination(call, allowed);
    if (denial->kind == DENIAL_ADDRESS)
        reach = gate_address(call, allowed, &denial->address, true);
    else if (call->host->is_address)
        reach = gate_address(call, allowed, &call->host->address, false);
    char text[ADDRESS_TEXT_SIZE];
    if (reach.reason == REACH_PRIVATE)
        return draft_fail_private(why, call->host->name, address_format(&reach.address, text));
    gate_reach_why(call, &reach, why);
    return reach.reason == REACH_ALLOWED;
}

static bool request_passes(const struct gates *gates, const struct gate_call *call,
                           const struct msg_denial *denial, struct err *why)
{
    AUTO_FREE struct target_space *space = mem_resize(NULL, 1, sizeof *space);
    struct target target;
    if (!target_parse(denial->path, space, &target, why))
        return false;
    const struct request_content content = {.kind = CONTENT_CALL,
                                            .rpc_method = denial->rpc_method,
                                            .tool = denial->tool,
                                            .revision = denial->revision};
    struct request_verdict verdict =
        denial->rpc_method.len ? gate_content(gates, call, denial->method, &target, &content)
                               : gate_request(gates, call, denial->method, &target);
    bool is_text = str_eq(denial->method, STR(WEBSOCKET_TEXT));
    if (verdict.reason == REQUEST_UNSUPPORTED && verdict.selected->protocol == PROTOCOL_WEBSOCKET)
        verdict = gate_content(
            gates, call, is_text ? STR("GET") : denial->method, &target,
            &(struct request_content){.carrier = is_text ? CARRIER_TEXT : CARRIER_UPGRADE});
    gate_request_why(denial->method, &target, &verdict, why);
    return verdict.pass;
}

bool draft_passes(const struct gates *gates, const struct msg_denial *denial, struct err *why)
{
    struct host host;
    if (!host_parse(denial->host, &host, why))
        return false;
    const struct gate_call call = {&denial->binary, 1, &host, denial->port};
    struct connect_verdict verdict = gate_connect(gates, &call);
    gate_connect_why(&call, &verdict, why);
    return verdict.reason == CONNECT_ALLOWED && reaches(&call, &verdict, denial, why) &&
           (denial->kind != DENIAL_REQUEST || request_passes(gates, &call, denial, why));
}
