/* Merges one rule into another, without granting what neither of them did. */
#include "policy/merge.h"

#include "policy/load.h"
#include "policy/match.h"
#include "policy/print.h"

void *array_copy(struct arena *arena, const void *items, size_t count, size_t more, size_t size)
{
    void *copy = arena_alloc(arena, count + more, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

#define APPEND(arena, array, item) \
    do { \
        char *copy = UNSHARE(arena, array, 1); \
        memcpy(copy + (array).count++ * sizeof *(item), item, sizeof *(item)); \
    } while (0)

struct str key_from_name(struct arena *arena, struct str name)
{
    char *key = arena_cstr(arena, name);
    for (size_t i = 0; i < name.len; i++)
        key[i] = (char)(ascii_is_alnum(key[i]) ? ascii_lower(key[i]) : '_');
    return (struct str){key, name.len};
}

struct str key_for_endpoint(struct arena *arena, struct str host, uint32_t port)
{
    return str_from(arena_printf(arena, "allow_%s_%u", key_from_name(arena, host).ptr, port));
}

bool endpoint_has_port(const struct policy_endpoint *endpoint, uint32_t port)
{
    FOR_EACH(each, endpoint->ports)
        if (*each == port)
            return true;
    return false;
}

bool endpoint_takes_port(const struct policy_endpoint *endpoint, uint32_t port)
{
    return !endpoint->ports.count || endpoint_has_port(endpoint, port);
}

bool endpoints_share_port(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
    FOR_EACH(port, a->ports)
        if (endpoint_takes_port(b, *port))
            return true;
    return !a->ports.count;
}

static bool has_ports_of(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
    FOR_EACH(port, b->ports)
        if (!endpoint_has_port(a, *port))
            return false;
    return true;
}

bool endpoints_coincide(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
    return str_eq(a->host.text, b->host.text) && has_ports_of(a, b) && has_ports_of(b, a);
}

static bool lists_binary(const struct policy_rule *rule, const struct policy_binary *binary)
{
    FOR_EACH(each, rule->binaries)
        if (str_eq(each->path.text, binary->path.text))
            return true;
    return false;
}

const struct policy_binary *binary_missing_from(const struct policy_rule *rule,
                                                const struct policy_rule *other)
{
    FOR_EACH(binary, rule->binaries)
        if (!lists_binary(other, binary))
            return binary;
    return NULL;
}

static bool same_matcher(const struct policy_matcher *a, const struct policy_matcher *b)
{
    return str_eq(a->path.text, b->path.text) && policy_parts_equal(matcher_list_type.item, a, b);
}

/* Adds the rules that `access` stands for. */
static void add_preset(struct arena *arena, struct policy_endpoint *e, enum policy_access access)
{
    static const char *const presets[][ACCESS_FULL + 1] = {
        {"", "GET HEAD OPTIONS", "GET HEAD OPTIONS POST PUT PATCH", "*"},
        {"", "GET", "GET WEBSOCKET_TEXT", "*"},
    };
    if (e->protocol == PROTOCOL_GRAPHQL) {
        /* Each level of access adds the next operation. */
        for (unsigned operation = OPERATION_QUERY; operation <= access; operation++)
            endpoint_add_allow(arena, e, &(struct policy_matcher){.operation_type = operation});
        return;
    }
    struct str methods = str_from(presets[e->protocol == PROTOCOL_WEBSOCKET][access]);
    for (struct policy_matcher m = {.path.text = STR("**")}; str_next(&methods, ' ', &m.method);)
        endpoint_add_allow(arena, e, &m);
}

void endpoint_spell_access(struct arena *arena, struct policy_endpoint *endpoint)
{
    enum policy_access access = endpoint->access;
    endpoint->access = ACCESS_NONE;
    if (access)
        add_preset(arena, endpoint, access);
}

void endpoint_add_allow(struct arena *arena, struct policy_endpoint *endpoint,
                        const struct policy_matcher *matcher)
{
    endpoint_spell_access(arena, endpoint);
    FOR_EACH(rule, endpoint->rules)
        if (same_matcher(&rule->allow, matcher))
            return;
    const struct policy_allow allow = {.allow = *matcher};
    APPEND(arena, endpoint->rules, &allow);
}

void endpoint_add_deny(struct arena *arena, struct policy_endpoint *endpoint,
                       const struct policy_matcher *matcher)
{
    FOR_EACH(rule, endpoint->deny_rules)
        if (same_matcher(rule, matcher))
            return;
    APPEND(arena, endpoint->deny_rules, matcher);
}

static bool only_reads(const struct policy_endpoint *e, const struct policy_matcher *allow)
{
    if (allow->operation_type)
        return allow->operation_type == OPERATION_QUERY;
    return e->protocol != PROTOCOL_GRAPHQL && match_access(ACCESS_READ_ONLY, allow->method);
}

bool endpoint_keep_reading_rules(struct arena *arena, struct policy_endpoint *endpoint)
{
    struct policy_allow *rules = UNSHARE(arena, endpoint->rules, 0);
    size_t kept = 0;
    for (size_t i = 0; i < endpoint->rules.count; i++) {
        rules[kept] = rules[i];
        if (str_eq(rules[kept].allow.method, STR("*")))
            rules[kept].allow.method = STR("GET");
        kept += only_reads(endpoint, &rules[kept].allow);
    }
    endpoint->rules.count = kept;
    return kept > 0;
}

static void add_range(struct arena *arena, struct policy_endpoint *e,
                      const struct policy_range *new)
{
    FOR_EACH(range, e->allowed_ips)
        if (str_eq(range->text, new->text))
            return;
    APPEND(arena, e->allowed_ips, new);
}

static void merge_endpoint(struct arena *arena, struct policy_endpoint *into,
                           const struct policy_endpoint *e)
{
    if (e->protocol) {
        into->protocol = e->protocol;
        into->enforcement = e->enforcement;
    }
    if (into->rules.count)
        add_preset(arena, into, e->access);
    else if (e->access)
        into->access = e->access;
    FOR_EACH(rule, e->rules)
        endpoint_add_allow(arena, into, &rule->allow);
    FOR_EACH(rule, e->deny_rules)
        endpoint_add_deny(arena, into, rule);
    FOR_EACH(range, e->allowed_ips)
        add_range(arena, into, range);
    into->tls = e->tls ? e->tls : into->tls;
    into->allow_encoded_slash |= e->allow_encoded_slash;
    into->allow_uninspected_credentials |= e->allow_uninspected_credentials;
    into->websocket_credential_rewrite |= e->websocket_credential_rewrite;
    into->request_body_credential_rewrite |= e->request_body_credential_rewrite;
}

/* The index of the endpoint that `e` merges into, or the count. */
static size_t find_twin(const struct policy_rule *rule, const struct policy_endpoint *e)
{
    FOR_EACH(each, rule->endpoints)
        if (endpoints_coincide(each, e) && str_eq(each->path.text, e->path.text) &&
            each->public_only == e->public_only &&
            (!e->git.at.line ||
             (each->git.at.line && policy_parts_equal(&git_type, &each->git, &e->git))))
            return (size_t)(each - rule->endpoints.items);
    return rule->endpoints.count;
}

/* Moves the rule's mark onto its endpoints, where it means the same. */
static void lower_mark(struct arena *arena, struct policy_rule *rule)
{
    struct policy_endpoint *endpoints = UNSHARE(arena, rule->endpoints, 0);
    for (size_t i = 0; i < rule->endpoints.count; i++)
        endpoints[i].public_only |= rule->public_only;
    rule->public_only = false;
}

static bool fail_unnamed(const struct policy_rule *rule, const struct policy_binary *binary,
                         const struct policy_endpoint *e, const char *what, struct err *err)
{
    return fail(err,
                "in rule '%.*s' this would also grant %.*s access to %.*s:%u; name that %s too, or "
                "give the new rule a name of its own",
                STR_ARG(rule->key), STR_ARG(binary->path.text), STR_ARG(e->host.text),
                e->ports.count ? e->ports.items[0] : 0, what);
}

/* Each binary that `rule` brings gets every endpoint of `merged`, so it must ask for all that. */
static bool check_newcomers(const struct policy_rule *merged, const struct policy_rule *rule,
                            struct err *err)
{
    const struct policy_binary *newcomer = binary_missing_from(rule, merged);
    if (!newcomer)
        return true;
    FOR_EACH(e, merged->endpoints) {
        size_t twin = find_twin(rule, e);
        if (twin == rule->endpoints.count)
            return fail_unnamed(merged, newcomer, e, "endpoint", err);
        const struct policy_endpoint *asked = &rule->endpoints.items[twin];
        if ((asked->protocol && e->rules.count > asked->rules.count) ||
            e->allowed_ips.count > asked->allowed_ips.count)
            return fail_unnamed(merged, newcomer, e, "endpoint's other rights", err);
    }
    return true;
}

bool merge_rule(struct arena *arena, struct policy_rule *into, const struct policy_rule *rule,
                struct err *err)
{
    if (into->expires_at.seconds != rule->expires_at.seconds)
        return fail(err,
                    "rule '%.*s' and what is added to it would not expire together; give the new "
                    "rule a name of its own",
                    STR_ARG(into->key));
    struct policy_rule added = *rule;
    if (into->public_only != added.public_only) {
        lower_mark(arena, into);
        lower_mark(arena, &added);
    }
    const struct policy_binary *bystander = binary_missing_from(into, &added);
    struct policy_endpoint *endpoints = UNSHARE(arena, into->endpoints, added.endpoints.count);
    FOR_EACH(e, added.endpoints) {
        size_t twin = find_twin(into, e);
        bool fresh = twin == into->endpoints.count;
        const struct policy_endpoint before = endpoints[twin];
        if (fresh)
            endpoints[into->endpoints.count++] = *e;
        else
            merge_endpoint(arena, &endpoints[twin], e);
        if (bystander &&
            (fresh || !policy_parts_equal(&policy_endpoint_type, &before, &endpoints[twin])))
            return fail_unnamed(into, bystander, e, "binary", err);
    }
    if (!check_newcomers(into, &added, err))
        return false;
    FOR_EACH(binary, added.binaries)
        if (!lists_binary(into, binary))
            APPEND(arena, into->binaries, binary);
    return true;
}
