#include "policy/traffic.h"

#include "base/logcall.h"
#include "base/logreader.h"
#include "policy/load.h"
#include "policy/match.h"
#include "policy/merge.h"

/* ---- Reading ---- */

/* A host and port. */
struct site {
    struct traffic_call *opener; /* the last that was let in, for lines with no trailer */
    bool shared;
};

static void *remember(struct traffic *t, struct map *map, size_t size)
{
    void *value = map_get(map, buf_str(&t->key));
    if (!value) {
        value = arena_alloc(&t->arena, 1, size);
        map_put(map, arena_str(&t->arena, buf_str(&t->key)), value);
    }
    return value;
}

static struct traffic_call *find_call(struct traffic *t, const struct logcall *line)
{
    struct host host;
    uint16_t port;
    struct err unused;
    if (!host_parse_authority(line->authority, line->secure ? 443 : 80, &host, &port, &unused) ||
        str_eq(host_str(&host), STR("policy.local")))
        return NULL;
    buf_clear(&t->key);
    buf_add(&t->key, (struct str){(const char *)&port, sizeof port});
    buf_add(&t->key, host_str(&host));
    struct site *site = remember(t, &t->sites, sizeof *site);
    if (!line->chain.len) {
        t->unattributed += site->opener ? 0 : line->count;
        if (site->opener)
            site->opener->guessed |= site->shared;
        return site->opener;
    }
    buf_add_char(&t->key, ' ');
    buf_add(&t->key, line->chain);
    struct traffic_call *call = remember(t, &t->calls, sizeof *call);
    if (!call->chain.count) {
        *call = (struct traffic_call){.host = host, .port = port};
        struct str *chain = NULL, rest = line->chain;
        for (struct str path; logcall_next_caller(&t->arena, &rest, &path);)
            *ARENA_PUSH(&t->arena, chain, call->chain.count) = path;
        call->chain.items = chain;
    }
    if (!line->method.len && line->action == ACTION_ALLOWED) {
        site->shared |= site->opener && site->opener != call;
        site->opener = call;
    }
    return call;
}

/* Other refusals, such as of a malformed request or a withheld key, are not the rules' doing. */
static bool is_by_rules(const struct logcall *line)
{
    if (str_choice("opa|ssrf", line->engine) >= 0)
        return true;
    return line->path.len && str_starts(line->engine, STR("l7")) &&
           (line->action != ACTION_DENIED || str_starts(line->reason, STR("L7_REQUEST ")));
}

static void add_line(struct traffic *t, const struct logcall *line)
{
    struct traffic_call *call = is_by_rules(line) && !line->is_trial ? find_call(t, line) : NULL;
    if (!call)
        return;
    bool is_request = str_starts(line->engine, STR("l7"));
    call->has_requests |= is_request;
    call->inspected |= is_request || str_eq(line->mode, STR("inspect"));
    if (line->address.len)
        call->has_address = address_parse(line->address, &call->address);
    struct traffic_item item = {call,
                                is_request ? line->method : STR(""),
                                is_request ? line->path : STR(""),
                                line->secure,
                                line->action,
                                str_starts(line->rule, STR(PROVIDER_PREFIX)),
                                0};
    const uintptr_t fixed[] = {(uintptr_t)call,
                               item.action * 4U + item.secure * 2U + item.by_provider};
    buf_clear(&t->key);
    buf_add(&t->key, (struct str){(const char *)fixed, sizeof fixed});
    buf_add(&t->key, item.method);
    buf_add(&t->key, item.path);
    struct traffic_item *known = remember(t, &t->seen, sizeof *known);
    if (!known->call) {
        *known = item;
        known->method = logcall_unescape(&t->arena, item.method);
        known->path = logcall_unescape(&t->arena, item.path);
        *ARENA_PUSH(&t->arena, t->items, t->count) = known;
    }
    known->count += line->count;
}

bool traffic_read(struct traffic *traffic, const char *folder, struct err *err)
{
    CLEANUP(logreader_close) struct logreader reader;
    const struct log_query everything = {.lines = UINT64_MAX, .without[LOG_GATEWAY] = true};
    if (!logreader_open(&reader, folder, &everything, err))
        return false;
    struct logline line;
    bool first = true;
    for (enum log_source source; logreader_next(&reader, &line, &source); first = false) {
        struct logcall call;
        if (logcall_read(&line, &call))
            add_line(traffic, &call);
        else
            traffic->incomplete |= str_starts(line.message, STR("CONFIG:DEGRADED")) &&
                                   str_contains(line.message, STR("dropped"));
        /* A whole log starts before any traffic. */
        traffic->incomplete |= first && call.action != ACTION_NONE;
    }
    return logreader_check(&reader, err);
}

void traffic_free(struct traffic *traffic)
{
    map_free(&traffic->calls);
    map_free(&traffic->sites);
    map_free(&traffic->seen);
    buf_free(&traffic->key);
    arena_free(&traffic->arena);
}

const char *traffic_describe(struct arena *arena, const struct traffic_item *item)
{
    AUTO_BUF struct buf text = {0};
    bool is_request = item->method.len;
    buf_printf(&text, "%s ", is_request ? item->method.ptr : "CONNECT");
    event_format_target(&(struct event){.class = is_request ? EVENT_HTTP : EVENT_NET,
                                        .scheme = item->secure ? STR("https") : STR("http"),
                                        .host = host_str(&item->call->host),
                                        .port = item->call->port},
                        &text);
    buf_add(&text, item->path);
    return arena_cstr(arena, buf_str(&text));
}

/* ---- Judging ---- */

bool traffic_governed_by(const struct traffic_call *call, const struct policy_endpoint *endpoint)
{
    const struct glob *hosts = pattern_or_all(&endpoint->host);
    return hosts && endpoint_takes_port(endpoint, call->port) &&
           glob_match(hosts, host_str(&call->host));
}

static bool reaches(const struct traffic_call *logged, const struct gate_call *call,
                    struct traffic_verdict *v, struct err *why)
{
    const struct address *address = logged->has_address ? &logged->address : NULL;
    if (call->host->is_address)
        address = &call->host->address;
    struct reach_verdict reach = address && !v->connection.door
                                     ? gate_address(call, &v->connection, address, false)
                                     : gate_destination(call, &v->connection);
    if (reach.reason != REACH_ALLOWED && why)
        gate_reach_why(call, &reach, why);
    if (reach.reason == REACH_ALLOWED && !address && !v->connection.door &&
        v->connection.endpoint->allowed_ips.count)
        v->doubt = "the endpoint has allowed_ips, and the log has no address";
    return reach.reason == REACH_ALLOWED;
}

static bool asks_for_query(const struct policy_matcher *m, const struct traffic_item *item)
{
    return m->query.count && (!m->method.len || match_method(m->method, item->method)) &&
           match_glob(m->path.glob, item->path, !m->path.text.len);
}

static bool query_matters(const struct policy_endpoint *e, const struct traffic_item *item,
                          bool passes)
{
    if (!traffic_governed_by(item->call, e))
        return false;
    FOR_EACH(allow, e->rules)
        if (!passes && asks_for_query(&allow->allow, item))
            return true;
    FOR_EACH(deny, e->deny_rules)
        if (passes && asks_for_query(deny, item))
            return true;
    return false;
}

static bool has_query_rules(const struct policy_endpoint *e)
{
    size_t keys = 0;
    FOR_EACH(allow, e->rules)
        keys += allow->allow.query.count;
    FOR_EACH(deny, e->deny_rules)
        keys += deny->query.count;
    return keys > 0;
}

struct traffic_judge traffic_judge_for(struct arena *arena, const struct gates *gates)
{
    struct traffic_judge judge = {gates, .space = ARENA_NEW(arena, struct target_space)};
    const struct policy_endpoint **queried = NULL;
    FOR_EACH(rule, gates_policy(gates)->rules)
        FOR_EACH(e, rule->endpoints)
            if (has_query_rules(e))
                *ARENA_PUSH(arena, queried, judge.queried.count) = e;
    judge.queried.items = queried;
    return judge;
}

static void judge_request(const struct traffic_judge *judge, const struct gate_call *call,
                          const struct traffic_item *item, const struct target *target,
                          struct traffic_verdict *v)
{
    v->request = gate_request(judge->gates, call, item->method, target);
    if (v->request.reason == REQUEST_UNSUPPORTED && v->request.selected &&
        v->request.selected->protocol != PROTOCOL_REST) {
        v->doubt = "the endpoint judges what a request carries, which no log has";
        v->action = item->action;
        return;
    }
    bool allowed = v->request.reason == REQUEST_ALLOWED;
    v->action = allowed ? ACTION_ALLOWED : (v->request.pass ? ACTION_AUDIT : ACTION_DENIED);
    if (v->request.pass && v->request.limits_refs)
        v->doubt = "the endpoint limits the refs of a push, which no log has";
    if (allowed || v->request.reason == REQUEST_NOT_ALLOWED)
        FOR_EACH(each, judge->queried)
            if (!v->doubt && query_matters(*each, item, allowed))
                v->doubt = "a rule asks about the query, which no log has";
}

struct traffic_verdict traffic_ask(const struct traffic_judge *judge,
                                   const struct traffic_item *item, struct err *why)
{
    const struct traffic_call *logged = item->call;
    const struct gate_call call = {logged->chain.items, logged->chain.count, &logged->host,
                                   logged->port};
    struct traffic_verdict v = {ACTION_DENIED, .connection = gate_connect(judge->gates, &call)};
    if (v.connection.reason != CONNECT_ALLOWED) {
        if (why)
            gate_connect_why(&call, &v.connection, why);
        return v;
    }
    v.rule = v.connection.rule;
    if (!reaches(logged, &call, &v, why))
        return v;
    v.action = ACTION_ALLOWED;
    if (v.connection.mode != GATE_INSPECT)
        return v;
    struct target target;
    struct err unused;
    if (!item->method.len) {
        if (!logged->inspected && item->action == ACTION_ALLOWED)
            v.doubt = "its requests would be judged, and were not logged since they were not";
    } else if (!target_parse(item->path, judge->space, &target, &unused)) {
        v.doubt = "the log has only a part of its path";
    } else {
        judge_request(judge, &call, item, &target, &v);
        v.rule = v.request.rule;
        if (why && v.request.reason != REQUEST_ALLOWED)
            gate_request_why(item->method, &target, &v.request, why);
    }
    return v;
}
