/* PID 1 of a pod's container "bridge". */
#include "drivers/kubernetes/roles.h"

#include "base/file.h"
#include "drivers/carrier/bridge.h"
#include "drivers/keeper/custody.h"
#include "drivers/kubernetes/liaison.h"
#include "drivers/kubernetes/parley.h"
#include "drivers/kubernetes/pod_fence.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct pod {
    struct loop loop;
    int transport;
    struct pod_fence fence;
    struct parley parley; /* holds the order */
    struct order order;
    struct bridge *bridge;
    struct watch keeper; /* its reports */
    bool frozen, ended;
    struct err failure;
};

static void on_ended(void *owner, const char *failure)
{
    struct pod *pod = owner;
    pod->ended = true;
    if (failure)
        err_set(&pod->failure, "%s", failure);
    loop_stop(&pod->loop);
}

static void on_freeze(void *owner, bool frozen)
{
    struct pod *pod = owner;
    pod->frozen = frozen;
    if (pod->bridge)
        bridge_freeze(pod->bridge, frozen);
}

static void add_late_files(void *owner)
{
    custody_add_late_files(&((struct pod *)owner)->fence.box, true);
}

/* No fence outlives its keeper. The warden takes no signal from here, but ends with its channel. */
static void on_keeper(struct watch *watch, UNUSED uint32_t events)
{
    struct pod *pod = CONTAINER_OF(watch, struct pod, keeper);
    if (custody_collect(&pod->fence.box))
        return;
    loop_unwatch(&pod->loop, watch);
    shutdown(pod->fence.box.channel, SHUT_WR);
}

static bool open_stream(struct pod *pod, int argc, char **argv, struct err *err)
{
    /* Nobody calls while the node is still pulling the other container's image. */
    struct pod_stream_config config = {.loop = &pod->loop,
                                       .first_extra_ms = LIAISON_START_MS,
                                       .freeze = on_freeze,
                                       .ended = on_ended,
                                       .owner = pod};
    if (getpid() != 1 || argc != 4 || !str_to_u64(str_from(argv[3]), UINT32_MAX, &config.grace_ms))
        return fail(err,
                    "'" POD_BRIDGE_ROLE "' is part of the kubernetes driver; use 'ultari run'");
    int ends[2];
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0 || setenv("HOME", "/tmp", 1) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start the pod's bridge");
    (void)signal(SIGPIPE, SIG_IGN);
    fd_raise_limit();
    pod->transport = ends[0];
    config.local = ends[1];
    config.token_digest = argv[2];
    return loop_init(&pod->loop, err) && pod_stream_open(&config, err);
}

static bool take_order(struct pod *pod, struct err *err)
{
    struct parley *parley = &pod->parley;
    if (!parley_hear(parley))
        return fail(err, "no order came");
    return (parley->type == ORDER_TYPE && wire_decode(&parley->heard, order_layout, &pod->order) &&
            strcmp(pod->order.version, ULTARI_VERSION) == 0) ||
           fail(err,
                "the cluster's image of Ultari (" ULTARI_VERSION ") is of another release than "
                "this machine's; load this release's, and name it in the setting kubernetes_image");
}

/* False if there is nothing more to do. */
static bool answer_order(struct pod *pod)
{
    struct order_answer answer = {0};
    struct err err;
    if (!parley_open(&pod->parley, pod->transport, &pod->failure))
        return false;
    if (!take_order(pod, &err) || !pod_fence_build(&pod->fence, &pod->order, &answer, &err))
        answer.failure = err.text;
    parley_say(&pod->parley, ORDER_TYPE, order_answer_layout, &answer);
    parley_close(&pod->parley);
    return !answer.failure && pod->order.policy.len && !pod->ended;
}

static void be_bridge(struct pod *pod)
{
    struct sandbox *box = &pod->fence.box;
    if (!loop_watch(&pod->loop, &pod->keeper, box->reports, EPOLLIN)) {
        err_set_errno(&pod->failure, "cannot watch the sandbox");
        return;
    }
    /* The stream must end only after the workload has. */
    const struct bridge_config config = {.loop = &pod->loop,
                                         .transport = dup(pod->transport),
                                         .channel = dup(box->channel),
                                         .memory_events = box->memory_events,
                                         .add_late_files = add_late_files,
                                         .owner = pod};
    pod->bridge = bridge_open_inner(&config, &pod->failure);
    if (!pod->bridge)
        return;
    if (pod->frozen)
        bridge_freeze(pod->bridge, true);
    loop_run(&pod->loop);
    bridge_close(pod->bridge);
    pod->bridge = NULL;
}

int pod_bridge_main(int argc, char **argv)
{
    static struct pod pod = {
        .fence = {.loop = &pod.loop, .give_up = &pod.ended, .box.channel = -1},
        .parley = {.loop = &pod.loop, .give_up = &pod.ended},
        .keeper.ready = on_keeper,
    };
    if (open_stream(&pod, argc, argv, &pod.failure)) {
        if (answer_order(&pod))
            be_bridge(&pod);
        loop_unwatch(&pod.loop, &pod.keeper);
        fd_close(&pod.fence.box.channel);
        pod_fence_end(&pod.fence);
        fd_close(&pod.transport);
        while (!pod.ended)
            loop_step(&pod.loop, -1);
    }
    if (!pod.failure.text[0])
        return EXIT_SUCCESS;
    pod_say_last_words(pod.failure.text);
    return EXIT_FAILURE;
}
