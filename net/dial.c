#include "net/dial.h"

#include "base/mem.h"
#include "net/socket.h"

enum { HEAD_START_MS = 250 };

struct attempt {
    struct dial *dial;
    struct address address;
    struct stream *stream; /* while it is connecting */
};

struct dial {
    struct loop *loop;
    dial_done *done;
    void *owner;
    struct timer next, deadline;
    struct err err;
    bool peer_refused; /* `err` came from the network, and so says more than a missing route */
    uint16_t port;
    size_t count, started, connecting;
    struct attempt attempts[];
};

static void stop(struct dial *dial)
{
    timer_stop(dial->loop, &dial->next);
    timer_stop(dial->loop, &dial->deadline);
    for (size_t i = 0; i < dial->started; i++)
        stream_abort(dial->attempts[i].stream);
}

static void conclude(struct dial *dial, struct stream *stream, const struct address *address)
{
    stop(dial);
    dial->done(dial->owner, stream, address, stream ? NULL : dial->err.text);
    free(dial);
}

static void blame(const struct attempt *attempt, const char *cause)
{
    char text[ADDRESS_TEXT_SIZE];
    err_set(&attempt->dial->err, "cannot connect to %s port %u: %s",
            address_format(&attempt->address, text), attempt->dial->port, cause);
}

static void attempt_ready(void *owner);

/* Starts one more attempt. False if none is left, and none is still connecting. */
static bool start_next(struct dial *dial)
{
    while (dial->started < dial->count) {
        struct attempt *attempt = &dial->attempts[dial->started++];
        struct err err;
        attempt->stream = socket_connect(dial->loop, &attempt->address, dial->port, &err);
        if (attempt->stream) {
            stream_on_ready(attempt->stream, attempt_ready, attempt);
            dial->connecting++;
            timer_start(dial->loop, &dial->next, HEAD_START_MS);
            break;
        }
        if (!dial->peer_refused)
            blame(attempt, err.text);
    }
    return dial->connecting > 0;
}

static void try_next(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, next);
    if (!start_next(dial))
        conclude(dial, NULL, NULL);
}

static void attempt_ready(void *owner)
{
    struct attempt *attempt = owner;
    struct dial *dial = attempt->dial;
    struct stream *stream = attempt->stream;
    if (stream_established(stream) == STREAM_AGAIN)
        return;
    attempt->stream = NULL;
    dial->connecting--;
    if (stream_established(stream) == STREAM_OK) {
        stream_on_ready(stream, NULL, NULL);
        conclude(dial, stream, &attempt->address);
        return;
    }
    blame(attempt, stream_error(stream));
    dial->peer_refused = true;
    stream_abort(stream);
    try_next(&dial->next);
}

static void time_out(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, deadline);
    for (size_t i = dial->started; i-- > 0;)
        if (dial->attempts[i].stream)
            blame(&dial->attempts[i], "timed out");
    conclude(dial, NULL, NULL);
}

/* Keeps the order within each family. */
static void alternate_families(struct dial *dial, const struct address *addresses)
{
    size_t next[2] = {0, 0}; /* of IPv6 and of IPv4 */
    bool v4 = dial->count > 0 && address_is_v4(&addresses[0]);
    for (size_t placed = 0; placed < dial->count; v4 = !v4) {
        while (next[v4] < dial->count && address_is_v4(&addresses[next[v4]]) != v4)
            next[v4]++;
        if (next[v4] < dial->count)
            dial->attempts[placed++] = (struct attempt){dial, addresses[next[v4]++], NULL};
    }
}

struct dial *dial_start(struct loop *loop, const struct address *addresses, size_t count,
                        uint16_t port, unsigned timeout_ms, dial_done *done, void *owner)
{
    struct dial *dial = mem_alloc(1, sizeof *dial + count * sizeof *dial->attempts);
    dial->loop = loop;
    dial->done = done;
    dial->owner = owner;
    dial->next.fire = try_next;
    dial->deadline.fire = time_out;
    dial->port = port;
    dial->count = count;
    err_set(&dial->err, "there is no address to connect to");
    alternate_families(dial, addresses);
    timer_start(loop, &dial->deadline, start_next(dial) ? timeout_ms : 0);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    stop(dial);
    free(dial);
}
