/* The warden's end of a bridge. */
#include "drivers/carrier/ends.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "base/msg_network.h"
#include "base/msg_setup.h"
#include "base/worker.h"
#include "drivers/carrier/digests.h"
#include "drivers/fence/cgroup.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sysexits.h>
#include <unistd.h>

enum { IMPATIENT_MS = 1000 };

struct inner {
    struct bridge bridge;
    struct bridge_config config;
    struct list jobs;
    struct worker worker;
    bool has_worker;
    struct digests digests;
};

/* Whoever hears that a job has stopped or ended takes the output that is there and no more, so
 * such a report is held until that output has arrived. */
struct carried_job {
    struct list_link link;
    struct inner *inner;
    uint32_t id;
    uint32_t streams[SLOT_COUNT];
    int last_signal; /* that it was sent */
    int write_error;
    bool holding;
    struct msg_report held;
    struct timer patience;
};

/* A connection whose caller is being hashed. */
struct opening {
    struct work work;
    struct inner *inner;
    struct arena arena;
    struct msg_open message;
};

/* Jobs */

static struct carried_job *find_job(const struct inner *inner, uint32_t id)
{
    LIST_EACH(job, &inner->jobs, struct carried_job, link)
        if (job->id == id)
            return job;
    return NULL;
}

static void job_free(struct carried_job *job)
{
    timer_stop(job->inner->bridge.loop, &job->patience);
    list_remove(&job->inner->jobs, &job->link);
    free(job);
}

static void send_report(struct carried_job *job, struct envelope envelope, struct msg_report report)
{
    struct bridge *bridge = &job->inner->bridge;
    envelope.type = MSG_PROCESS_REPORT;
    envelope.memory_kills = cgroup_memory_kills(bridge->memory_events);
    report.job = job->id;
    bridge_send(bridge, envelope, msg_report_layout, &report);
    if (msg_report_is_final(&report))
        job_free(job);
}

static void send_held(struct timer *timer)
{
    struct carried_job *job = CONTAINER_OF(timer, struct carried_job, patience);
    struct err err;
    timer_stop(job->inner->bridge.loop, timer);
    job->holding = false;
    if (job->write_error && job->held.state == JOB_EXITED) {
        err_set(&err, "cannot write the command's output: %s", strerror(job->write_error));
        job->held = msg_report_failed(EX_IOERR, err.text);
    }
    send_report(job, (struct envelope){0}, job->held);
}

static void send_if_flushed(struct carried_job *job)
{
    for (int i = 0; i < SLOT_COUNT; i++)
        if (!mux_is_flushed(job->inner->bridge.mux, job->streams[i]))
            return;
    if (job->holding)
        send_held(&job->patience);
}

static void on_flushed(void *owner, uint32_t id, int error)
{
    struct inner *inner = owner;
    LIST_EACH(job, &inner->jobs, struct carried_job, link) {
        if (error && (id == job->streams[STDOUT_FILENO] || id == job->streams[STDERR_FILENO]))
            job->write_error = error;
        if (job->holding)
            send_if_flushed(job);
    }
}

/* Whoever had the job stopped or killed is not waiting for output that nobody reads. */
static void hold(struct carried_job *job, struct msg_report report)
{
    struct bridge *bridge = &job->inner->bridge;
    job->holding = true;
    job->held = report;
    job->held.text = NULL;
    if (report.state == JOB_STOPPED || (report.signal && report.signal == job->last_signal))
        timer_start(bridge->loop, &job->patience, IMPATIENT_MS);
    else
        timer_stop(bridge->loop, &job->patience);
    for (int i = 0; i < SLOT_COUNT; i++)
        mux_flush(bridge->mux, job->streams[i]);
    send_if_flushed(job);
}

static bool pass_report(struct inner *inner, struct wire *w)
{
    struct msg_report report = {0};
    if (!wire_decode(w, msg_report_layout, &report))
        return false;
    struct carried_job *job = find_job(inner, report.job);
    if (job && (report.state == JOB_STOPPED || report.state == JOB_EXITED)) {
        msg_report_close(&report);
        hold(job, report);
    } else if (job) {
        struct mux *mux = inner->bridge.mux;
        struct envelope envelope = {0};
        job->streams[SLOT_PTY] = envelope.streams[SLOT_PTY] =
            mux_offer(mux, fd_take(&report.pty), MUX_BOTH | MUX_HANGS_UP);
        for (int i = 0; report.piped && i < STDIO_COUNT; i++)
            job->streams[i] = envelope.streams[i] = mux_offer(
                mux, fd_take(&report.pipes[i]), i == STDIN_FILENO ? MUX_WRITES : MUX_READS);
        send_report(job, envelope, report);
    }
    msg_report_close(&report);
    return true;
}

static bool pass_spawn(struct inner *inner, const struct envelope *envelope, struct wire *w)
{
    struct bridge *bridge = &inner->bridge;
    struct msg_spawn spawn = {0};
    if (!wire_decode(w, msg_spawn_layout, &spawn))
        return false;
    struct carried_job *job = NEW(struct carried_job);
    *job = (struct carried_job){.inner = inner, .id = spawn.job, .patience.fire = send_held};
    list_append(&inner->jobs, &job->link);
    for (int i = 0; i < STDIO_COUNT; i++) {
        uint32_t id = job->streams[i] = envelope->streams[i];
        unsigned use = i == STDIN_FILENO ? MUX_WRITES | MUX_LENDS : MUX_READS;
        spawn.stdio[i].fd = i == STDERR_FILENO && id == job->streams[STDOUT_FILENO]
                                ? fcntl(spawn.stdio[STDOUT_FILENO].fd, F_DUPFD_CLOEXEC, 0)
                                : bridge_stand_in_pipe(bridge, id, use);
    }
    channel_send(bridge->channel, MSG_PROCESS_SPAWN, msg_spawn_layout, &spawn);
    msg_spawn_close(&spawn);
    return true;
}

static bool asks_to_end(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM ||
           signal == SIGKILL;
}

/* To its sender, a job whose end is being held is still running, and can be killed. */
static bool pass_control(struct inner *inner, struct wire *w)
{
    struct msg_control control = {0};
    if (!wire_decode(w, msg_control_layout, &control))
        return false;
    channel_send(inner->bridge.channel, MSG_PROCESS_CONTROL, msg_control_layout, &control);
    struct carried_job *job = find_job(inner, control.job);
    int signal = control.action == JOB_ABANDON ? SIGKILL : control.signal;
    if (!job || !signal)
        return true;
    job->last_signal = signal;
    if (job->holding && job->held.state == JOB_EXITED && asks_to_end(signal))
        hold(job, msg_report_killed(signal));
    return true;
}

/* Connections */

static void send_connection(struct inner *inner, uint16_t type, wire_layout *layout,
                            const void *message, int *socket)
{
    struct envelope envelope = {.type = type};
    setsockopt(*socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    envelope.streams[SLOT_SOCKET] = mux_offer(inner->bridge.mux, fd_take(socket), MUX_BOTH);
    bridge_send(&inner->bridge, envelope, layout, message);
}

static void send_open(struct inner *inner, struct msg_open *open)
{
    msg_caller_close(&open->caller);
    send_connection(inner, MSG_NETWORK_OPEN, msg_open_layout, open, &open->socket);
}

static void hash_caller(struct work *work)
{
    struct opening *opening = CONTAINER_OF(work, struct opening, work);
    digests_compute(&opening->inner->digests, &opening->message.caller);
}

static void on_hashed(struct work *work)
{
    struct opening *opening = CONTAINER_OF(work, struct opening, work);
    send_open(opening->inner, &opening->message);
    arena_free(&opening->arena);
    free(opening);
}

static bool pass_open(struct inner *inner, struct wire *w)
{
    struct msg_open open = {0};
    if (!wire_decode(w, msg_open_layout, &open))
        return false;
    if (digests_recall(&inner->digests, &open.caller)) {
        send_open(inner, &open);
        return true;
    }
    struct opening *opening = NEW(struct opening);
    *opening = (struct opening){{.run = hash_caller, .done = on_hashed}, inner, w->arena, open};
    w->arena = (struct arena){0};
    opening->message.target.host = arena_str(&opening->arena, open.target.host);
    for (size_t i = 0; i < open.caller.depth; i++)
        open.caller.chain[i].path = arena_str(&opening->arena, open.caller.chain[i].path);
    worker_submit(&inner->worker, &opening->work);
    return true;
}

/* On loopback a refusal is known at once; the stand-in could only be connected and then reset. */
static bool pass_dial(struct inner *inner, struct wire *w)
{
    struct msg_dial dial = {0};
    if (!wire_decode(w, msg_dial_layout, &dial))
        return false;
    int error = 0;
    if (getsockopt(dial.socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) < 0 ||
        error)
        fd_close(&dial.socket);
    send_connection(inner, MSG_ACCESS_DIAL, msg_dial_layout, &dial, &dial.socket);
    return true;
}

static bool from_warden(void *inner, uint16_t type, struct wire *w)
{
    switch (type) {
    case MSG_PROCESS_REPORT:
        return pass_report(inner, w);
    case MSG_NETWORK_OPEN:
        return pass_open(inner, w);
    case MSG_ACCESS_DIAL:
        return pass_dial(inner, w);
    default:
        return bridge_pass_to_peer(inner, type, w->in);
    }
}

static bool from_outer(struct bridge *bridge, const struct envelope *envelope, struct wire *w)
{
    struct inner *inner = CONTAINER_OF(bridge, struct inner, bridge);
    if (envelope->type == MSG_PROCESS_SPAWN)
        return pass_spawn(inner, envelope, w);
    if (envelope->type == MSG_PROCESS_CONTROL)
        return pass_control(inner, w);
    if (envelope->type == MSG_SETUP_LATE_FILES && inner->config.add_late_files) {
        inner->config.add_late_files(inner->config.owner);
        return true;
    }
    return bridge_pass_to_channel(bridge, (uint16_t)envelope->type, w->in);
}

static void release(struct bridge *bridge)
{
    struct inner *inner = CONTAINER_OF(bridge, struct inner, bridge);
    LIST_EACH(job, &inner->jobs, struct carried_job, link)
        job_free(job);
    if (inner->has_worker)
        worker_free(&inner->worker);
    digests_free(&inner->digests);
}

struct bridge *bridge_open_inner(const struct bridge_config *config, struct err *err)
{
    static const struct bridge_end end = {.from_channel = from_warden,
                                          .from_peer = from_outer,
                                          .flushed = on_flushed,
                                          .release = release};
    struct inner *inner = NEW(struct inner);
    inner->config = *config;
    if (!bridge_start(&inner->bridge, &end, config, err))
        return NULL;
    inner->has_worker = worker_init(&inner->worker, config->loop, err);
    if (inner->has_worker)
        return &inner->bridge;
    bridge_close(&inner->bridge);
    return NULL;
}
