#include "warden/capture.h"

#include "base/file.h"
#include "base/landlock.h"
#include "base/passed_fds.h"
#include "warden/dns_server.h"
#include "warden/floor.h"
#include "warden/kill.h"
#include "warden/mediate.h"
#include "warden/watchdog.h"

#include <errno.h>
#include <unistd.h>

#define TOO_LONG "the system-call filter is too long; this build is faulty"

struct capture {
    struct mediator mediator;
    struct names names;
    struct dns_server dns;
    struct filter floor;
    int handoff;           /* jobs send their notification descriptors here */
    struct watch arrivals; /* the other end */
};

static void job_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct capture *capture = CONTAINER_OF(watch, struct capture, arrivals);
    char byte;
    struct passed_fds passed;
    if (passed_fds_receive(watch->fd, &byte, sizeof byte, &passed) < 0)
        return;
    /* A job whose descriptor was lost could mediate itself, so the sandbox must end. */
    if (passed.count != 1)
        abort();
    calls_serve(capture->mediator.loop, passed.fds[0], mediate, &capture->mediator);
}

static bool prepare_floor(struct capture *capture, struct err *err)
{
    if (!floor_build(&capture->floor, getpid(), !capture->mediator.guard.by_kernel))
        return fail(err, TOO_LONG);
    int ends[2];
    capture->arrivals.ready = job_arrived;
    if (!watchdog_init() || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        !loop_watch(capture->mediator.loop, &capture->arrivals, ends[0], EPOLLIN))
        return fail_errno(err, "cannot prepare the system-call filter");
    capture->handoff = ends[1];
    return true;
}

struct capture *capture_start(struct loop *loop, struct channel *channel,
                              const struct msg_setup *setup, struct err *err)
{
    /* One per process, and the loop may still point into it after a failure. */
    static struct capture capture;
    struct mediator *mediator = &capture.mediator;
    capture.names =
        (struct names){.first = setup->first_stand_in, .capacity = setup->stand_in_count};
    capture.dns =
        (struct dns_server){.loop = loop, .names = &capture.names, .notices = &mediator->notices};
    *mediator = (struct mediator){
        .loop = loop,
        .notices = {.loop = loop, .channel = channel},
        .outbound = {.loop = loop, .channel = channel, .names = &capture.names},
        .guard = {.notices = &mediator->notices},
        .datagrams = {.loop = loop, .guard = &mediator->guard},
    };
    bool started = unix_guard_start(&mediator->guard, setup, err) && prepare_floor(&capture, err) &&
                   outbound_start(&mediator->outbound, err) && dns_server_start(&capture.dns, err);
    return started ? &capture : NULL;
}

bool capture_trace_files(struct capture *capture, struct err *err)
{
    return floor_trace_files(&capture->floor) || fail(err, TOO_LONG);
}

bool capture_let_signal(struct capture *capture, struct err *err)
{
    return landlock_abi() < LANDLOCK_SCOPES_ABI ||
           floor_let_signal(&capture->floor, kill_highest_pid()) || fail(err, TOO_LONG);
}

bool capture_confine(const struct capture *capture)
{
    AUTO_CLOSE int notifications = floor_install(&capture->floor);
    return notifications >= 0 && passed_fds_send(capture->handoff, STR("."), &notifications, 1) > 0;
}

bool capture_message(struct capture *capture, uint16_t type, struct wire *w)
{
    struct msg_verdict verdict = {0};
    if (type != MSG_NETWORK_VERDICT || !wire_decode(w, msg_verdict_layout, &verdict))
        return false;
    outbound_verdict(&capture->mediator.outbound, &verdict);
    return true;
}
