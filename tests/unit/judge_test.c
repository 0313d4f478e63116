#include "policy/predict.h"
#include "proxy/judge.h"
#include "tests/unit/check.h"

static const char policy_text[] =
    "network_policies:\n"
    "  api:\n"
    "    endpoints:\n"
    "      - {host: '*.a.example', port: 443, rules: [allow: {method: GET, path: "
    "'/v?/{a,b}/**'}]}\n"
    "      - {host: raw.example, port: 443, tls: skip}\n"
    "    binaries: [path: '**/tool']\n"
    "  tools:\n"
    "    endpoints:\n"
    "      - host: mcp.example\n"
    "        port: 443\n"
    "        protocol: mcp\n"
    "        rules: [allow: {method: tools/call, tool: 'read_*'}]\n"
    "    binaries: [path: /bin/agent]\n"
    "  graph:\n"
    "    endpoints: [{host: g.example, port: 80, protocol: graphql, access: read-only}]\n"
    "    binaries: [path: /bin/agent]\n"
    "  live:\n"
    "    endpoints: [{host: ws.example, port: 443, protocol: websocket, access: read-only}]\n"
    "    binaries: [path: /bin/agent]\n"
    "  db:\n"
    "    endpoints: [{host: db.example, port: 5432, protocol: tcp}]\n"
    "    binaries: [path: /bin/agent]\n";

struct bench {
    struct arena arena;
    const struct policy *policy;
    struct judge *judge;
};

static bool bench_open(struct bench *bench)
{
    struct err err;
    if (!policy_parse("p.yaml", str_from(policy_text), &bench->policy, &err))
        return false;
    AUTO_GATES struct gates *gates = gates_compile(bench->policy, NULL, 0);
    bench->judge = judge_new(gates, NULL);
    return true;
}

static void bench_close(struct bench *bench)
{
    judge_free(bench->judge);
    policy_release(bench->policy);
    arena_free(&bench->arena);
}

static bool ask(void *context, const struct question *question, struct answer *out)
{
    struct bench *bench = context;
    return judge_ask(bench->judge, &bench->arena, question, out, &(struct err){""});
}

TEST(suggestions_exercise_a_rule_of_each_protocol)
{
    CLEANUP(bench_close) struct bench bench = {0};
    CHECK(bench_open(&bench));
    struct predictions rows = predictions_suggest(
        &bench.arena, bench.policy, (struct predictions){0}, &(struct oracle){ask, &bench});
    AUTO_BUF struct buf allowing = {0};
    FOR_EACH(row, rows)
        if (row->expect == VERDICT_ALLOW)
            buf_printf(&allowing, "%s ", row->rule.ptr);
    CHECK_STR(buf_str(&allowing), "api tools graph live db ");
    struct predictions more =
        predictions_suggest(&bench.arena, bench.policy, rows, &(struct oracle){ask, &bench});
    CHECK_INT(more.count, 0);
}

TEST(any_url_gets_an_error_or_a_verdict_with_its_layer)
{
    static const char *const starts[] = {"", "http://", "WSS://", "tcp://", "https://u:p@", "://"};
    static const char *const hosts[] = {"x.a.example", "raw.example", "mcp.example:443",
                                        "g.example",   "[::1]",       ""};
    static const char *const parts[] = {"/v1", "/a", "/..", "%2F", "%", "?", "#", ";", "\xff", ":"};
    CLEANUP(bench_close) struct bench bench = {0};
    CHECK(bench_open(&bench));
    size_t counts[VERDICTS] = {0};
    unsigned seed = 9;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF struct buf url = {0};
        buf_add(&url, str_from(starts[(size_t)rand_r(&seed) % ARRAY_LEN(starts)]));
        buf_add(&url, str_from(hosts[(size_t)rand_r(&seed) % ARRAY_LEN(hosts)]));
        for (int n = rand_r(&seed) % 5; n > 0; n--)
            buf_add(&url, str_from(parts[(size_t)rand_r(&seed) % ARRAY_LEN(parts)]));
        struct question question = {.binary = round % 2 ? STR("/opt/tool") : STR("/bin/agent"),
                                    .url = buf_str(&url),
                                    .body = round % 3 ? STR("") : STR("{\"query\":\"{a}\"}")};
        struct answer answer;
        if (!ask(&bench, &question, &answer))
            continue;
        counts[answer.verdict]++;
        CHECK((answer.verdict == VERDICT_ALLOW) == (answer.layer == LAYER_NONE));
        CHECK(answer.reason[0] && (answer.layer == LAYER_CONNECTION) == !answer.rule);
        struct near_misses misses =
            explain_near_misses(&bench.arena, bench.policy, &(struct gates_conditions){0}, &answer);
        CHECK(answer.verdict != VERDICT_ALLOW || !misses.count);
    }
    CHECK(counts[VERDICT_ALLOW] > 50 && counts[VERDICT_DENY] > 50);
}
