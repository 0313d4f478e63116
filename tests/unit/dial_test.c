#include "net/dial.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <poll.h>

struct outcome {
    bool done;
    char address[ADDRESS_TEXT_SIZE];
    struct err err;
};

static void note(void *owner, struct stream *stream, const struct address *address,
                 const char *error)
{
    struct outcome *outcome = owner;
    CHECK(!outcome->done && !stream != !error);
    outcome->done = true;
    if (stream)
        address_format(address, outcome->address);
    else
        err_set(&outcome->err, "%s", error);
    stream_abort(stream);
}

/* Dials 127.0.0.2, then 127.0.0.3. */
static struct dial *start(uint16_t port, unsigned timeout_ms, struct outcome *outcome)
{
    struct address both[] = {test_address("127.0.0.2"), test_address("127.0.0.3")};
    struct dial *dial = dial_start(test_loop(), both, 2, port, timeout_ms, note, outcome);
    CHECK(!outcome->done);
    return dial;
}

static struct outcome dial(uint16_t port, unsigned timeout_ms)
{
    struct outcome outcome = {0};
    start(port, timeout_ms, &outcome);
    RUN_UNTIL(outcome.done);
    loop_step(test_loop(), 0);
    return outcome;
}

/* A listener whose queue is full ignores further connections. */
static void listen_silently(const char *host, uint16_t *port)
{
    int listener = test_bind(SOCK_STREAM, host, port);
    CHECK(listen(listener, 0) == 0);
    struct address address = test_address(host);
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(&address, *port, &peer);
    uint16_t any = 0;
    CHECK(connect(test_bind(SOCK_STREAM, host, &any), (struct sockaddr *)&peer, size) == 0);
    CHECK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
}

TEST(moves_past_an_address_that_refuses)
{
    uint16_t port = 0;
    test_bind(SOCK_STREAM, "127.0.0.2", &port);
    CHECK(listen(test_bind(SOCK_STREAM, "127.0.0.3", &port), 1) == 0);
    struct outcome outcome = dial(port, 30000);
    CHECK_STR(outcome.address, "127.0.0.3");
}

TEST(moves_past_an_address_that_is_silent)
{
    uint16_t port = 0;
    listen_silently("127.0.0.2", &port);
    CHECK(listen(test_bind(SOCK_STREAM, "127.0.0.3", &port), 1) == 0);
    struct outcome outcome = dial(port, 30000);
    CHECK_STR(outcome.address, "127.0.0.3");
}

TEST(says_why_none_answered)
{
    uint16_t port = 0;
    test_bind(SOCK_STREAM, "127.0.0.2", &port);
    test_bind(SOCK_STREAM, "127.0.0.3", &port);
    struct outcome outcome = dial(port, 30000);
    CHECK_CONTAINS(outcome.err.text, "127.0.0.3");
    CHECK_CONTAINS(outcome.err.text, "refused");
}

TEST(times_out_or_is_cancelled)
{
    uint16_t port = 0;
    listen_silently("127.0.0.2", &port);
    listen_silently("127.0.0.3", &port);
    struct outcome cancelled = {0};
    dial_cancel(start(port, 1, &cancelled));
    struct outcome outcome = dial(port, 20);
    CHECK_CONTAINS(outcome.err.text, "timed out");
    CHECK(!cancelled.done);
}
