/* Reads an endpoint, and checks that its fields make sense together. */
#include "policy/content.h"
#include "policy/host.h"
#include "policy/load.h"

enum { DEFAULT_BODY_BYTES = 65536 };

static bool finish_host(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *pattern = value;
    if (!pattern->text.len)
        return true;
    struct host host;
    if (!host_parse_pattern(pattern->text, &host, reader->err))
        return schema_fail(reader, node->at, "invalid host '%.80s': %s", pattern->text.ptr,
                           reader->err->text);
    if (!str_eq(pattern->text, host_str(&host)))
        pattern->text = arena_str(reader->arena, host_str(&host));
    pattern_compile(reader, node->at, GLOB_HOST, pattern);
    return true;
}

static bool finish_selector(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *path = value;
    if (path->text.len && !str_starts(path->text, STR("/")) && !str_eq(path->text, STR("**")))
        return schema_fail(reader, node->at, "invalid path '%.80s'; start it with '/'",
                           path->text.ptr);
    if (str_ends(path->text, STR("/**")) && str_find(path->text, '*') < path->text.len - 2)
        schema_warn(reader, node->at,
                    "in an endpoint's path, a '*' before the final '/**' is "
                    "literal; put the glob in 'rules'");
    pattern_compile(reader, node->at, GLOB_SELECTOR, path);
    return true;
}

static bool finish_range(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_range *entry = value;
    bool sound = address_range_parse(entry->text, &entry->range);
    entry->usable = sound && !address_range_touches_host(&entry->range);
    if (!entry->usable)
        schema_warn(reader, node->at, "'%.80s' %s, so this endpoint refuses every connection; %s",
                    entry->text.ptr,
                    sound ? "includes loopback, link-local or unspecified addresses"
                          : "is not an address or range",
                    sound ? "narrow it" : "write it like 10.0.0.0/8");
    return true;
}

static bool skip_older_tls(struct schema_reader *reader, const struct doc_node *node, bool *done)
{
    *done = str_eq_nocase(node->text, STR("terminate")) ||
            str_eq_nocase(node->text, STR("passthrough")) || str_eq_nocase(node->text, STR("none"));
    if (*done)
        schema_warn(reader, node->at,
                    "'tls: %s' is obsolete and TLS is terminated as usual; remove "
                    "it, or write 'tls: skip' to relay the bytes",
                    node->text.ptr);
    return true;
}

static bool finish_body_limit(struct schema_reader *reader, const struct doc_node *node,
                              void *value)
{
    (void)reader, (void)node;
    uint32_t *limit = value;
    *limit = *limit ? *limit : DEFAULT_BODY_BYTES;
    return true;
}

static const struct schema_type version_type = {.kind = SCHEMA_CHOICE, .words = mcp_revisions};

static bool finish_versions(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    (void)value;
    unsigned seen = 0;
    FOR_EACH(item, *node) {
        unsigned version = 0;
        if (!schema_read(reader, &version_type, item, &version))
            return false;
        if (seen & 1U << version)
            return schema_fail(reader, item->at, "this version is listed twice; remove one");
        seen |= 1U << version;
    }
    return seen ||
           schema_fail(reader, node->at, "'versions' is empty; list one, or remove the key");
}

static const struct schema_type host_type = {PATTERN_WITH(finish_host)};
static const struct schema_type selector_type = {PATTERN_WITH(finish_selector)};
static const struct schema_type port_type = {.kind = SCHEMA_NUMBER, .min = 1, .max = UINT16_MAX};
static const struct schema_type port_list_type = {LIST_OF(port_type)};
static const struct schema_type range_type = {
    .kind = SCHEMA_TEXT, .size = sizeof(struct policy_range), .after = finish_range};
static const struct schema_type range_list_type = {LIST_OF(range_type)};
static const struct schema_type protocol_type = {
    CHOICE_OF("", "tcp", "rest", "websocket", "graphql", "mcp", "json-rpc", "sql")};
static const struct schema_type tls_type = {CHOICE_OF("", "skip"), .before = skip_older_tls};
static const struct schema_type enforcement_type = {CHOICE_OF("enforce", "audit")};
static const struct schema_type access_type = {CHOICE_OF("", "read-only", "read-write", "full")};
static const struct schema_type persisted_type = {CHOICE_OF("deny", "allow_registered")};
static const struct schema_type signing_type = {
    CHOICE_OF("", "sigv4", "sigv4:body", "sigv4:no_body")};
static const struct schema_type body_limit_type = {
    .kind = SCHEMA_NUMBER, .max = UINT32_MAX, .after = finish_body_limit};
static const struct schema_type version_list_type = {LIST_OF(schema_text),
                                                     .after = finish_versions};

static const struct schema_field query_fields[] = {
    FIELD(policy_persisted_query, operation_type, operation_type, FIELD_REQUIRED),
    FIELD(policy_persisted_query, operation_name, schema_text, 0),
    FIELD(policy_persisted_query, fields, schema_texts, 0),
    {0},
};
static const struct schema_type query_type = {OBJECT_OF(policy_persisted_query, query_fields)};
static const struct schema_type query_map_type = {MAP_OF(policy_persisted_query, query_type)};

static const struct schema_field json_rpc_fields[] = {
    FIELD(policy_json_rpc, max_body_bytes, body_limit_type, 0),
    {0},
};
static const struct schema_type json_rpc_type = {OBJECT_OF(policy_json_rpc, json_rpc_fields)};

static const struct schema_field mcp_fields[] = {
    FIELD(policy_mcp, max_body_bytes, body_limit_type, 0),
    FIELD(policy_mcp, versions, version_list_type, 0),
    FIELD(policy_mcp, strict_tool_names, schema_flag, 0),
    FIELD(policy_mcp, allow_all_known_mcp_methods, schema_flag, 0),
    {0},
};
static const struct schema_type mcp_type = {OBJECT_OF(policy_mcp, mcp_fields)};

static const struct schema_field binding_fields[] = {
    FIELD(policy_binding, provider, schema_text, FIELD_REQUIRED),
    {0},
};
static const struct schema_type binding_type = {OBJECT_OF(policy_binding, binding_fields)};

enum { FIELD_FOR_REQUESTS = FIELD_OWN };

static const struct schema_field endpoint_fields[] = {
    FIELD(policy_endpoint, host, host_type, 0),
    {"port", &port_list_type, offsetof(struct policy_endpoint, ports), FIELD_SINGLE},
    FIELD(policy_endpoint, ports, port_list_type, 0),
    FIELD(policy_endpoint, any_port, schema_flag, 0),
    FIELD(policy_endpoint, any_public, schema_flag, 0),
    FIELD(policy_endpoint, path, selector_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, allowed_ips, range_list_type, 0),
    FIELD(policy_endpoint, public_only, schema_flag, 0),
    FIELD(policy_endpoint, allow_private, schema_flag, 0),
    FIELD(policy_endpoint, protocol, protocol_type, 0),
    FIELD(policy_endpoint, tls, tls_type, 0),
    FIELD(policy_endpoint, enforcement, enforcement_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, access, access_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, rules, allow_list_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, deny_rules, matcher_list_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, allow_encoded_slash, schema_flag, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, persisted_queries, persisted_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, graphql_persisted_queries, query_map_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, graphql_max_body_bytes, body_limit_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, json_rpc, json_rpc_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, mcp, mcp_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, git, git_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, credential_binding, binding_type, 0),
    FIELD(policy_endpoint, request_body_credential_rewrite, schema_flag, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, websocket_credential_rewrite, schema_flag, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, allow_uninspected_credentials, schema_flag, 0),
    FIELD(policy_endpoint, credential_signing, signing_type, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, signing_service, schema_text, FIELD_FOR_REQUESTS),
    FIELD(policy_endpoint, signing_region, schema_text, FIELD_FOR_REQUESTS),
    {0},
};

static const struct str default_mcp_version = STR_INIT("2025-11-25");
static const struct policy_endpoint endpoint_defaults = {
    .graphql_max_body_bytes = DEFAULT_BODY_BYTES,
    .json_rpc = {.max_body_bytes = DEFAULT_BODY_BYTES},
    .mcp = {.max_body_bytes = DEFAULT_BODY_BYTES,
            .versions = {&default_mcp_version, 1},
            .strict_tool_names = true},
};

#define refuse_key(key, ...) schema_fail(reader, schema_where(node, key), __VA_ARGS__)

static bool check_destination(struct schema_reader *reader, const struct doc_node *node,
                              const struct policy_endpoint *e)
{
    if (e->any_public)
        return node->count == 1U + (e->ports.count > 0) ||
               refuse_key("any_public", "'any_public' takes only ports; give the other keys an "
                                        "endpoint of their own");
    if (!e->host.text.len && !e->allowed_ips.count)
        return refuse_key("host", "this endpoint has no 'host'; add one, or 'allowed_ips'");
    if (doc_get(node, "port") && doc_get(node, "ports"))
        return refuse_key("ports", "'port' and 'ports' are both here; keep one");
    if (e->any_port && e->ports.count)
        return refuse_key("any_port", "'any_port' and a port are both here; keep one");
    return e->ports.count || e->any_port ||
           refuse_key("ports", "this endpoint has no port; add 'port: 443'");
}

static bool check_tcp(struct schema_reader *reader, const struct doc_node *node,
                      const struct policy_endpoint *e)
{
    struct address address;
    if (!e->host.text.len || address_parse(e->host.text, &address))
        return refuse_key("protocol", "protocol tcp needs a host name; for an address, leave the "
                                      "protocol out and write 'tls: skip'");
    if (str_ends(doc_get(node, "host")->text, STR(".")))
        return refuse_key("host", "the host of a tcp endpoint ends in a dot; remove it");
    for (const struct schema_field *field = endpoint_fields; field->key; field++)
        if (field->flags & FIELD_FOR_REQUESTS && doc_get(node, field->key))
            return refuse_key(field->key,
                              "'%s' is about requests, which protocol tcp does not "
                              "see; remove one of them",
                              field->key);
    return true;
}

/* An empty list of rules is a limit too: it allows nothing. */
static bool limits_requests(const struct doc_node *node, const struct policy_endpoint *e)
{
    if (e->deny_rules.count || e->rules.count || e->git.at.line)
        return true;
    return e->access ? e->access != ACCESS_FULL : doc_get(node, "rules") != NULL;
}

static bool check_allows(struct schema_reader *reader, const struct doc_node *node,
                         const struct policy_endpoint *e)
{
    const char *protocol = policy_protocol_name(e->protocol);
    bool rpc = e->protocol == PROTOCOL_MCP || e->protocol == PROTOCOL_JSON_RPC;
    if (e->access && e->rules.count)
        return refuse_key("rules", "'access' and 'rules' are both here; keep one");
    if (e->access && rpc)
        return refuse_key("access", "protocol %s has no 'access'; write 'rules'", protocol);
    if (e->access || e->rules.count || e->mcp.allow_all_known_mcp_methods)
        return true;
    if (rpc)
        return refuse_key("protocol", "protocol %s needs 'rules'; list the methods", protocol);
    if (doc_get(node, "rules")) {
        schema_warn(reader, schema_where(node, "rules"), "'rules' is empty, so it allows nothing");
        return true;
    }
    if (e->git.at.line)
        return refuse_key("git", "'git' only limits the pushes that are allowed; add 'access: "
                                 "read-write' or 'rules'");
    if (e->deny_rules.count)
        return refuse_key("deny_rules", "nothing is allowed for 'deny_rules' to take from; add "
                                        "'access' or 'rules'");
    return e->protocol == PROTOCOL_SQL ||
           refuse_key("protocol",
                      "protocol %s needs to know what to allow; add 'access' or "
                      "'rules'",
                      protocol);
}

static bool check_options(struct schema_reader *reader, const struct doc_node *node,
                          const struct policy_endpoint *e)
{
    bool limited = limits_requests(node, e) || e->protocol > PROTOCOL_REST ||
                   (endpoint_inspects(e) && endpoint_rank(e) > 1);
    if (e->tls == POLICY_TLS_SKIP && limited)
        return refuse_key("tls", "'tls: skip' hides the requests that this endpoint limits; remove "
                                 "it, or the limits");
    if (e->mcp.at.line && e->protocol != PROTOCOL_MCP)
        return refuse_key("mcp", "'mcp' has no effect here; add 'protocol: mcp' or remove it");
    if (e->git.at.line && e->protocol != PROTOCOL_REST)
        return refuse_key("git", "'git' has no effect here; write 'protocol: rest' or remove it");
    if (e->protocol == PROTOCOL_SQL && doc_get(node, "enforcement") && !e->enforcement)
        return refuse_key("enforcement", "protocol sql cannot be enforced; write 'audit'");
    if (e->credential_signing && !e->signing_service.len)
        return refuse_key("credential_signing", "signing needs 'signing_service'; add it");
    if (e->credential_signing && e->request_body_credential_rewrite)
        return refuse_key("credential_signing", "a signed body cannot be rewritten; remove "
                                                "'request_body_credential_rewrite'");
    if (e->credential_binding.at.line && !e->credential_binding.provider.len)
        return refuse_key("credential_binding", "'provider' is empty; name one");
    if (!endpoint_inspects(e) && endpoint_rank(e) > 1)
        schema_warn(reader, schema_where(node, "path"),
                    "'path' limits nothing without a protocol; add 'protocol: rest' and 'access'");
    return true;
}

static bool finish_endpoint(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_endpoint *e = value;
    if (!check_destination(reader, node, e))
        return false;
    /* Summaries name an endpoint by its first port. */
    static const uint32_t no_port = 0;
    if (!e->ports.count)
        e->ports.items = &no_port;
    struct policy_pattern scope = {.text = e->path.text};
    if (e->path.glob)
        pattern_compile(reader, e->at, GLOB_PATH, &scope);
    e->scope = pattern_or_all(&scope);
    e->enforcement_implied = !doc_get(node, "enforcement");
    e->protocol_implied = e->protocol == PROTOCOL_NONE && limits_requests(node, e);
    if (e->protocol_implied)
        e->protocol = PROTOCOL_REST;
    if (e->protocol == PROTOCOL_TCP && !check_tcp(reader, node, e))
        return false;
    return check_options(reader, node, e) &&
           (!endpoint_inspects(e) || (check_allows(reader, node, e) && check_matchers(reader, e)));
}

/* Left out, `enforcement` means audit to OpenShell, and `rules` is not the same as empty. */
static bool shows_field(const void *object, const struct schema_field *field)
{
    const struct policy_endpoint *e = object;
    if (!endpoint_inspects(e) || e->protocol == PROTOCOL_SQL)
        return false;
    return field->type == &enforcement_type ||
           (field->type == &allow_list_type && !e->access && e->protocol != PROTOCOL_MCP);
}

const struct schema_type policy_endpoint_type = {
    OBJECT_OF(policy_endpoint, endpoint_fields),
    .defaults = &endpoint_defaults,
    .after = finish_endpoint,
    .shows = shows_field,
};

size_t endpoint_rank(const struct policy_endpoint *endpoint)
{
    size_t rank = 0;
    for (size_t i = 0; i < endpoint->path.text.len; i++)
        rank += endpoint->path.text.ptr[i] != '*';
    return rank;
}

const char *policy_protocol_name(enum policy_protocol protocol)
{
    return protocol_type.words[protocol];
}
