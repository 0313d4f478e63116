#include "cli/policy/probe.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "cli/access/reach.h"
#include "net/http1.h"
#include "net/socket.h"

#include <signal.h>
#include <sys/socket.h>

enum { PATIENCE_MS = 20 * 1000, GLANCE_MS = 1000 };

struct talk {
    struct arena *arena;
    const char *sandbox;
    struct loop loop;
    struct channel *supervisor;
    bool answered, lost;
    struct msg_resolved resolved;
    struct str keys;
    struct msg_probe_outcome outcome;
};

static const char *keep(struct talk *talk, const char *text)
{
    return arena_cstr(talk->arena, str_from(text));
}

static bool take_resolved(struct talk *talk, struct wire *w)
{
    struct msg_resolved answer = {0};
    if (!wire_decode(w, msg_resolved_layout, &answer))
        return false;
    for (size_t i = 0; i < answer.count; i++) {
        const struct resolved_path *path = &answer.paths[i];
        *ARENA_PUSH(talk->arena, talk->resolved.paths, talk->resolved.count) =
            (struct resolved_path){keep(talk, path->target), keep(talk, path->writable_link),
                                   keep(talk, path->interpreter)};
    }
    return true;
}

static bool take_outcome(struct talk *talk, struct wire *w)
{
    struct msg_probe_outcome *outcome = &talk->outcome;
    if (!wire_decode(w, msg_probe_outcome_layout, outcome))
        return false;
    outcome->rule = keep(talk, outcome->rule);
    outcome->reason = keep(talk, outcome->reason);
    outcome->failure = keep(talk, outcome->failure);
    return outcome->verdict < VERDICTS && outcome->layer < LAYERS;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct talk *talk = owner;
    struct msg_piece keys = {0};
    if (type == MSG_PROBE_KEYS && wire_decode(w, msg_piece_layout, &keys)) {
        talk->keys = arena_str(talk->arena, keys.bytes);
        return true;
    }
    talk->answered = (type == MSG_SETUP_RESOLVED && take_resolved(talk, w)) ||
                     (type == MSG_PROBE_OUTCOME && take_outcome(talk, w));
    return talk->answered;
}

static void on_lost(void *owner)
{
    ((struct talk *)owner)->lost = true;
}

static bool talk_begin(struct talk *talk, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    AUTO_CLOSE int socket = reach_supervisor(talk->arena, talk->sandbox, err);
    if (socket < 0 || !loop_init(&talk->loop, err))
        return false;
    talk->supervisor = channel_open(&talk->loop, fd_take(&socket), &handler, talk, err);
    if (!talk->supervisor)
        loop_free(&talk->loop);
    return talk->supervisor != NULL;
}

static void talk_end(struct talk *talk)
{
    if (!talk->supervisor)
        return;
    channel_free(talk->supervisor);
    loop_drain(&talk->loop);
    loop_free(&talk->loop);
}

static bool step_until(struct talk *talk, uint64_t deadline)
{
    loop_step(&talk->loop, GLANCE_MS);
    return !talk->lost && clock_monotonic_ms() < deadline;
}

static bool await_answer(struct talk *talk, struct err *err)
{
    uint64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
    while (!talk->answered && step_until(talk, deadline))
        continue;
    return talk->answered ||
           fail(err, "sandbox '%s' does not answer; try again, or stop and start it",
                talk->sandbox);
}

bool probe_survey(struct arena *arena, const char *sandbox, const char *const *paths,
                  struct msg_resolved *resolved, struct str *keys, struct err *err)
{
    CLEANUP(talk_end) struct talk talk = {.arena = arena, .sandbox = sandbox};
    if (!talk_begin(&talk, err))
        return false;
    channel_send(talk.supervisor, MSG_PROBE_SURVEY, msg_resolve_layout,
                 &(struct msg_resolve){.paths = paths});
    if (!await_answer(&talk, err))
        return false;
    *resolved = talk.resolved;
    *keys = talk.keys;
    return resolved->count == cstr_list_count(paths) ||
           fail(err, "sandbox '%s' gave a malformed answer; stop and start it", sandbox);
}

/* The status of the next response; 0 if none comes. */
static unsigned await_status(struct talk *talk, struct stream *stream)
{
    AUTO_FREE struct http_head *head = NEW(struct http_head);
    uint64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
    for (size_t seen = 0;;) {
        struct str input;
        enum stream_status read = stream_read_more(stream, seen, &input);
        if (read == STREAM_AGAIN && step_until(talk, deadline))
            continue;
        if (read != STREAM_OK)
            return 0;
        struct str rest = input;
        enum http1_status status = http1_read_response(&rest, seen, true, head, &(struct err){""});
        seen = status == HTTP1_PARTIAL ? input.len : 0;
        if (status == HTTP1_PARTIAL)
            continue;
        stream_consume(stream, input.len - rest.len);
        if (status != HTTP1_DONE || head->status >= 200 || head->status == 101)
            return status == HTTP1_DONE ? head->status : 0;
    }
}

static void ignore(void *owner)
{
    (void)owner;
}

static struct stream *open_stream(struct talk *talk, const struct probe_call *call, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        err_set_errno(err, "cannot make a connection");
        return NULL;
    }
    AUTO_CLOSE int theirs = ends[1];
    const char **chain = arena_alloc(talk->arena, call->chain.count + 1, sizeof(const char *));
    for (size_t i = 0; i < call->chain.count; i++)
        chain[i] = arena_cstr(talk->arena, call->chain.items[i]);
    channel_send(talk->supervisor, MSG_PROBE, msg_probe_layout,
                 &(struct msg_probe){chain, call->sends_writes, theirs});
    return socket_stream(&talk->loop, ends[0], err);
}

bool probe_connect(struct arena *arena, const char *sandbox, const struct probe_call *call,
                   struct msg_probe_outcome *outcome, unsigned *status, struct err *err)
{
    CLEANUP(talk_end) struct talk talk = {.arena = arena, .sandbox = sandbox};
    (void)signal(SIGPIPE, SIG_IGN);
    struct stream *stream = talk_begin(&talk, err) ? open_stream(&talk, call, err) : NULL;
    if (!stream)
        return false;
    stream_on_ready(stream, ignore, NULL);
    stream_write(stream, call->request);
    *status = await_status(&talk, stream);
    if (*status == 200 && call->sequel.len) {
        stream_write(stream, call->sequel);
        *status = await_status(&talk, stream);
    }
    channel_send(talk.supervisor, MSG_PROBE_OUTCOME, NULL, NULL);
    bool answered = await_answer(&talk, err);
    stream_abort(stream);
    *outcome = talk.outcome;
    return answered;
}
