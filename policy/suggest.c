#include "policy/suggest.h"

#include "policy/draft.h"
#include "policy/explain.h"
#include "policy/load.h"
#include "policy/merge.h"

/* One executable's rule. */
struct caller {
    struct str binary;
    struct place **places;
    size_t count;
};

/* One of its endpoints. */
struct place {
    struct policy_endpoint endpoint;
    struct group **groups;
    size_t count;
};

/* The paths that one rule of the sandbox's policy let through there with one method. */
struct group {
    struct policy_matcher model; /* its path is empty if any would do */
    struct str *globs;
    size_t count;
};

struct suggestion {
    const struct suggest_request *request;
    struct arena *arena;
    struct traffic_judge judge;
    struct caller **callers;
    size_t count;
    struct map known; /* callers, places, groups and globs */
    struct buf key;
};

/* The thing of that size which belongs to `owner` and has this `model` and `name`. */
static void *find(struct suggestion *s, const void *owner, const void *model, struct str name,
                  size_t size, bool *fresh)
{
    const void *const pointers[] = {owner, model};
    buf_clear(&s->key);
    buf_add(&s->key, (struct str){(const char *)pointers, sizeof pointers});
    buf_add(&s->key, name);
    void *value = map_get(&s->known, buf_str(&s->key));
    *fresh = !value;
    if (*fresh) {
        value = size ? arena_alloc(s->arena, 1, size) : s;
        map_put(&s->known, arena_str(s->arena, buf_str(&s->key)), value);
    }
    return value;
}

static void keep_deny_rules(struct suggestion *s, const struct traffic_call *call,
                            struct policy_endpoint *into)
{
    FOR_EACH(rule, gates_policy(s->request->gates)->rules)
        FOR_EACH(e, rule->endpoints)
            if (e->deny_rules.count && e->protocol == PROTOCOL_REST &&
                traffic_governed_by(call, e) &&
                rule_lists_caller(rule, call->chain, s->request->conditions))
                FOR_EACH(deny, e->deny_rules)
                    endpoint_add_deny(s->arena, into, deny);
}

static void pin(struct suggestion *s, const struct traffic_call *call, struct policy_endpoint *e)
{
    const struct address *address = call->host.is_address ? &call->host.address : &call->address;
    e->host.text = arena_str(s->arena, host_str(&call->host));
    e->ports.items = array_copy(s->arena, &(uint32_t){call->port}, 1, 0, sizeof(uint32_t));
    e->ports.count = 1;
    e->any_port = e->any_public = e->allow_private = false;
    e->enforcement = ENFORCEMENT_ENFORCE;
    /* An exact name would open private addresses as well. */
    e->public_only = !host_is_door(&call->host) && (!(call->has_address || call->host.is_address) ||
                                                    address_classify(address) == ADDRESS_PUBLIC);
}

/* `model` lends its options, and unless it is `narrowed` its rules. It may be NULL. */
static struct place *find_place(struct suggestion *s, const struct traffic_call *call,
                                const struct policy_endpoint *model, bool narrowed)
{
    bool fresh;
    struct caller *caller = find(s, NULL, NULL, call->chain.items[0], sizeof *caller, &fresh);
    if (fresh) {
        caller->binary = call->chain.items[0];
        *ARENA_PUSH(s->arena, s->callers, s->count) = caller;
    }
    char name[HOST_LENGTH_MAX + 3] = {(char)narrowed, (char)(call->port >> 8), (char)call->port};
    memcpy(name + 3, call->host.name, call->host.length);
    struct place *place =
        find(s, caller, model, (struct str){name, 3U + call->host.length}, sizeof *place, &fresh);
    if (!fresh)
        return place;
    *ARENA_PUSH(s->arena, caller->places, caller->count) = place;
    struct policy_endpoint *e = &place->endpoint;
    *e = *(model ?: (const struct policy_endpoint *)policy_endpoint_type.defaults);
    pin(s, call, e);
    if (narrowed) {
        e->protocol = PROTOCOL_REST;
        e->access = ACCESS_NONE;
        e->rules.count = 0;
        keep_deny_rules(s, call, e);
    }
    return place;
}

/* Is it literal up to a final "**"? Then all globs over paths that it matches stay within it. */
static bool is_open_ended(struct str pattern)
{
    struct str start = str_head(pattern, pattern.len - 2);
    return str_ends(pattern, STR("**")) && str_consists_of(start, "/-_.~@");
}

static void add_path(struct suggestion *s, struct group *group, struct str path)
{
    bool fresh;
    (void)find(s, group, NULL, path, 0, &fresh);
    if (fresh)
        *ARENA_PUSH(s->arena, group->globs, group->count) =
            str_consists_of(path, "/-_.") ? path : draft_path_glob(s->arena, path);
}

/* Does it take paths from a REST endpoint of this rank, to read what they carry? */
static bool guards(const struct policy_endpoint *e, size_t rank)
{
    return (e->protocol > PROTOCOL_REST || e->git.at.line) && endpoint_rank(e) > rank;
}

/* Keeps the caller's endpoints whole, as the log has too little to narrow them: all, or only those
 * that guard paths which a wildcard of `crowded` could open. */
static void add_whole(struct suggestion *s, const struct traffic_call *call,
                      const struct policy_endpoint *crowded)
{
    bool fresh;
    (void)find(s, call, crowded, STR(""), 0, &fresh);
    if (!fresh)
        return;
    FOR_EACH(rule, gates_policy(s->request->gates)->rules)
        FOR_EACH(e, rule->endpoints)
            if ((crowded ? guards(e, endpoint_rank(crowded)) : endpoint_inspects(e)) &&
                traffic_governed_by(call, e) &&
                rule_lists_caller(rule, call->chain, s->request->conditions))
                (void)find_place(s, call, e, false);
}

static void add_request(struct suggestion *s, const struct traffic_item *item,
                        const struct policy_endpoint *model, const struct policy_matcher *by)
{
    struct place *place = find_place(s, item->call, model, true);
    bool fresh;
    struct group *group = find(s, place, by, item->method, sizeof *group, &fresh);
    if (fresh) {
        *ARENA_PUSH(s->arena, place->groups, place->count) = group;
        group->model = by ? *by : group->model;
        group->model.method = item->method;
        if (is_open_ended(group->model.path.text))
            group->model.path.text = STR("");
    }
    add_path(s, group, item->path);
    /* A path with an escaped separator must be allowed in both its readings. */
    struct target target;
    struct err unused;
    if (str_has(item->path, '%') && target_parse(item->path, s->judge.space, &target, &unused) &&
        target.decoded.len && !place->endpoint.allow_encoded_slash)
        add_path(s, group, arena_str(s->arena, target.decoded));
    if (group->count > SUGGEST_PATHS_MAX)
        add_whole(s, item->call, &place->endpoint);
}

/* For a connection that the policy does not let in: what a draft would give it. */
static bool add_drafted(struct suggestion *s, const struct traffic_call *call)
{
    struct msg_denial denial = {.kind = DENIAL_CONNECTION,
                                .binary = call->chain.items[0],
                                .host = host_str(&call->host),
                                .port = call->port};
    struct policy_rule rule;
    struct err unused;
    if (!draft_check_denial(s->arena, &denial, &unused) ||
        !draft_from_denial(s->arena, gates_policy(s->request->gates), &denial, &rule, &unused))
        return false;
    bool fresh;
    (void)find(s, s, NULL,
               str_from(arena_printf(s->arena, "%s %u %s", call->host.name, call->port,
                                     denial.binary.ptr)),
               0, &fresh);
    FOR_EACH(e, rule.endpoints)
        if (fresh)
            find_place(s, call, e, false)->endpoint.public_only = true;
    return true;
}

/* For a request that no endpoint selects: the addresses of its connection's, if it has one. */
static const struct policy_endpoint *plain_model(struct suggestion *s,
                                                 const struct policy_endpoint *neighbour)
{
    if (!neighbour || !neighbour->allowed_ips.count)
        return NULL;
    bool fresh;
    struct policy_endpoint *model = find(s, neighbour, NULL, STR(""), sizeof *model, &fresh);
    *model = *(const struct policy_endpoint *)policy_endpoint_type.defaults;
    model->allowed_ips = neighbour->allowed_ips;
    return model;
}

/* False if it is left out. */
static bool add_item(struct suggestion *s, const struct traffic_item *item)
{
    const struct traffic_call *call = item->call;
    bool denied = item->action == ACTION_DENIED;
    if ((denied && !s->request->with_denied) || !str_starts(call->chain.items[0], STR("/")))
        return false;
    if (!denied && (item->by_provider || (!item->method.len && call->inspected)))
        return true;
    struct traffic_verdict v = traffic_ask(&s->judge, item, NULL);
    const struct policy_endpoint *selected = v.request.selected;
    bool let_in = v.connection.reason == CONNECT_ALLOWED;
    bool by_address = denied && let_in && !item->method.len && v.action == ACTION_DENIED;
    if (by_address || v.request.reason == REQUEST_DENY_RULE)
        return false;
    if (!item->method.len && (!let_in || denied))
        return add_drafted(s, call);
    if (!item->method.len)
        (void)find_place(s, call, v.connection.endpoint, false);
    else if (selected && v.doubt &&
             (selected->protocol != PROTOCOL_REST || v.action != ACTION_ALLOWED))
        add_whole(s, call, NULL);
    else
        add_request(s, item, selected ?: plain_model(s, v.connection.endpoint), v.request.matcher);
    return true;
}

static void finish_place(struct suggestion *s, struct place *place)
{
    for (size_t i = 0; i < place->count; i++) {
        const struct group *group = place->groups[i];
        struct texts globs = {&group->model.path.text, 1};
        if (group->count <= SUGGEST_PATHS_MAX || !group->model.path.text.len)
            globs = suggest_cover_paths(s->arena, group->globs, group->count);
        FOR_EACH(glob, globs) {
            struct policy_matcher allow = group->model;
            allow.path = (struct policy_pattern){.text = *glob};
            endpoint_add_allow(s->arena, &place->endpoint, &allow);
        }
    }
}

static void add_rule(struct suggestion *s, struct policy_edit *edit, const struct caller *caller)
{
    struct policy_endpoint *endpoints = arena_alloc(s->arena, caller->count, sizeof *endpoints);
    for (size_t i = 0; i < caller->count; i++) {
        finish_place(s, caller->places[i]);
        endpoints[i] = caller->places[i]->endpoint;
    }
    struct policy_binary *binary = ARENA_NEW(s->arena, struct policy_binary);
    binary->path.text = str_has(caller->binary, '*') ? draft_literal_glob(s->arena, caller->binary)
                                                     : caller->binary;
    struct str name = str_skip(caller->binary, str_find_last(caller->binary, '/') + 1);
    name = key_from_name(s->arena, name);
    while (str_consume(&name, STR("_")))
        continue;
    policy_edit_add_apart(
        edit,
        &(struct policy_rule){.endpoints = {endpoints, caller->count}, .binaries = {binary, 1}},
        name.len ? name.ptr : "program");
}

struct policy_edit suggest_policy(struct arena *arena, const struct suggest_request *request,
                                  uint64_t *left_out)
{
    struct suggestion s = {request, arena, .judge = traffic_judge_for(arena, request->gates)};
    *left_out = 0;
    for (size_t i = 0; i < request->traffic->count; i++) {
        const struct traffic_item *item = request->traffic->items[i];
        if (!add_item(&s, item))
            *left_out += item->count;
    }
    struct policy bare = *gates_policy(request->gates);
    bare.rules.count = 0;
    bare.preset = (struct policy_preset){0};
    struct policy_edit edit = policy_edit_begin(arena, &bare);
    for (size_t i = 0; i < s.count; i++)
        add_rule(&s, &edit, s.callers[i]);
    map_free(&s.known);
    buf_free(&s.key);
    return edit;
}
