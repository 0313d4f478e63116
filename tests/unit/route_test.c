#include "proxy/route.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

static void ignore(void *owner UNUSED)
{
}

static const struct waker nobody = {ignore, NULL};
static struct origin *origin;

static void aim(struct route *route, const char *name)
{
    struct host host;
    struct err err;
    bench_start(INSPECTED);
    CHECK(host_parse(str_from(name), &host, &err));
    origin = origin_new(bench.proxy->pins, &bench.caller);
    route_init(route, bench.proxy, origin, nobody);
    route->tunnel = route->secure = true;
    route_aim(route, &host, bench.port);
}

static enum outcome settle(struct route *route)
{
    enum outcome outcome;
    while ((outcome = route_advance(route)) == OUTCOME_WAIT)
        loop_step(test_loop(), -1);
    return outcome;
}

static void stop(struct route *route)
{
    route_free(route);
    origin_free(origin);
    bench_stop();
}

TEST(a_branch_of_an_open_route_is_open_and_not_logged_again)
{
    struct route trunk = {0}, branch = {0};
    aim(&trunk, DOOR);
    CHECK_INT(settle(&trunk), OUTCOME_READY);
    size_t logged = bench.log.len;
    route_branch(&branch, &trunk, nobody);
    route_free(&trunk);
    CHECK_INT(route_advance(&branch), OUTCOME_READY);
    CHECK(branch.tunnel && branch.secure && route_inspects(&branch));
    CHECK_STR(route_rule(&branch), "local");
    struct address loopback = address_from_v4(INADDR_LOOPBACK);
    CHECK(route_has_address(&branch, &loopback));
    route_reconsider(&branch);
    CHECK_INT(settle(&branch), OUTCOME_READY);
    CHECK_INT(bench.log.len, logged);
    stop(&branch);
}

TEST(a_branch_keeps_a_failed_lookup_and_its_refusal_when_the_trunk_is_freed)
{
    struct route trunk = {0}, branch = {0};
    aim(&trunk, "loop.test");
    trunk.unresolved = mem_cstr(STR("no such name"));
    CHECK_INT(settle(&trunk), OUTCOME_REFUSED);
    route_branch(&branch, &trunk, nobody);
    route_free(&trunk);
    CHECK_INT(route_advance(&branch), OUTCOME_REFUSED);
    CHECK_STR(str_from(branch.unresolved), "no such name");
    CHECK_INT(branch.refusal.status, 502);
    CHECK_CONTAINS(buf_str(&branch.refusal.body), "no such name");
    stop(&branch);
}

TEST(a_branch_of_a_waiting_route_takes_every_step_itself)
{
    struct route trunk = {0}, branch = {0};
    aim(&trunk, "loop.test");
    CHECK_INT(route_advance(&trunk), OUTCOME_WAIT);
    route_branch(&branch, &trunk, nobody);
    route_free(&trunk);
    CHECK_INT(settle(&branch), OUTCOME_REFUSED);
    CHECK_CONTAINS(buf_str(&branch.refusal.body), "loopback");
    stop(&branch);
}
