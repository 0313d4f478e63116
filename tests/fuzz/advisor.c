/* A workload's request to policy.local: a line with its method and target, and then its body. */
#include "supervisor/advisor.h"

#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/stream_support.h"

#include <sys/socket.h>

static struct err err;

static struct channel *open_channel(int *far)
{
    static const struct channel_handler unheard;
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    *far = ends[1];
    return channel_open(test_loop(), ends[0], &unheard, NULL, &err);
}

static void on_answer(UNUSED void *owner)
{
}

/* The gateway and the warden say nothing, so an errand runs out of time. */
static void serve(struct local_call *call, struct str denied_binary)
{
    AUTO_CLOSE int gateway = -1, warden = -1;
    AUTO_POLICY const struct policy *policy = policy_default();
    struct gateway_link link = {.channel = open_channel(&gateway)};
    struct advisor advisor = {
        .warden = open_channel(&warden),
        .hooks.enabled = true,
        .gates = gates_compile(policy, NULL, 0),
    };
    advisor_init(&advisor, test_loop(), NULL, &link);
    advisor_observe(&advisor, &(struct event){EVENT_NET, .action = ACTION_DENIED,
                                              .binary = denied_binary, .reason = denied_binary});
    advisor.hooks.serve(&advisor.hooks, call);
    if (!call->status)
        test_expire_timers();
    if (call->errand)
        advisor.hooks.drop(&advisor.hooks, call);
    CHECK(!advisor.errands.count && !test_loop()->timer_count);
    channel_free(link.channel);
    channel_free(advisor.warden);
    gates_release(advisor.gates);
    buf_free(advisor.recent);
    loop_drain(test_loop());
}

static void seed_routes(void)
{
    fuzz_seed(STR("GET /v1/policy/current"));
    fuzz_seed(STR("GET /v1/denials?last=2\n/bin/\xc3\xa9\xff\""));
    fuzz_seed(STR("GET /v1/proposals/a/wait?timeout=18446744073709551615"));
    fuzz_seed(STR("POST /v1/commands\n{}"));
    fuzz_seed(STR("POST /v1/proposals\n{\"operations\":[{\"addRule\":{\"ruleName\":\"r\",\"rule\":{"
                  "\"binaries\":[{\"path\":\"/b\"}],\"endpoints\":[{\"host\":\"a.test\","
                  "\"port\":1}]}}}]}"));
}

/* Each gets one line of JSON, and none succeeds that takes the gateway's word. */
FUZZ_PART(workload, 'v', advisor, "", seed_routes)
{
    static struct target_space space;
    struct str line, method, body;
    struct target target;
    str_cut(input, '\n', &line, &body);
    str_cut(line, ' ', &method, &line);
    if (!target_parse(line, &space, &target, &err))
        return;
    struct local_call call = {.waker.wake = on_answer};
    buf_add(&call.method, method);
    buf_add(&call.path, target.path);
    buf_add(&call.parameters, target.parameters);
    buf_add(&call.body, body);
    serve(&call, body);

    AUTO_ARENA struct arena arena = {0};
    yyjson_val *answer;
    CHECK(json_parse(&arena, buf_str(&call.answer), &answer, &err));
    CHECK_INT(str_find(buf_str(&call.answer), '\n'), call.answer.len - 1);
    if (str_eq(method, STR("GET")) &&
        str_choice("/v1/policy/current|/v1/denials", target.path) >= 0)
        CHECK_INT(call.status, 200);
    else
        CHECK(call.status >= 400 && json_get_text(answer, "detail")[0]);
    struct buf *owned[] = {&call.method, &call.path, &call.parameters, &call.body, &call.answer};
    for (size_t i = 0; i < ARRAY_LEN(owned); i++)
        buf_free(owned[i]);
}
