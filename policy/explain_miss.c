/* Near misses. They only describe a denial, and have no say in it. */
#include "policy/explain.h"
#include "policy/load.h"
#include "policy/match.h"
#include "policy/merge.h"

enum { MISSES_MAX = 20, LISTED_MAX = 8, TYPO_EDITS = 2 };

/* From farthest to nearest. */
enum failure { FAR, HOST, PORT, BINARY, EXPIRY, CONTENT, PATH, METHOD, QUERY, FAILURES };
static const char *const failure_names[] = {"",        "host", "port",   "binary", "expiry",
                                            "content", "path", "method", "query"};

struct survey {
    struct arena *arena;
    const struct gates_conditions *conditions;
    const struct aim *aim;
    struct target target;
    struct gate_question asked; /* its target is NULL if there is no request to read */
};

struct finding {
    enum failure failure;
    const struct policy_endpoint *endpoint;
    const char *text;
};

static bool stands_for(const struct gates_conditions *under, const struct policy_binary *binary,
                       struct str path)
{
    for (size_t i = 0; i < under->alias_count; i++)
        if (str_eq(under->aliases[i].target, path) &&
            str_eq(under->aliases[i].listed, binary->path.text))
            return true;
    return match_glob(binary->path.glob, path, false);
}

bool rule_lists_caller(const struct policy_rule *rule, struct texts chain,
                       const struct gates_conditions *conditions)
{
    FOR_EACH(binary, rule->binaries)
        FOR_EACH(path, chain)
            if (stands_for(conditions, binary, *path))
                return true;
    return false;
}

/* Its last two labels. */
static struct str domain_of(struct str name)
{
    size_t last = str_find_last(name, '.'), before = str_find_last(str_head(name, last), '.');
    return before < last ? str_skip(name, before + 1) : name;
}

static bool resembles(struct str listed, const struct host *host)
{
    return str_distance(listed, host_str(host)) <= TYPO_EDITS ||
           (!host->is_address && str_eq(domain_of(listed), domain_of(host_str(host))));
}

struct words {
    struct str items[LISTED_MAX + 1];
    size_t count;
};

static void words_add(struct words *words, struct str word)
{
    for (size_t i = 0; i < words->count; i++)
        if (str_eq(words->items[i], word))
            return;
    if (words->count <= LISTED_MAX) {
        words->items[words->count] = words->count < LISTED_MAX ? word : STR("...");
        words->count++;
    }
}

static const char *words_text(struct arena *arena, const struct words *words)
{
    return texts_join(arena, (struct texts){words->items, words->count}, ", ");
}

static struct finding miss_of_rest(const struct survey *survey, const struct policy_endpoint *e)
{
    struct arena *arena = survey->arena;
    const struct gate_question *asked = &survey->asked;
    struct policy_endpoint spelled = *e;
    endpoint_spell_access(arena, &spelled);
    struct words methods = {0}, paths = {0};
    bool by_query = false;
    FOR_EACH(rule, spelled.rules) {
        const struct policy_matcher *m = &rule->allow;
        bool method = match_method(m->method, asked->method);
        bool path = e->access || match_glob(pattern_or_all(&m->path), asked->path, false);
        if (method && path && (e->access || match_http(m, asked, false)))
            return (struct finding){0};
        by_query |= method && path;
        if (method != path)
            words_add(path ? &methods : &paths, path ? m->method : m->path.text);
    }
    if (by_query)
        return (struct finding){QUERY, e, "allows this method and path, but not with this query"};
    if (methods.count)
        return (struct finding){METHOD, e,
                                arena_printf(arena, "allows %s on this path but not %.*s",
                                             words_text(arena, &methods), STR_ARG(asked->method))};
    return (struct finding){
        PATH, e,
        paths.count
            ? arena_printf(arena, "allows %.*s on %s but not on %.*s", STR_ARG(asked->method),
                           words_text(arena, &paths), STR_ARG(asked->path))
            : arena_printf(arena, "lists this host and binary but nothing on %.*s",
                           STR_ARG(asked->path))};
}

static struct finding miss_of_request(const struct survey *survey, const struct policy_endpoint *e)
{
    if (!survey->asked.target || !endpoint_inspects(e))
        return (struct finding){0};
    if (!match_glob(e->scope, survey->asked.path, false))
        return (struct finding){PATH, e,
                                arena_printf(survey->arena, "covers %.*s on this host but not %.*s",
                                             STR_ARG(e->path.text), STR_ARG(survey->asked.path))};
    if (e->protocol == PROTOCOL_REST)
        return miss_of_rest(survey, e);
    return (struct finding){CONTENT, e,
                            arena_printf(survey->arena,
                                         "covers this path, but its %s rules do not allow this",
                                         policy_protocol_name(e->protocol))};
}

static struct finding miss_of_port(const struct survey *survey, const struct policy_endpoint *e)
{
    struct words ports = {0};
    for (size_t i = 0; i < size_min(e->ports.count, LISTED_MAX + 1); i++)
        words_add(&ports, str_from(arena_printf(survey->arena, "%u", e->ports.items[i])));
    return (struct finding){PORT, e,
                            arena_printf(survey->arena, "lists this host on port %s but not %u",
                                         words_text(survey->arena, &ports), survey->aim->port)};
}

static struct finding miss_of(const struct survey *survey, const struct policy_rule *rule,
                              const struct policy_endpoint *e, bool binary)
{
    const struct aim *aim = survey->aim;
    struct arena *arena = survey->arena;
    bool host = match_glob(pattern_or_all(&e->host), host_str(&aim->host), false);
    bool port = endpoint_takes_port(e, aim->port);
    bool current = !policy_rule_has_expired(rule, survey->conditions->now);
    if (e->any_public && binary && port && current)
        return (struct finding){0}; /* it gave way to another endpoint */
    if (!host + !port + !binary + !current > 1 || (!host && !resembles(e->host.text, &aim->host)))
        return (struct finding){0};
    if (!host)
        return (struct finding){HOST, e,
                                arena_printf(arena, "lists this binary for %.*s but not for %s",
                                             STR_ARG(e->host.text), aim->host.name)};
    if (!port)
        return miss_of_port(survey, e);
    if (!binary)
        return (struct finding){
            BINARY, e,
            arena_printf(arena, "lists this host but not %.*s", STR_ARG(aim->chain.items[0]))};
    if (!current)
        return (struct finding){EXPIRY, e,
                                arena_printf(arena, "expired at %s", rule->expires_at.text.ptr)};
    return miss_of_request(survey, e);
}

static struct finding nearest_of(const struct survey *survey, const struct policy_rule *rule)
{
    struct finding best = {0};
    bool binary = rule_lists_caller(rule, survey->aim->chain, survey->conditions);
    FOR_EACH(e, rule->endpoints) {
        struct finding its = miss_of(survey, rule, e, binary);
        best = its.failure > best.failure ? its : best;
    }
    return best;
}

struct near_misses explain_near_misses(struct arena *arena, const struct policy *policy,
                                       const struct gates_conditions *conditions,
                                       const struct answer *answer)
{
    bool unlisted =
        answer->request == REQUEST_NOT_ALLOWED || answer->request == REQUEST_NO_SELECTOR;
    if (answer->denial ||
        (answer->layer != LAYER_CONNECTION && !(answer->layer == LAYER_REQUEST && unlisted)))
        return (struct near_misses){0};
    struct survey survey = {.arena = arena, .conditions = conditions, .aim = &answer->aim};
    AUTO_FREE struct target_space *space = mem_resize(NULL, 1, sizeof *space);
    if (unlisted && target_parse(answer->aim.target, space, &survey.target, &(struct err){""}))
        survey.asked =
            (struct gate_question){answer->method, survey.target.path, &survey.target, NULL};

    struct finding *findings = arena_alloc(arena, policy->rules.count + 1, sizeof *findings);
    for (size_t i = 0; i < policy->rules.count; i++)
        findings[i] = nearest_of(&survey, &policy->rules.items[i]);
    struct near_miss *misses = NULL;
    size_t count = 0;
    for (enum failure failure = FAILURES - 1; failure > (unlisted ? PORT : FAR); failure--)
        for (size_t i = 0; i < policy->rules.count && count < MISSES_MAX; i++)
            if (findings[i].failure == failure)
                *ARENA_PUSH(arena, misses, count) =
                    (struct near_miss){&policy->rules.items[i], findings[i].endpoint,
                                       failure_names[failure], findings[i].text};
    return (struct near_misses){misses, count};
}
