/* Makes up rows. They are only guesses until the oracle has answered them. */
#include "base/encode.h"
#include "base/map.h"
#include "policy/load.h"
#include "policy/predict.h"

/* Of one rule's binaries, and of one endpoint's allow or deny rules. */
enum { TRIES_MAX = 8 };

#define UNLISTED_HOST "unlisted.example"

static const struct str common_binaries[] = {STR_INIT("/usr/bin/curl"), STR_INIT("/usr/bin/git"),
                                             STR_INIT("/usr/bin/wget"), STR_INIT("/usr/bin/env")};

struct maker {
    struct arena *arena;
    const struct oracle *oracle;
    struct map seen;
    struct prediction *rows;
    size_t count;
};

/* A request in parts, so that one can be changed. */
struct sample {
    struct str binary, scheme, host, method, target, body;
    struct texts headers;
    uint32_t port;
};

static struct str example_of(struct arena *arena, const struct glob *glob)
{
    if (!glob)
        return STR("");
    AUTO_BUF struct buf text = {0};
    buf_add(&text, glob->prefix);
    for (size_t at = 0; at < glob->step_count;) {
        const struct glob_step *step = &glob->steps[at];
        at = step->op == GLOB_JUMP ? step->to : at + 1;
        if (step->op == GLOB_BYTE)
            buf_add_char(&text, (char)step->byte);
        if (step->op != GLOB_ONE && step->op != GLOB_MANY)
            continue;
        const char *byte = "xabcdefghijklmnopqrstuvwyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./";
        while (byte[1] && !glob_set_has(step->set, (uint8_t)*byte))
            byte++;
        buf_add_char(&text, *byte);
    }
    buf_add(&text, glob->suffix);
    return arena_str(arena, buf_str(&text));
}

static struct str example_binary(struct arena *arena, const struct glob *glob)
{
    if (glob && glob_match(glob, common_binaries[0]))
        return common_binaries[0];
    struct str path = example_of(arena, glob);
    return str_starts(path, STR("/")) ? path
                                      : str_from(arena_printf(arena, "/%.*s", STR_ARG(path)));
}

static struct question question_of(struct arena *arena, const struct sample *s)
{
    bool bytes = str_eq(s->scheme, STR("tcp")), secure = s->port != 80;
    AUTO_BUF struct buf url = {0};
    buf_printf(&url, "%.*s%s://", STR_ARG(s->scheme), secure && !bytes ? "s" : "");
    buf_printf(&url, str_has(s->host, ':') ? "[%.*s]" : "%.*s", STR_ARG(s->host));
    if (bytes || (secure && s->port != 443))
        buf_printf(&url, ":%u", s->port);
    if (!bytes)
        buf_printf(&url, "%s%.*s", str_starts(s->target, STR("/")) ? "" : "/", STR_ARG(s->target));
    return (struct question){.binary = s->binary,
                             .method = bytes ? STR("") : s->method,
                             .url = arena_str(arena, buf_str(&url)),
                             .headers = s->headers,
                             .body = s->body};
}

/* False if it has been noted before. */
static bool note(struct maker *maker, const struct question *question, const struct answer *answer)
{
    const char *key = arena_printf(maker->arena, "%s %s %.*s", answer->aim.chain.items[0].ptr,
                                   aim_text(maker->arena, &answer->aim), STR_ARG(question->body));
    if (map_get(&maker->seen, str_from(key)))
        return false;
    map_put(&maker->seen, str_from(key), maker);
    return true;
}

/* Makes a row of it if `allower` allows it or, with NULL, if it is not allowed. */
static bool offer(struct maker *maker, const struct sample *sample,
                  const struct policy_rule *allower, const char *name)
{
    struct question question = question_of(maker->arena, sample);
    struct answer answer;
    if (!maker->oracle->ask(maker->oracle->context, &question, &answer) ||
        (answer.verdict == VERDICT_ALLOW) != (allower != NULL) ||
        (allower && answer.rule != allower))
        return false;
    if (note(maker, &question, &answer))
        *ARENA_PUSH(maker->arena, maker->rows, maker->count) = (struct prediction){
            .name = str_from(name),
            .question = question,
            .expect = answer.verdict,
            .layer = answer.layer,
            .rule = str_from(answer_rule(&answer)),
        };
    return true;
}

static struct str body_for(struct arena *arena, const struct policy_endpoint *e,
                           const struct policy_matcher *m)
{
    if (e->protocol == PROTOCOL_GRAPHQL) {
        struct str field = m->fields.count ? example_of(arena, m->fields.items[0].glob) : STR("x");
        struct str name = example_of(arena, m->operation_name.glob);
        const char *type = operation_type.words[m->operation_type ?: OPERATION_QUERY];
        return str_from(arena_printf(arena, "{\"query\":\"%s %.*s { %.*s }\"}", type, STR_ARG(name),
                                     STR_ARG(field)));
    }
    const struct policy_choice *tools = matcher_tools(m);
    struct json call = json_object(arena);
    json_add_text(call, "jsonrpc", "2.0");
    json_add_int(call, "id", 1);
    bool named = m->method.len && !str_has(m->method, '*');
    json_add_str(call, "method", named ? m->method : tools ? STR("tools/call") : STR("tools/list"));
    if (tools && tools->any.count)
        json_add_str(json_add_object(call, "params"), "name",
                     example_of(arena, tools->any.items[0].glob));
    AUTO_BUF struct buf text = {0};
    json_write(&text, call);
    return arena_str(arena, buf_str(&text));
}

/* Makes the sample a request that the matcher speaks of. */
static void fit(struct arena *arena, struct sample *s, const struct policy_endpoint *e,
                const struct policy_matcher *m)
{
    const struct glob *path = m->path.glob ?: e->path.glob;
    AUTO_BUF struct buf target = {0};
    buf_add(&target, example_of(arena, path));
    FOR_EACH(choice, m->query) {
        buf_add_char(&target, choice == m->query.items ? '?' : '&');
        percent_encode(&target, choice->key);
        buf_add_char(&target, '=');
        percent_encode(&target,
                       choice->any.count ? example_of(arena, choice->any.items[0].glob) : STR(""));
    }
    s->target = arena_str(arena, buf_str(&target));
    s->method = m->method.len && !str_has(m->method, '*') ? m->method : STR("GET");
    if (e->protocol >= PROTOCOL_GRAPHQL && e->protocol <= PROTOCOL_JSON_RPC) {
        s->method = STR("POST");
        s->body = body_for(arena, e, m);
    }
    if (e->protocol == PROTOCOL_MCP) {
        const char *revision = e->mcp.versions.items[0].ptr;
        struct str *header = ARENA_NEW(arena, struct str);
        *header = str_from(arena_printf(arena, "MCP-Protocol-Version: %s", revision));
        s->headers = (struct texts){header, 1};
    }
}

static bool offer_allowed(struct maker *maker, const struct policy_rule *rule,
                          const struct policy_endpoint *e, struct sample *out)
{
    struct arena *arena = maker->arena;
    *out = (struct sample){
        .scheme = e->protocol == PROTOCOL_TCP         ? STR("tcp")
                  : e->protocol == PROTOCOL_WEBSOCKET ? STR("ws")
                                                      : STR("http"),
        .host = e->host.text.len ? example_of(arena, e->host.glob) : STR("example.com"),
        .port = e->ports.count ? e->ports.items[0] : 443,
    };
    const char *name = arena_printf(arena, "what %s allows", rule->key.ptr);
    for (size_t b = 0; b < size_min(rule->binaries.count, TRIES_MAX); b++) {
        out->binary = example_binary(arena, rule->binaries.items[b].path.glob);
        for (size_t i = 0; i < size_min(e->rules.count ?: 1, TRIES_MAX); i++) {
            static const struct policy_matcher anything;
            fit(arena, out, e, e->rules.count ? &e->rules.items[i].allow : &anything);
            if (offer(maker, out, rule, name))
                return true;
        }
    }
    return false;
}

static void offer_other_callers(struct maker *maker, const struct sample *allowed)
{
    struct sample other = *allowed;
    for (size_t i = 0; i < ARRAY_LEN(common_binaries); i++) {
        other.binary = common_binaries[i];
        if (offer(maker, &other, NULL, "the same from another binary"))
            break;
    }
    other = *allowed;
    other.port = allowed->port == 8443 ? 9443 : 8443;
    offer(maker, &other, NULL, "the same on another port");
}

static void offer_other_requests(struct maker *maker, const struct sample *allowed,
                                 const struct policy_endpoint *e)
{
    struct sample other = *allowed;
    for (struct str methods = STR("POST DELETE GET");
         e->protocol == PROTOCOL_REST && str_next(&methods, ' ', &other.method);)
        if (offer(maker, &other, NULL, "the same with another method"))
            break;
    other = *allowed;
    other.target = STR("/unlisted/path");
    offer(maker, &other, NULL, "the same on another path");
    for (size_t i = 0; i < size_min(e->deny_rules.count, TRIES_MAX); i++) {
        fit(maker->arena, &other, e, &e->deny_rules.items[i]);
        offer(maker, &other, NULL, "what a deny rule forbids");
    }
}

static void offer_for_rule(struct maker *maker, const struct policy_rule *rule)
{
    bool exercised = false, limits_shown = false;
    FOR_EACH(e, rule->endpoints) {
        struct sample allowed;
        bool adds = !exercised || (endpoint_inspects(e) && (!limits_shown || e->deny_rules.count));
        if (!adds || !offer_allowed(maker, rule, e, &allowed))
            continue;
        if (!exercised)
            offer_other_callers(maker, &allowed);
        exercised = true;
        size_t before = maker->count;
        if (endpoint_inspects(e))
            offer_other_requests(maker, &allowed, e);
        limits_shown |= maker->count > before;
    }
}

struct predictions predictions_suggest(struct arena *arena, const struct policy *policy,
                                       struct predictions known, const struct oracle *oracle)
{
    struct maker maker = {.arena = arena, .oracle = oracle};
    struct answer answer;
    FOR_EACH(row, known)
        if (oracle->ask(oracle->context, &row->question, &answer))
            note(&maker, &row->question, &answer);
    FOR_EACH(rule, policy->rules)
        offer_for_rule(&maker, rule);
    const struct sample stranger = {.binary = common_binaries[0],
                                    .scheme = STR("http"),
                                    .host = STR(UNLISTED_HOST),
                                    .method = STR("GET"),
                                    .port = 443};
    offer(&maker, &stranger, NULL, "a host that no rule lists");
    map_free(&maker.seen);
    return (struct predictions){maker.rows, maker.count};
}
