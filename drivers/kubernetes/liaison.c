#include "drivers/kubernetes/liaison.h"

#include "base/executable.h"
#include "base/file.h"
#include "drivers/keeper/custody.h"
#include "drivers/kubernetes/order.h"
#include "drivers/kubernetes/parley.h"
#include "drivers/kubernetes/placement.h"
#include "drivers/kubernetes/pod_link.h"
#include "drivers/kubernetes/remembered.h"
#include "drivers/kubernetes/roles.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECONNECTING "Reconnecting"

enum {
    /* Before the user hears of a wait. A new claim makes any pod unschedulable for a moment. */
    STUCK_MS = 5000,
    SLOW_MS = 30000,
    FAREWELL_MS = 3000, /* for the pod to confirm its end, or the cluster to explain it */
    FLUSH_MS = 30000,
    FIRST_SPARE_FD = 8,
};

struct liaison {
    struct loop loop;
    const struct spec_request *request;
    int channel, memory_events;
    struct watch release; /* on `reports` */
    int reports;
    struct placement placement;
    struct pod_link link;
    int transport;
    pid_t bridge;
    struct watch complaints; /* its stderr */

    struct err reason, message; /* the condition last reported */
    struct timer overdue, deadline;
    bool running, ready, finished;
    bool over, failed;
};

static void send_report(const struct liaison *l, char kind, const char *word, const char *text)
{
    AUTO_BUF struct buf packet = {0};
    buf_printf(&packet, "%c%s%s%s", kind, word ?: "", word ? " " : "", text);
    send(l->reports, packet.ptr, packet.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_overdue(struct timer *timer)
{
    const struct liaison *l = CONTAINER_OF(timer, struct liaison, overdue);
    send_report(l, KEEPER_OVERDUE, l->reason.text, l->message.text);
}

static void set_condition(struct liaison *l, const char *reason, const char *message,
                          uint64_t quiet_ms)
{
    bool same_reason = strcmp(reason, l->reason.text) == 0;
    if (l->over || (same_reason && strcmp(message, l->message.text) == 0))
        return;
    err_set(&l->reason, "%s", reason);
    err_set(&l->message, "%s", message);
    send_report(l, KEEPER_CONDITION, reason, l->message.text);
    if (!*reason)
        timer_stop(&l->loop, &l->overdue);
    else if (!same_reason)
        timer_start(&l->loop, &l->overdue, quiet_ms);
}

/* The first cause stands. */
static void end_with(struct liaison *l, const char *reason, const char *cause)
{
    if (l->over)
        return;
    if (reason)
        set_condition(l, reason, cause, SLOW_MS);
    send_report(l, KEEPER_FAILURE, NULL, cause);
    l->over = l->failed = true;
}

/* The pod */

static void on_start_overdue(struct timer *timer)
{
    struct liaison *l = CONTAINER_OF(timer, struct liaison, deadline);
    struct err reason = l->reason, err;
    err_set(&err, "the pod did not start within %d minutes: %s", LIAISON_START_MS / 60000,
            l->message.text);
    end_with(l, reason.text, err.text);
}

static void on_pod_changed(struct placement *placement, const struct pod_status *status)
{
    struct liaison *l = CONTAINER_OF(placement, struct liaison, placement);
    const char *reason = pod_phase_name(status->phase);
    struct err err;
    /* Both containers exit when a sandbox ends in order, and the stream's last bytes say how. */
    bool in_order = status->phase == POD_ENDED && !status->exit_code && l->running;
    if (in_order)
        l->finished = true;
    else if (status->final)
        end_with(l, reason, status->text);
    else if (!l->running && status->phase != POD_RUNNING)
        set_condition(l, reason, status->text,
                      status->phase == POD_UNSCHEDULABLE ? STUCK_MS : SLOW_MS);
    else if (!l->running &&
             !remember_image(l->request->storage, placement->image, status->image_id, &err))
        end_with(l, NULL, err.text);
    l->running |= status->phase == POD_RUNNING;
}

/* Once the pod runs, only its stream decides whether the sandbox goes on. */
static void on_pod_lost(struct placement *placement, const char *error, bool final)
{
    struct liaison *l = CONTAINER_OF(placement, struct liaison, placement);
    if (!l->running && final)
        end_with(l, NULL, error);
    else if (!l->running)
        set_condition(l, RECONNECTING, error, SLOW_MS);
}

static void on_link_changed(struct pod_link *link, const char *why)
{
    struct liaison *l = CONTAINER_OF(link, struct liaison, link);
    struct err text = {""};
    if (why)
        err_set(&text, "the pod is out of reach%s: %s",
                l->ready ? ", and the sandbox is frozen until it is back" : "", why);
    set_condition(l, why ? RECONNECTING : "", text.text, l->ready ? STUCK_MS : SLOW_MS);
}

static void on_link_ended(struct pod_link *link, const char *failure)
{
    struct liaison *l = CONTAINER_OF(link, struct liaison, link);
    l->finished = true;
    if (failure)
        end_with(l, "PodUnreachable", failure);
}

/* The outer bridge */

static void on_complaint(struct watch *watch, uint32_t events)
{
    (void)events;
    struct liaison *l = CONTAINER_OF(watch, struct liaison, complaints);
    struct err err = {""};
    struct str said = {err.text, 0};
    ssize_t length = read(watch->fd, err.text, sizeof err.text - 1);
    said.len = length < 0 ? 0 : (size_t)length;
    err.text[str_find(said, '\n')] = '\0';
    if (str_consume(&said, STR("ultari: ")))
        end_with(l, NULL, said.ptr);
    loop_close(&l->loop, watch);
}

/* A new image of the program has none of the user's variables, and nothing of the supervisor's. */
static _Noreturn void become_bridge(const struct liaison *l, int complaints)
{
    int fds[] = {[STDERR_FILENO] = complaints,
                 [OUTER_CHANNEL_FD] = l->channel,
                 [OUTER_TRANSPORT_FD] = l->transport,
                 [OUTER_MEMORY_EVENTS_FD] = l->memory_events};
    for (size_t i = STDERR_FILENO; i < ARRAY_LEN(fds); i++)
        fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    for (size_t i = STDERR_FILENO; i < ARRAY_LEN(fds); i++)
        if (dup2(fds[i], (int)i) < 0)
            _exit(EXIT_FAILURE);
    execve(OWN_EXECUTABLE, (char *[]){"ultari", OUTER_BRIDGE_ROLE, NULL}, (char *[]){NULL});
    report("cannot start the sandbox's bridge: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool start_bridge(struct liaison *l, const struct msg_planned *planned, struct err *err)
{
    /* It is freed before the loop runs again, and so takes none of the supervisor's messages. */
    struct channel *supervisor =
        channel_open(&l->loop, fcntl(l->channel, F_DUPFD_CLOEXEC, 0), NULL, NULL, err);
    if (!supervisor)
        return false;
    channel_send(supervisor, MSG_SETUP_PLANNED, msg_planned_layout, planned);
    channel_send(supervisor, MSG_SETUP_READY, NULL, NULL);
    channel_flush(supervisor, FLUSH_MS);
    channel_free(supervisor);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || (l->bridge = fork()) < 0)
        return fail_errno(err, "cannot start the sandbox's bridge");
    if (l->bridge == 0)
        become_bridge(l, ends[1]);
    fd_close(&ends[1]);
    fd_close(&l->transport);
    return loop_watch(&l->loop, &l->complaints, ends[0], EPOLLIN) ||
           fail_errno(err, "cannot watch the sandbox's bridge");
}

/* Starting */

/* A sandbox that kept an older image tells nothing of what its name means now. */
static bool check_image_policy(const struct liaison *l, struct str found, struct err *err)
{
    const struct image *image = l->request->image;
    const struct digest digest = digest_sha256(found);
    return remember_policy(l->placement.image, found, err) &&
           (!image->is_assumed || str_eq(digest_str(&image->assumed), digest_str(&digest)) ||
            fail(err,
                 "%s has come to mean an image with another policy; run the command again to use "
                 "that one",
                 image->id));
}

static bool place_order(struct liaison *l, struct err *err)
{
    const struct spec_request *request = l->request;
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(parley_free) struct parley parley = {.loop = &l->loop, .give_up = &l->over};
    struct order order = order_write(request, &arena);
    order.added_variables = l->placement.added_variables;
    if (!parley_open(&parley, l->transport, err))
        return false;
    parley_say(&parley, ORDER_TYPE, order_layout, &order);
    if (request->source.forget)
        request->source.forget(request->source.context);
    struct order_answer answer = {0};
    if (!parley_hear(&parley) || !wire_decode(&parley.heard, order_answer_layout, &answer))
        return fail(err, "the pod gave no answer; check that the setting kubernetes_image names "
                         "this release's image");
    parley_close(&parley);
    if (*answer.failure)
        return fail(err, "%s", answer.failure);
    return check_image_policy(l, answer.image_policy, err) &&
           (!request->policy || start_bridge(l, &answer.planned, err));
}

static bool start(struct liaison *l, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    l->link.token = tether_token_new();
    l->link.grace_ms = settings_number(&l->request->settings, SETTING_REATTACH_GRACE) * 1000;
    const struct digest_text digest = tether_token_digest(&l->link.token);
    const char *const args[] = {digest.text, arena_printf(&arena, "%" PRIu64, l->link.grace_ms),
                                NULL};
    if (!placement_create(&l->placement, args, err))
        return false;
    timer_start(&l->loop, &l->deadline, LIAISON_START_MS);
    while (!l->running && !l->over)
        loop_step(&l->loop, -1);
    if (l->over)
        return true;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start the sandbox");
    l->transport = ends[0];
    l->link.api = l->placement.api;
    l->link.pod = l->placement.lease.name;
    l->ready = pod_link_open(&l->link, ends[1], err) && place_order(l, err);
    timer_stop(&l->loop, &l->deadline);
    return l->ready;
}

/* Ending */

/* Before there is a workload, nobody need wait for a request to the cluster to return. */
static void on_release(struct watch *watch, uint32_t events)
{
    (void)events;
    struct liaison *l = CONTAINER_OF(watch, struct liaison, release);
    loop_unwatch(&l->loop, watch);
    l->over = true;
    if (!l->ready)
        shutdown(l->reports, SHUT_WR);
}

static void run_until(struct liaison *l, const bool *done, uint64_t limit_ms)
{
    uint64_t end = clock_monotonic_ms() + limit_ms;
    for (uint64_t now; !*done && (now = clock_monotonic_ms()) < end;)
        loop_step(&l->loop, (int)(end - now));
}

static void conclude(struct liaison *l)
{
    timer_stop(&l->loop, &l->overdue);
    /* The fence ended by itself, and the pod's status is a moment behind its stream. */
    if (l->bridge > 0)
        run_until(l, &l->over, FAREWELL_MS);
    l->over = true;
    if (l->bridge > 0)
        kill(l->bridge, SIGKILL);
    fd_close(&l->transport);
    /* A pod that does not confirm its end is out of reach, and so frozen. */
    if (l->link.tether && !l->failed)
        run_until(l, &l->finished, FAREWELL_MS);
    pod_link_close(&l->link);
    shutdown(l->reports, SHUT_WR);
    fd_close(&l->channel);
    placement_remove(&l->placement);
}

static _Noreturn void liaise(const struct spec_request *request, int channel, int reports,
                             int memory_events)
{
    static struct liaison l;
    l = (struct liaison){
        .request = request,
        .channel = channel,
        .memory_events = memory_events,
        .release.ready = on_release,
        .reports = reports,
        .placement = {.loop = &l.loop,
                      .request = request,
                      .give_up = &l.over,
                      .changed = on_pod_changed,
                      .lost = on_pod_lost},
        .link = {.loop = &l.loop, .changed = on_link_changed, .ended = on_link_ended},
        .transport = -1,
        .complaints.ready = on_complaint,
        .overdue.fire = on_overdue,
        .deadline.fire = on_start_overdue,
    };
    struct err err;
    /* What ends the supervisor must leave time to clean up after it. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    if (!process_detach((const int[]){channel, reports, memory_events}, 3) ||
        prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0 || !loop_init(&l.loop, &err) ||
        !loop_watch(&l.loop, &l.release, reports, EPOLLRDHUP))
        _exit(EXIT_FAILURE);
    if (!start(&l, &err))
        end_with(&l, NULL, err.text);
    while (l.complaints.active && !l.over && !l.finished)
        loop_step(&l.loop, -1);
    conclude(&l);
    _exit(EXIT_SUCCESS);
}

bool liaison_start(const struct spec_request *request, struct sandbox *box, struct err *err)
{
    AUTO_CLOSE int memory_events = memfd_create("ultari-pod", MFD_CLOEXEC);
    if (memory_events < 0)
        return fail_errno(err, "cannot start the sandbox");
    struct custody_ends ends;
    pid_t pid = custody_fork(box, &ends, err);
    if (pid < 0)
        return false;
    if (pid == 0)
        liaise(request, ends.channel, ends.reports, memory_events);
    box->memory_events = fd_take(&memory_events);
    return true;
}
