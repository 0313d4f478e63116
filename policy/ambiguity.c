/* Endpoints that can match the same connection must agree on how to treat it.
 *
 * Two hosts can overlap only if one's literal ending ends the other's, so sorting by port and
 * then by that ending, backwards, puts each endpoint right before all that it may overlap.
 * Within one ending the same holds for the host's literal start, and within one host for the
 * path's. What cannot overlap, and runs of entries that agree, are passed over in one step. */
#include "policy/load.h"
#include "policy/merge.h"

/* Only patterns that share their literal parts and differ in options are compared pair by pair. */
enum { COMPARISONS_MAX = 1000 * 1000, SPREAD_MAX = 200 * 1000 };

/* An endpoint on one of its ports, or with 0 on any. */
struct entry {
    const struct policy_rule *rule;
    const struct policy_endpoint *endpoint;
    uint32_t port;
    struct str start, ending; /* of every host that it matches */
    struct str path_start;
    struct str ranges; /* allowed_ips as a sorted set, in bytes */
    /* The next entry with other options, another ending, another host. */
    size_t run_end, ending_end, host_end;
};

static int compare_ranges(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct address_range));
}

static struct str range_set(struct arena *arena, const struct policy_endpoint *endpoint)
{
    size_t total = endpoint->allowed_ips.count, count = 0;
    struct address_range *ranges = arena_alloc(arena, total, sizeof *ranges);
    for (size_t i = 0; i < total; i++)
        ranges[i] = endpoint->allowed_ips.items[i].range;
    qsort(ranges, total, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < total; i++)
        if (!count || compare_ranges(&ranges[count - 1], &ranges[i]))
            ranges[count++] = ranges[i];
    return (struct str){(const char *)ranges, count * sizeof *ranges};
}

/* Each of these two names the first option that differs, or gives NULL. */

static const char *connection_difference(const struct entry *x, const struct entry *y)
{
    const struct policy_endpoint *a = x->endpoint, *b = y->endpoint;
    if (a->tls != b->tls)
        return "tls";
    if (!str_eq(x->ranges, y->ranges))
        return "allowed_ips";
    return (a->protocol == PROTOCOL_TCP) != (b->protocol == PROTOCOL_TCP) ? "protocol" : NULL;
}

bool policy_reads_graphql_messages(const struct policy_endpoint *endpoint)
{
    if (endpoint->protocol != PROTOCOL_WEBSOCKET)
        return false;
    FOR_EACH(rule, endpoint->rules)
        if (rule->allow.operation_type)
            return true;
    FOR_EACH(matcher, endpoint->deny_rules)
        if (matcher->operation_type)
            return true;
    return endpoint->persisted_queries || endpoint->graphql_persisted_queries.count;
}

static const char *request_difference(const struct policy_endpoint *a,
                                      const struct policy_endpoint *b)
{
#define VALUE(member) \
    { \
#member, a->member == b->member \
    }
#define TEXT(member) \
    { \
#member, str_eq(a->member, b->member) \
    }
    const struct {
        const char *name;
        bool same;
    } options[] = {
        VALUE(protocol),
        VALUE(enforcement),
        VALUE(allow_encoded_slash),
        VALUE(request_body_credential_rewrite),
        VALUE(websocket_credential_rewrite),
        VALUE(credential_signing),
        TEXT(signing_service),
        TEXT(signing_region),
        TEXT(credential_binding.provider),
        VALUE(graphql_max_body_bytes),
        VALUE(json_rpc.max_body_bytes),
        VALUE(mcp.max_body_bytes),
        VALUE(mcp.strict_tool_names),
        {"operation_type", policy_reads_graphql_messages(a) == policy_reads_graphql_messages(b)},
    };
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        if (!options[i].same)
            return options[i].name;
    return NULL;
}

/* A bare endpoint has no say in how requests are treated. */
static bool has_request_options(const struct policy_endpoint *e)
{
    return endpoint_inspects(e) || e->tls || e->allowed_ips.count || e->credential_binding.at.line;
}

static bool same_options(const struct entry *a, const struct entry *b)
{
    return !connection_difference(a, b) && !request_difference(a->endpoint, b->endpoint);
}

static bool patterns_overlap(const struct policy_pattern *a, const struct policy_pattern *b)
{
    const struct glob *x = pattern_or_all(a), *y = pattern_or_all(b);
    return x && y && glob_overlap(x, y);
}

/* Given that their options differ. */
static const char *conflict(const struct entry *x, const struct entry *y)
{
    const struct policy_endpoint *a = x->endpoint, *b = y->endpoint;
    const char *option = connection_difference(x, y);
    if (!option && has_request_options(a) && has_request_options(b) &&
        patterns_overlap(&a->path, &b->path) && endpoint_rank(a) == endpoint_rank(b))
        option = request_difference(a, b);
    return option && patterns_overlap(&a->host, &b->host) ? option : NULL;
}

const char *endpoints_conflict(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
    if (!endpoints_share_port(a, b) || a->any_public || b->any_public ||
        !patterns_overlap(&a->host, &b->host))
        return NULL;
    AUTO_ARENA struct arena scratch = {0};
    return conflict(&(struct entry){.endpoint = a, .ranges = range_set(&scratch, a)},
                    &(struct entry){.endpoint = b, .ranges = range_set(&scratch, b)});
}

static int compare_backwards(struct str a, struct str b)
{
    for (; a.len && b.len; a.len--, b.len--)
        if (a.ptr[a.len - 1] != b.ptr[b.len - 1])
            return a.ptr[a.len - 1] - b.ptr[b.len - 1];
    return (a.len > 0) - (b.len > 0);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    const struct policy_endpoint *x = a->endpoint, *y = b->endpoint;
    if (a->port != b->port)
        return (int)a->port - (int)b->port;
    int order = compare_backwards(a->ending, b->ending);
    if (!order)
        order = str_compare(a->start, b->start);
    if (!order)
        order = str_compare(x->host.text, y->host.text);
    if (!order)
        order = str_compare(a->path_start, b->path_start);
    if (!order)
        order = (int)y->protocol - (int)x->protocol;
    return order ? order : (int)x->at.line - (int)y->at.line;
}

static struct entry *list_entries(struct arena *arena, const struct policy *policy, size_t *count)
{
    struct entry *entries = NULL;
    FOR_EACH(rule, policy->rules) {
        FOR_EACH(endpoint, rule->endpoints) {
            const struct glob *host = pattern_or_all(&endpoint->host);
            if (!host || endpoint->any_public)
                continue;
            struct entry entry = {.rule = rule,
                                  .endpoint = endpoint,
                                  .start = host->prefix,
                                  .path_start =
                                      endpoint->path.glob ? endpoint->path.glob->prefix : STR(""),
                                  .ending = host->step_count ? host->suffix : host->prefix,
                                  .ranges = range_set(arena, endpoint)};
            FOR_EACH(port, endpoint->ports) {
                entry.port = *port;
                *ARENA_PUSH(arena, entries, *count) = entry;
            }
            if (endpoint->any_port)
                *ARENA_PUSH(arena, entries, *count) = entry;
        }
    }
    return entries;
}

/* Repeats each entry for any port on each port that another names. Takes them sorted, so those for
 * any port come first. False if that makes too many. */
static bool spread_over_ports(struct arena *arena, struct entry **entries, size_t *count)
{
    size_t listed = *count, portless = 0;
    while (portless < listed && !(*entries)[portless].port)
        portless++;
    for (size_t i = portless; portless && i < listed; i++) {
        uint32_t port = (*entries)[i].port;
        for (size_t k = 0; port != (*entries)[i - 1].port && k < portless; k++) {
            struct entry copy = (*entries)[k];
            copy.port = port;
            *ARENA_PUSH(arena, *entries, *count) = copy;
        }
        if (*count - listed > SPREAD_MAX)
            return false;
    }
    if (*count > listed)
        qsort(*entries, *count, sizeof **entries, compare_entries);
    return true;
}

static bool fail_conflict(struct schema_reader *reader, const struct entry *a,
                          const struct entry *b, const char *option)
{
    const struct entry *first = a->endpoint->at.line <= b->endpoint->at.line ? a : b;
    const struct entry *second = first == a ? b : a;
    if (!reader->file[0])
        return fail(reader->err,
                    "ambiguous: %s in rule '%.80s' and %s in rule '%.80s' can match the same host "
                    "on port %u, but differ in '%s'; make them agree",
                    first->endpoint->host.text.ptr, first->rule->key.ptr,
                    second->endpoint->host.text.ptr, second->rule->key.ptr, a->port, option);
    return schema_fail(reader, second->endpoint->at,
                       "ambiguous: this endpoint and the one at line %u (rule '%.80s') can match "
                       "the same host on port %u, but differ in '%s'; make them agree",
                       first->endpoint->at.line, first->rule->key.ptr, a->port, option);
}

static bool check_entry(struct schema_reader *reader, const struct entry *entries, size_t count,
                        const struct entry *a, size_t *comparisons)
{
    for (size_t i = a->run_end; i < count;) {
        const struct entry *b = &entries[i];
        if (b->port != a->port || !str_ends(b->ending, a->ending))
            break;
        /* What makes two entries agree is the same throughout a run. */
        bool bare = !has_request_options(a->endpoint) || !has_request_options(b->endpoint);
        if (bare ? !connection_difference(a, b) : same_options(a, b)) {
            i = b->run_end;
            continue;
        }
        if (++*comparisons > COMPARISONS_MAX)
            return schema_fail(reader, a->endpoint->at,
                               "too many endpoints on port %u have similar wildcards and different "
                               "options to be checked for ambiguity; merge some, or name the hosts",
                               a->port);
        const char *option = conflict(a, b);
        if (option)
            return fail_conflict(reader, a, b, option);
        if (i < a->host_end && !str_starts(b->path_start, a->path_start))
            i = a->host_end; /* a difference in their connections shows between neighbours */
        else if (i < a->ending_end && !str_starts(b->start, a->start))
            i = a->ending_end;
        else
            i++;
    }
    return true;
}

static void mark_ends(struct entry *entries, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        struct entry *a = &entries[i];
        const struct entry *b = a + 1;
        a->run_end = a->ending_end = a->host_end = i + 1;
        if (i + 1 == count || a->port != b->port)
            continue;
        if (same_options(a, b))
            a->run_end = b->run_end;
        if (str_eq(a->ending, b->ending))
            a->ending_end = b->ending_end;
        if (str_eq(a->endpoint->host.text, b->endpoint->host.text))
            a->host_end = b->host_end;
    }
}

bool check_ambiguity(struct schema_reader *reader, const struct policy *policy)
{
    AUTO_ARENA struct arena scratch = {0};
    size_t count = 0;
    struct entry *entries = list_entries(&scratch, policy, &count);
    if (!entries)
        return true;
    qsort(entries, count, sizeof *entries, compare_entries);
    if (!spread_over_ports(&scratch, &entries, &count))
        return schema_fail(reader, entries->endpoint->at,
                           "too many endpoints have 'any_port' beside so many listed ports; give "
                           "them their ports");
    mark_ends(entries, count);
    size_t comparisons = 0;
    for (size_t i = 0; i < count; i++)
        if (!check_entry(reader, entries, count, &entries[i], &comparisons))
            return false;
    return true;
}
