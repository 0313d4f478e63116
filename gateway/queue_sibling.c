/* Runs approved commands, each by way of a child, `ultari sandbox sibling`, and keeps the results.
 */
#include "gateway/queue_command.h"

#include "base/file.h"
#include "gateway/logs.h"
#include "gateway/own_child.h"
#include "gateway/sandboxes_link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OUTPUT_MAX = 1 << 20,
    READ_SIZE = 64 << 10,
    KEPT_MAX = 16,  /* for each sandbox */
    OWED_MAX = 128, /* as many calls as a supervisor keeps open */
    CONGESTED_PAUSE_MS = 20,
};

struct stream {
    struct sibling *sibling;
    struct watch watch;
    struct buf text;
};

struct sibling {
    struct list_link link;
    struct gateway *gateway;
    char *sandbox_id, *chunk_id;
    pid_t child; /* 0 once it has ended */
    struct stream streams[2];
    bool truncated;
    uint32_t exit_code;
    uint64_t owed[OWED_MAX]; /* tickets that are still to get the result, oldest first */
    size_t owed_count;
    struct timer pause;
};

static struct list siblings; /* oldest first */

/* With no ticket, it is for all that wait. */
static void send_result(const struct sibling *sibling, uint64_t ticket)
{
    link_send(sibling->sandbox_id, MSG_QUEUE_OUTCOME, msg_outcome_layout,
              &(struct msg_outcome){
                  ticket, sibling->chunk_id, CHUNK_APPROVED, .progress = COMMAND_ENDED,
                  .exit_code = sibling->exit_code, .output = buf_str(&sibling->streams[0].text),
                  .errors = buf_str(&sibling->streams[1].text), .truncated = sibling->truncated});
}

static uint64_t take_owed(struct sibling *sibling)
{
    uint64_t oldest = sibling->owed[0];
    memmove(sibling->owed, sibling->owed + 1, --sibling->owed_count * sizeof oldest);
    return oldest;
}

/* All at once could overflow the link. It would be made anew, and each wait would ask again. */
static void send_owed(struct sibling *sibling)
{
    while (sibling->owed_count && !link_is_congested(sibling->sandbox_id))
        send_result(sibling, take_owed(sibling));
    if (sibling->owed_count && !sibling->pause.slot)
        timer_start(&sibling->gateway->loop, &sibling->pause, CONGESTED_PAUSE_MS);
}

static void on_pause_over(struct timer *timer)
{
    send_owed(CONTAINER_OF(timer, struct sibling, pause));
}

static struct sibling *sibling_of(const struct chunk *chunk)
{
    LIST_EACH(sibling, &siblings, struct sibling, link)
        if (strcmp(sibling->chunk_id, chunk->id) == 0)
            return sibling;
    return NULL;
}

void sibling_send(const struct chunk *chunk, uint64_t ticket)
{
    struct sibling *sibling = sibling_of(chunk);
    if (!sibling || sibling->child) {
        link_send(chunk->sandbox_id, MSG_QUEUE_OUTCOME, msg_outcome_layout,
                  &(struct msg_outcome){ticket, chunk->id, chunk->status,
                                        .rejection_reason = chunk->reason,
                                        .progress = sibling ? COMMAND_RUNNING : COMMAND_UNKNOWN});
        return;
    }
    if (sibling->owed_count == OWED_MAX)
        take_owed(sibling);
    sibling->owed[sibling->owed_count++] = ticket;
    send_owed(sibling);
}

static void reap(struct sibling *sibling)
{
    int status = 0;
    waitpid(sibling->child, &status, 0);
    sibling->child = 0;
    sibling->exit_code =
        (uint32_t)(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void conclude(struct sibling *sibling)
{
    AUTO_BUF struct buf message = {0};
    reap(sibling);
    buf_printf(&message, "the command of chunk:%s exited with %u", sibling->chunk_id,
               sibling->exit_code);
    gateway_log(sibling->gateway, sibling->sandbox_id,
                &(struct event){
                    .class = EVENT_CONFIG, .activity = STR("RAN"), .message = buf_str(&message)});
    send_result(sibling, 0);
}

/* The streams end when the child does. */
static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    struct stream *stream = CONTAINER_OF(watch, struct stream, watch);
    struct sibling *sibling = stream->sibling;
    ssize_t count = read(watch->fd, buf_reserve(&stream->text, READ_SIZE), READ_SIZE);
    if (count > 0) {
        sibling->truncated |= stream->text.len + (size_t)count > OUTPUT_MAX;
        stream->text.len = size_min(stream->text.len + (size_t)count, OUTPUT_MAX);
        return;
    }
    loop_close(&sibling->gateway->loop, watch);
    if (!sibling->streams[0].watch.active && !sibling->streams[1].watch.active)
        conclude(sibling);
}

static void close_streams(struct sibling *sibling)
{
    for (size_t i = 0; i < ARRAY_LEN(sibling->streams); i++)
        if (sibling->streams[i].watch.active)
            loop_close(&sibling->gateway->loop, &sibling->streams[i].watch);
}

/* A run's sandbox ends with its client. */
static void forget(struct sibling *sibling)
{
    if (sibling->child && kill(sibling->child, SIGKILL) == 0)
        reap(sibling);
    close_streams(sibling);
    timer_stop(&sibling->gateway->loop, &sibling->pause);
    while (sibling->owed_count)
        link_send(sibling->sandbox_id, MSG_QUEUE_OUTCOME, msg_outcome_layout,
                  &(struct msg_outcome){take_owed(sibling), sibling->chunk_id, CHUNK_APPROVED,
                                        .progress = COMMAND_UNKNOWN});
    buf_free(&sibling->streams[0].text);
    buf_free(&sibling->streams[1].text);
    list_remove(&siblings, &sibling->link);
    free(sibling->sandbox_id);
    free(sibling->chunk_id);
    free(sibling);
}

void siblings_end(const char *sandbox_id)
{
    LIST_EACH(sibling, &siblings, struct sibling, link)
        if (!sandbox_id || strcmp(sibling->sandbox_id, sandbox_id) == 0)
            forget(sibling);
}

bool sibling_has_room(const char *sandbox_id, struct err *err)
{
    struct sibling *oldest_ended = NULL;
    size_t count = 0;
    LIST_EACH(sibling, &siblings, struct sibling, link) {
        if (strcmp(sibling->sandbox_id, sandbox_id) != 0)
            continue;
        count++;
        if (!oldest_ended && !sibling->child)
            oldest_ended = sibling;
    }
    if (count == KEPT_MAX && oldest_ended)
        forget(oldest_ended);
    return count < KEPT_MAX || oldest_ended ||
           fail(err, "%d of its commands are running; wait until one has ended", KEPT_MAX);
}

/* Gives the end to write to, or -1. */
static int open_stream(struct sibling *sibling, struct stream *stream)
{
    int ends[2];
    *stream = (struct stream){sibling, .watch.ready = on_output, .text.secret = true};
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (!loop_watch(&sibling->gateway->loop, &stream->watch, ends[0], EPOLLIN)) {
        fd_close(&ends[0]);
        fd_close(&ends[1]);
    }
    return ends[1];
}

void sibling_start(struct gateway *gateway, const struct chunk *chunk, struct str order)
{
    struct sibling *sibling = NEW(struct sibling);
    sibling->gateway = gateway;
    sibling->pause.fire = on_pause_over;
    sibling->sandbox_id = mem_cstr(str_from(chunk->sandbox_id));
    sibling->chunk_id = mem_cstr(str_from(chunk->id));
    list_append(&siblings, &sibling->link);
    AUTO_CLOSE int output = open_stream(sibling, &sibling->streams[0]);
    AUTO_CLOSE int errors = open_stream(sibling, &sibling->streams[1]);
    if (output >= 0 && errors >= 0 &&
        own_child_start("sibling", order, output, errors, &sibling->child))
        return;
    buf_printf(&sibling->streams[1].text, "ultari: cannot start the command: %s\n",
               strerror(errno));
    sibling->child = 0;
    sibling->exit_code = EXIT_FAILURE;
    close_streams(sibling);
}
