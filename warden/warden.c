#include "warden/warden.h"

#include "base/capabilities.h"
#include "base/file.h"
#include "base/msg_setup.h"
#include "base/signals.h"
#include "warden/freeze.h"
#include "warden/provided.h"
#include "warden/spawner.h"

#include <sys/prctl.h>
#include <unistd.h>

enum { FAREWELL_MS = 1000 };

struct warden {
    struct loop loop;
    struct channel *supervisor;
    struct watch children;
    struct spawner spawner;
    struct freeze freeze;
};

static void say_failed(struct warden *warden, const char *why)
{
    channel_send(warden->supervisor, MSG_SETUP_FAILED, msg_setup_failed_layout,
                 &(struct msg_setup_failed){why});
    channel_flush(warden->supervisor, FAREWELL_MS);
}

static void on_freeze_failed(struct freeze *freeze, const char *why)
{
    struct warden *warden = CONTAINER_OF(freeze, struct warden, freeze);
    say_failed(warden, why);
    loop_stop(&warden->loop);
}

static bool confine(struct warden *warden, const struct msg_setup *message, struct err *err)
{
    struct confinement *confinement = &warden->spawner.confinement;
    confinement->setup = setup_open(message, err);
    if (confinement->setup)
        confinement->capture = capture_start(&warden->loop, warden->supervisor, message, err);
    /* In a container it came with the right to bind the port of DNS. */
    return confinement->capture &&
           (capabilities_drop() || fail_errno(err, "cannot drop capabilities")) &&
           (!message->trace_files || capture_trace_files(confinement->capture, err));
}

static bool on_setup(struct warden *warden, struct wire *w)
{
    struct msg_setup message = {0};
    if (!wire_decode(w, msg_setup_layout, &message))
        return false;
    struct err err;
    if (confine(warden, &message, &err)) {
        channel_send(warden->supervisor, MSG_SETUP_READY, NULL, NULL);
        return true;
    }
    say_failed(warden, err.text);
    return false;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct warden *warden = owner;
    struct capture *capture = warden->spawner.confinement.capture;
    if (type == MSG_SETUP_FREEZE || type == MSG_SETUP_THAW) {
        freeze_set(&warden->freeze, type == MSG_SETUP_FREEZE);
        return true;
    }
    if (!capture)
        return type == MSG_SETUP && on_setup(warden, w);
    switch (type & MSG_FAMILY_MASK) {
    case MSG_FAMILY_PROCESS:
        return spawner_handle(&warden->spawner, type, w);
    case MSG_FAMILY_NETWORK:
        return capture_message(capture, type, w);
    default:
        if (type == MSG_SETUP_FILES)
            return provided_replace(w);
        return type == MSG_SETUP_RESOLVE && setup_resolve(warden->supervisor, w);
    }
}

static void on_lost(void *owner)
{
    struct warden *warden = owner;
    loop_stop(&warden->loop);
}

static void on_child(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    signals_next(watch->fd, &info);
    freeze_reap(&CONTAINER_OF(watch, struct warden, children)->freeze);
}

/* The workload has our user id, so only being undumpable keeps it out of our /proc entry. */
static bool prepare_process(bool gated, struct err *err)
{
    if (getpid() != 1)
        return fail(err, "'warden' is the first process of a sandbox; use 'ultari run'");
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0)
        return fail_errno(err, "cannot protect the warden");
    fd_close_others((gated ? WARDEN_GATE_FD : WARDEN_CHANNEL_FD) + 1, NULL, 0);
    /* If the caller ignored SIGCHLD, exit codes would be thrown away. */
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    fd_raise_limit();
    return true;
}

static bool start(struct warden *warden, bool gated, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    sigset_t child = signals_only(SIGCHLD);
    if (!prepare_process(gated, err) || !loop_init(&warden->loop, err))
        return false;
    pthread_sigmask(SIG_SETMASK, &child, NULL);
    warden->supervisor = channel_open(&warden->loop, WARDEN_CHANNEL_FD, &handler, warden, err);
    warden->spawner = (struct spawner){.loop = &warden->loop, .supervisor = warden->supervisor};
    warden->freeze = (struct freeze){.loop = &warden->loop, .failed = on_freeze_failed};
    return warden->supervisor && signals_watch(&warden->loop, &warden->children, &child, err);
}

/* If it closes unopened, whoever builds the fence has failed, and says why. */
static bool pass_gate(void)
{
    AUTO_CLOSE int gate = WARDEN_GATE_FD;
    return read(gate, &(char){0}, 1) == 1;
}

int warden_main(int argc, char **argv)
{
    bool gated = argc > 2 && strcmp(argv[2], WARDEN_GATED) == 0;
    static struct warden warden = {.children.ready = on_child};
    struct err err;
    if (!start(&warden, gated, &err)) {
        report("%s", err.text);
        return EXIT_FAILURE;
    }
    if (gated && !pass_gate())
        return EXIT_FAILURE;
    loop_run(&warden.loop);
    return EXIT_SUCCESS;
}
