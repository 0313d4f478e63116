#include "tests/fuzz/servers.h"

#include "base/file.h"
#include "drivers/engine/client.h"
#include "net/dial.h"
#include "net/resolver.h"
#include "net/tls.h"
#include "tests/unit/stream_support.h"

#include <sys/socket.h>

enum { ROUNDS_MAX = 100000, REQUEST_MAX = 1 << 20 };

#define IN_PLACE_OF(name) __typeof__(name) played_##name __asm__("__wrap_" #name)
IN_PLACE_OF(resolver_lookup);
IN_PLACE_OF(lookup_cancel);
IN_PLACE_OF(dial_start);
IN_PLACE_OF(dial_cancel);
IN_PLACE_OF(tls_connect);
IN_PLACE_OF(engine_connect);

static struct {
    struct servers seen;
    struct str script;
    size_t step;
    bool pauses, hangs_up;
    struct peer peers[SERVERS_MAX];
    int sockets[SERVERS_MAX]; /* an engine's end, where there is no peer */
} play;

const struct servers *servers_play(struct str script, size_t step, bool pauses)
{
    for (size_t i = 0; i < SERVERS_MAX; i++)
        buf_free(&play.seen.heard[i]);
    memset(&play, 0, sizeof play);
    play.script = script;
    play.step = step;
    play.pauses = pauses;
    return &play.seen;
}

static bool next_answer(struct str *answer)
{
    play.seen.spent = !play.script.len || play.seen.count == SERVERS_MAX;
    play.hangs_up = str_cut(play.script, NEXT_CONNECTION[0], answer, &play.script);
    return !play.seen.spent;
}

void servers_run_until(const bool *done)
{
    struct loop *loop = test_loop();
    for (size_t round = 0; !*done; round++) {
        CHECK(round < ROUNDS_MAX && (loop->tasks.count || loop->timer_count));
        if (!loop->tasks.count)
            loop->timers[1]->due = 0;
        loop_step(loop, 0);
    }
}

void servers_finish(void)
{
    loop_drain(test_loop());
    CHECK_INT(test_loop()->timer_count, 0);
    for (size_t i = 0; i < play.seen.count; i++) {
        if (play.peers[i].heard) {
            CHECK(play.peers[i].destroyed);
            continue;
        }
        /* Left with its answer unread, an engine's end still has the request, and then fails. */
        (void)!fd_read_all(play.sockets[i], REQUEST_MAX, &play.seen.heard[i]);
        fd_close(&play.sockets[i]);
    }
}

struct lookup {
    struct task task;
    lookup_done *done;
    void *owner;
};

void played_lookup_cancel(struct lookup *lookup)
{
    if (lookup)
        task_cancel(test_loop(), &lookup->task);
    free(lookup);
}

static void answer_lookup(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, task);
    const struct address address = test_address("192.0.2.9");
    lookup->done(lookup->owner, &address, 1, NULL);
    free(lookup);
}

struct lookup *played_resolver_lookup(UNUSED struct resolver *resolver, UNUSED struct str name,
                                      lookup_done *done, void *owner)
{
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){{.run = answer_lookup}, done, owner};
    task_defer(test_loop(), &lookup->task);
    return lookup;
}

struct dial {
    struct task task;
    dial_done *done;
    void *owner;
    struct address address;
};

void played_dial_cancel(struct dial *dial)
{
    if (dial)
        task_cancel(test_loop(), &dial->task);
    free(dial);
}

static void answer_dial(struct task *task)
{
    AUTO_FREE struct dial *dial = CONTAINER_OF(task, struct dial, task);
    struct str answer;
    if (!next_answer(&answer)) {
        dial->done(dial->owner, NULL, NULL, "nothing listens");
        return;
    }
    size_t i = play.seen.count++;
    play.peers[i] = (struct peer){.unsent = answer,
                                  .step = play.step,
                                  .heard = &play.seen.heard[i],
                                  .pauses = play.pauses,
                                  .hung_up = play.hangs_up};
    struct stream *stream = peer_start(&play.peers[i]);
    stream_wake(stream);
    dial->done(dial->owner, stream, &dial->address, NULL);
}

struct dial *played_dial_start(struct loop *loop, const struct address *addresses, size_t count,
                               UNUSED uint16_t port, UNUSED unsigned timeout_ms, dial_done *done,
                               void *owner)
{
    CHECK(count > 0);
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){{.run = answer_dial}, done, owner, *addresses};
    task_defer(loop, &dial->task);
    return dial;
}

struct stream *played_tls_connect(UNUSED struct tls_client *client, struct stream *transport,
                                  UNUSED struct str host, UNUSED uint16_t port,
                                  UNUSED const char *protocols)
{
    play.seen.encrypted++;
    return transport;
}

int played_engine_connect(UNUSED struct engine *engine, struct err *err)
{
    struct str answer;
    int ends[2];
    if (!next_answer(&answer)) {
        err_set(err, "nothing listens");
        return -1;
    }
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    CHECK(fd_write_all(ends[1], answer) && shutdown(ends[1], SHUT_WR) == 0);
    play.sockets[play.seen.count++] = ends[1];
    return ends[0];
}
