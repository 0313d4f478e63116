#include "policy/diff.h"

#include "policy/load.h"
#include "policy/merge.h"
#include "policy/print.h"
#include "policy/prove/compare.h"
#include "policy/prove/prove.h"

/* Some seconds. */
#define DIFF_STEPS (200 * (uint64_t)PROVE_STEPS_QUICK)

struct search {
    struct comparison comparison;
    struct arena *arena;
    struct diff_example *examples;
    size_t count;
    struct map known; /* places in `examples`, by rule and request */
    const struct policy_rule *rule;
    const struct policy_pattern *binary;
};

static const char *describe(struct arena *arena, const struct witness *w, bool other_address)
{
    AUTO_BUF struct buf text = {0};
    char address[ADDRESS_TEXT_SIZE];
    witness_request(w, &text);
    if (other_address)
        buf_printf(&text, " at %s", address_format(&w->address, address));
    if (w->depth == WITNESS_RAW || w->depth == WITNESS_UNINSPECTED)
        buf_printf(&text, " (%s)", w->depth == WITNESS_RAW ? "raw bytes" : "uninspected");
    return arena_cstr(arena, buf_str(&text));
}

static void add_example(struct search *s, const struct witness *w, bool other_address)
{
    const char *request = describe(s->arena, w, other_address);
    struct str key = str_from(arena_printf(s->arena, "%s %s", s->rule->key.ptr, request));
    size_t *place = map_get(&s->known, key);
    if (!place) {
        place = array_copy(s->arena, &s->count, 1, 0, sizeof *place);
        map_put(&s->known, key, place);
        *ARENA_PUSH(s->arena, s->examples, s->count) =
            (struct diff_example){s->rule, .request = request, .witness = *w};
    }
    struct texts *binaries = &s->examples[*place].binaries;
    if (binaries->count && str_eq(binaries->items[binaries->count - 1], s->binary->text))
        return;
    struct str *items = UNSHARE(s->arena, *binaries, 1);
    items[binaries->count++] = s->binary->text;
}

static bool find_example(struct search *s, formula given)
{
    struct comparison *c = &s->comparison;
    struct logic *l = c->model.logic;
    const struct model_side *other = &c->model.sides[BOUNDARY];
    struct witness w;
    if (compare_reach(c, ALL(l, given, negate(other->listed)), &w) ||
        compare_requests(c, given, &w))
        add_example(s, &w, false);
    else if (compare_reach(c, given, &w))
        add_example(s, &w, true);
    else
        return false;
    return true;
}

/* One example for each allow rule, or for each common method that `access` stands for. */
static bool find_by_requests(struct search *s, const struct policy_endpoint *e, formula caller)
{
    struct model *m = &s->comparison.model;
    struct logic *l = m->logic;
    const struct reading plain = {m, l, {CARRIER_HTTP, CONTENT_OTHER}, false};
    formula passes = model_passes_as_sent(m, CANDIDATE, plain.shape);
    bool found = false;
    FOR_EACH(rule, e->rules)
        found |= find_example(s, ALL(l, caller, passes, model_http(&plain, &rule->allow, false)));
    for (struct str rest = STR("GET|POST|PUT|PATCH|DELETE"), method;
         e->access && str_next(&rest, '|', &method);)
        found |= find_example(s, ALL(l, caller, passes, model_method(l, method)));
    return found;
}

static void visit_binary(struct search *s, const struct policy_endpoint *e)
{
    struct comparison *c = &s->comparison;
    struct logic *l = c->model.logic;
    const struct model_side *sides = c->model.sides;
    formula caller = logic_some(l, VAR_CHAIN, model_binary(&c->model, s->binary));
    struct witness w;
    if (compare_bytes(c, ALL(l, caller, sides[BOUNDARY].reaches), &w)) {
        add_example(s, &w, false);
        if (!endpoint_inspects(e))
            return;
    }
    if (e->protocol != PROTOCOL_REST || sides[CANDIDATE].raw || !find_by_requests(s, e, caller))
        (void)find_example(s, caller);
}

static bool visit(void *context, const struct destination *destination)
{
    struct search *s = context;
    struct comparison *c = &s->comparison;
    model_enter(&c->model, destination);
    struct witness any;
    if (!compare_all(c, &any))
        return false;
    FOR_EACH(clause, destination->endpoints[CANDIDATE]) {
        s->rule = clause->rule;
        FOR_EACH(binary, clause->rule->binaries) {
            s->binary = &binary->path;
            if (s->count < DIFF_EXAMPLES_MAX && !c->model.logic->budget.spent)
                visit_binary(s, clause->endpoint);
        }
    }
    return s->count >= DIFF_EXAMPLES_MAX;
}

static yyjson_val *overrides_of(struct arena *arena, const struct policy *policy)
{
    struct json json = json_object(arena);
    policy_json(&(struct policy){.overrides = policy->overrides}, json);
    return json_freeze(json);
}

/* The prover leaves them out, but for confirming an example. If they agree, they add no difference.
 */
static bool overrides_agree(struct arena *arena, const struct policy *a, const struct policy *b)
{
    return yyjson_equals(overrides_of(arena, a), overrides_of(arena, b));
}

static const char *compare_networks(struct search *s, const struct policy *wider,
                                    const struct policy *other, uint64_t now)
{
    struct comparison *c = &s->comparison;
    compare_open(c, s->arena, wider, other, &(struct prove_limits){.steps = DIFF_STEPS});
    c->now = now;
    bool cut = destinations_search(&(struct destination_search){.solver = &c->model.solver,
                                                                .policies = c->policies,
                                                                .now = now,
                                                                .visit = visit,
                                                                .context = s});
    const char *doubt = cut ? "there are too many differences to list" : NULL;
    if (c->model.logic->budget.spent)
        doubt = "the policies are too involved to compare in full; use fewer wildcards on one host";
    else if (c->spoiled)
        doubt = "a difference could not be confirmed, as with a name or path too long to send";
    else if (!overrides_agree(s->arena, wider, other))
        doubt = "network_overrides differ, and only what the rules change is listed; compare those "
                "by eye";
    compare_close(c);
    map_free(&s->known);
    return doubt;
}

struct diff policy_diff(struct arena *arena, const struct policy *wider, const struct policy *other,
                        uint64_t now)
{
    struct search s = {.arena = arena};
    struct diff diff = {.doubt = compare_networks(&s, wider, other, now)};
    diff.examples.items = s.examples;
    diff.examples.count = s.count;
    struct policy_path *paths = NULL;
    FOR_EACH(path, wider->paths)
        if (!policy_grants(other, path))
            *ARENA_PUSH(arena, paths, diff.paths.count) = *path;
    diff.paths.items = paths;
    return diff;
}

/* ---- All else ---- */

/* Adds "SECTION.KEY" = its value to the object `out`. */
static void list_members(struct arena *arena, yyjson_val *policy, struct json out)
{
    yyjson_obj_iter sections = yyjson_obj_iter_with(policy);
    for (yyjson_val *section; (section = yyjson_obj_iter_next(&sections));) {
        if (str_choice("preset|network_policies", json_str(section)) >= 0)
            continue;
        yyjson_obj_iter members = yyjson_obj_iter_with(yyjson_obj_iter_get_val(section));
        for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));)
            if (str_choice("read_only|read_write", json_str(key)) < 0)
                json_add_copy(
                    out, arena_printf(arena, "%s.%s", json_str(section).ptr, json_str(key).ptr),
                    yyjson_obj_iter_get_val(key));
    }
}

/* How keys are used, and until when a rule holds: no request shows either. */
static void list_options(struct arena *arena, const struct policy *policy, struct json out)
{
    FOR_EACH(rule, policy->rules) {
        if (rule->expires_at.seconds)
            json_add_str(out, arena_printf(arena, "network_policies.%s.expires_at", rule->key.ptr),
                         rule->expires_at.text);
        FOR_EACH(e, rule->endpoints) {
            struct json json = json_object(arena);
            schema_write(&policy_endpoint_type, e, json);
            yyjson_obj_iter members = yyjson_obj_iter_with(json_freeze(json));
            for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));)
                if (strstr(json_str(key).ptr, "credential") || strstr(json_str(key).ptr, "signing"))
                    json_add_copy(out,
                                  arena_printf(arena, "%s of %.*s in rule %s", json_str(key).ptr,
                                               STR_ARG(e->host.text), rule->key.ptr),
                                  yyjson_obj_iter_get_val(key));
        }
    }
}

static yyjson_val *settings_of(struct arena *arena, const struct policy *policy)
{
    /* With every section written out, a default equals the same value written down. */
    struct policy whole = *policy;
    whole.filesystem.at.line = whole.landlock.at.line = 1;
    struct json json = json_object(arena), settings = json_object(arena);
    policy_json(&whole, json);
    list_members(arena, json_freeze(json), settings);
    list_options(arena, policy, settings);
    return json_freeze(settings);
}

struct texts policy_diff_settings(struct arena *arena, const struct policy *a,
                                  const struct policy *b)
{
    yyjson_val *sides[] = {settings_of(arena, a), settings_of(arena, b)};
    struct str *keys = NULL;
    size_t count = 0;
    for (size_t side = 0; side < 2; side++) {
        yyjson_obj_iter members = yyjson_obj_iter_with(sides[side]),
                        others = yyjson_obj_iter_with(sides[!side]);
        for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));) {
            yyjson_val *other = yyjson_obj_iter_get(&others, json_str(key).ptr);
            if (!other || (!side && !yyjson_equals(yyjson_obj_iter_get_val(key), other)))
                *ARENA_PUSH(arena, keys, count) = json_str(key);
        }
    }
    return (struct texts){keys, count};
}
