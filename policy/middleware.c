/* Reads and checks network_middlewares. */
#include "policy/host.h"
#include "policy/load.h"

enum { MIDDLEWARES_MAX = 10, HOST_PATTERNS_MAX = 32 };

static bool finish_host(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *pattern = value;
    struct str text = pattern->text;
    struct host host;
    /* One that no host can match would leave its requests unguarded. */
    if (host_parse(text, &host, &(struct err){""}))
        text = host_str(&host);
    else if (!str_has(text, '*') || text.ptr[0] == '.' || !str_consists_of(text, ".-_*?[]!{},"))
        return schema_fail(reader, node->at,
                           "'%.80s' is no host or glob of hosts; write one, with no scheme, port, "
                           "path or space",
                           text.ptr);
    text.len -= str_ends(text, STR("."));
    pattern->text = str_from(arena_lower(reader->arena, text));
    pattern_compile(reader, node->at, GLOB_HOST, pattern);
    return pattern->glob ||
           schema_fail(reader, node->at, "invalid host pattern; write a name or a glob");
}

static bool check_hosts(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct policy_middleware_hosts *hosts = value;
    if (!hosts->include.count)
        return schema_fail(reader, schema_where(node, "include"),
                           "'include' is empty; list a host");
    return hosts->include.count + hosts->exclude.count <= HOST_PATTERNS_MAX ||
           schema_fail(reader, hosts->at, "more than %d host patterns; use wildcards",
                       HOST_PATTERNS_MAX);
}

static bool finish_middleware(struct schema_reader *reader, const struct doc_node *node,
                              void *value)
{
    struct policy_middleware *m = value;
    if (!m->name.len)
        m->name = arena_str(reader->arena, node->key);
    if (!m->middleware.len)
        return schema_fail(reader, schema_where(node, "middleware"),
                           "'middleware' is empty; name one");
    m->kind = (unsigned)(1 + str_choice("openshell/regex|" MIDDLEWARE_LUA_NAME, m->middleware));
    const struct doc_node *script = doc_get(&m->config, "script");
    if (m->kind == MIDDLEWARE_LUA && !(script && script->text.len))
        return schema_fail(reader, schema_where(node, "config"),
                           "ultari/lua has no script; put its text in 'config.script'");
    if (m->kind == MIDDLEWARE_REGEX)
        FOR_EACH(setting, m->config)
            if (!str_eq(setting->key, STR("mode")) || !str_eq(setting->text, STR("redact")))
                return schema_fail(reader, setting->key_at,
                                   "openshell/regex takes only 'mode: redact'; remove this");
    return true;
}

static const struct schema_type host_type = {PATTERN_WITH(finish_host)};
static const struct schema_type host_list_type = {LIST_OF(host_type)};
static const struct schema_field hosts_fields[] = {
    FIELD(policy_middleware_hosts, include, host_list_type, FIELD_REQUIRED),
    FIELD(policy_middleware_hosts, exclude, host_list_type, 0),
    {0},
};
static const struct schema_type hosts_type = {OBJECT_OF(policy_middleware_hosts, hosts_fields),
                                              .after = check_hosts};
static const struct schema_type on_error_type = {CHOICE_OF("fail_closed", "fail_open")};

static const struct schema_field middleware_fields[] = {
    FIELD(policy_middleware, middleware, schema_text, FIELD_REQUIRED),
    FIELD(policy_middleware, name, schema_text, 0),
    FIELD(policy_middleware, order, schema_number, 0),
    FIELD(policy_middleware, config, schema_tree, 0),
    FIELD(policy_middleware, on_error, on_error_type, 0),
    FIELD(policy_middleware, endpoints, hosts_type, FIELD_REQUIRED),
    {0},
};
static const struct schema_type middleware_type = {OBJECT_OF(policy_middleware, middleware_fields),
                                                   .after = finish_middleware};
const struct schema_type middleware_map_type = {MAP_OF(policy_middleware, middleware_type)};

static bool may_cover(const struct policy_middleware *m, const struct policy_pattern *host)
{
    const struct glob *glob = pattern_or_all(host);
    if (!glob)
        return false;
    FOR_EACH(excluded, m->endpoints.exclude)
        if (str_eq(excluded->text, host->text) ||
            (!glob->step_count && glob_match(excluded->glob, host->text)))
            return false;
    FOR_EACH(included, m->endpoints.include)
        if (glob_overlap(included->glob, glob))
            return true;
    return false;
}

static bool check_coverage(struct schema_reader *reader, const struct policy *policy,
                           const struct policy_middleware *m)
{
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (endpoint->tls == POLICY_TLS_SKIP && may_cover(m, &endpoint->host))
                return schema_fail(reader, m->at,
                                   "this middleware fails closed but cannot see the "
                                   "'tls: skip' endpoint at line %u; exclude that host",
                                   endpoint->at.line);
    return true;
}

bool check_middlewares(struct schema_reader *reader, const struct policy *policy)
{
    if (policy->middlewares.count > MIDDLEWARES_MAX)
        return schema_fail(reader, policy->middlewares.items[MIDDLEWARES_MAX].at,
                           "more than %d middlewares; remove some", MIDDLEWARES_MAX);
    FOR_EACH(m, policy->middlewares) {
        for (const struct policy_middleware *other = policy->middlewares.items; other < m; other++)
            if (other->order == m->order)
                return schema_fail(reader, m->at, "'%.80s' has order %u too; give each its own",
                                   other->key.ptr, m->order);
        if (m->on_error == ON_ERROR_FAIL_CLOSED && !check_coverage(reader, policy, m))
            return false;
    }
    return true;
}
