#include "drivers/kubernetes/pod_fence.h"

#include "base/file.h"
#include "base/unix_socket.h"
#include "drivers/engine/graft.h"
#include "drivers/handover.h"
#include "drivers/keeper/custody.h"
#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/parley.h"
#include "drivers/kubernetes/pod_reserve.h"
#include "policy/edit.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define STORAGE POD_VOLUME "/files"

enum { PATIENCE_MS = 60000, PAUSE_MS = 10, LAST_WAIT_MS = 10000, ENVIRONMENT_MAX = 4 << 20 };

/* False once there is no point in waiting on. */
static bool wait_a_moment(const struct pod_fence *fence, uint64_t since)
{
    loop_step(fence->loop, PAUSE_MS);
    return !*fence->give_up && clock_monotonic_ms() - since < PATIENCE_MS;
}

/* Both containers have the same profiles, so what this one may do tells which is at fault. */
static bool check_rights(struct err *err)
{
    enum { FINE, NO_NAMESPACE, NO_MOUNT };
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0)
            _exit(NO_NAMESPACE);
        _exit(mount("tmpfs", "/tmp", "tmpfs", 0, NULL) < 0 ? NO_MOUNT : FINE);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return fail_errno(err, "cannot start a process in the pod");
    if (!WIFEXITED(status) || WEXITSTATUS(status) == NO_NAMESPACE)
        return fail(
            err,
            "the cluster lets the pod make no namespace of its own, and the fence is one; install "
            "the seccomp profile ultari.json on the nodes and name it in the setting "
            "kubernetes_seccomp_profile, and leave user.max_user_namespaces above 0 there");
    if (WEXITSTATUS(status) == NO_MOUNT)
        return fail(err,
                    "the node lets the pod mount nothing in its own namespace, as happens under "
                    "AppArmor; name a profile that allows it in the setting "
                    "kubernetes_apparmor_profile");
    return landlock_check(err) || fail_prefix(err, "the node cannot run a sandbox");
}

static bool meet_entry(struct pod_fence *fence, struct err *err)
{
    AUTO_CLOSE int folder = open(POD_LINK, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int listener = folder < 0 ? -1 : unix_listen(folder, POD_ENTRY_SOCKET);
    if (listener < 0)
        return fail_errno(err, "cannot listen in " POD_LINK);
    for (uint64_t since = clock_monotonic_ms(); (fence->entry = unix_accept(listener)) < 0;)
        if (!wait_a_moment(fence, since))
            return fail(err, "the pod's container '" POD_CONTAINER
                             "' did not start Ultari; see its log with 'kubectl logs'");
    (void)unlinkat(folder, POD_ENTRY_SOCKET, 0);
    return handover_receive(fence->entry, &(char){0}, 1, fence->fds, ENTRY_FD_COUNT, err) &&
           (fence->root = graft_take_root(fence->fds, err)) >= 0;
}

static bool is_the_clusters(const struct order *order, struct str variable)
{
    struct str name = str_head(variable, str_find(variable, '='));
    for (const char *const *added = order->added_variables; *added; added++)
        if (str_eq(name, str_from(*added)))
            return true;
    return str_starts(name, STR("KUBERNETES_PORT")) ||
           str_starts(name, STR("KUBERNETES_SERVICE_")) || str_choice("HOSTNAME|HOME", name) >= 0;
}

/* The image's variables are the entry's, but for those that the cluster adds. */
static bool read_image(struct pod_fence *fence, const struct order *order, struct err *err)
{
    struct arena *arena = &fence->arena;
    AUTO_BUF struct buf all = {0};
    if (!fd_read_all(fence->fds[ENTRY_ENVIRONMENT], ENVIRONMENT_MAX, &all))
        return fail_errno(err, "cannot read the image's variables");
    struct json config = json_object(arena), variables = json_add_array(config, "Env");
    for (struct str rest = buf_str(&all), each; str_next(&rest, '\0', &each);)
        if (!is_the_clusters(order, each))
            json_add_str(variables, NULL, each);
    fence->image = (struct image){.root = arena_cstr(arena, str_from(fd_name(fence->root).text)),
                                  .files.read = image_read_file};
    return image_config_read(arena, json_freeze(config), &fence->image.files, &fence->image.config,
                             err);
}

static struct str read_image_policy(struct pod_fence *fence)
{
    AUTO_BUF struct buf text = {0};
    struct err err;
    bool found;
    buf_add_char(&text, POLICY_PRESENT);
    if (!image_read_file(&fence->image.files, IMAGE_POLICY_FILE, &text, &found, &err))
        return str_from(arena_printf(&fence->arena, "%c%s", POLICY_UNREADABLE, err.text));
    text.ptr[0] = found ? POLICY_PRESENT : POLICY_ABSENT;
    return arena_str(&fence->arena, buf_str(&text));
}

/* Two pods on one node can have the same claim. The lock lasts as long as the process. */
static bool take_storage(const struct pod_fence *fence, struct err *err)
{
    (void)mkdir(STORAGE, 0700);
    int folder = open(STORAGE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* This also stops the volume's set-group-id bit from passing to every folder. */
    if (folder < 0 || fchmod(folder, 0700) < 0)
        return fail(
            err,
            "cannot write to the sandbox's volume (%s); use a storage class that honours fsGroup",
            strerror(errno));
    for (uint64_t since = clock_monotonic_ms(); flock(folder, LOCK_EX | LOCK_NB) < 0;)
        if (!wait_a_moment(fence, since))
            return fail(err, "an earlier pod still has the sandbox's volume; delete that pod, and "
                             "start the sandbox again");
    return true;
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    report("%s", text);
}

static bool start_keeper(struct pod_fence *fence, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start the sandbox");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    const struct keeper_program program = {.fds = {theirs, fence->fds[ENTRY_PROCESS], fence->root},
                                           .fd_count = 3};
    fence->spec.image_mount = fence->root;
    fence->spec.in_pod = true;
    fence->box.on_notice = on_notice;
    if (!custody_start(&fence->spec, &program, &fence->box, err))
        return false;
    fd_close(&theirs);
    fence->box.memory_events = graft_open_memory_events(fence->fds[ENTRY_CGROUPS]);
    /* If it fails, the channel ends and the keeper knows why. */
    (void)!graft_start_warden(ours, fence->entry, fence->fds, false);
    return true;
}

static bool set_up_warden(struct pod_fence *fence, struct err *err)
{
    CLEANUP(parley_free) struct parley parley = {.loop = fence->loop, .give_up = fence->give_up};
    if (!parley_open(&parley, fence->box.channel, err))
        return false;
    parley_say(&parley, MSG_SETUP, msg_setup_layout, &fence->spec.setup);
    if (!parley_hear(&parley))
        return custody_stop(&fence->box, err) && fail(err, "the sandbox was killed as it started");
    struct msg_setup_failed failed = {0};
    if (parley.type == MSG_SETUP_READY)
        return true;
    bool told = wire_decode(&parley.heard, msg_setup_failed_layout, &failed);
    return fail(err, "%s", told ? failed.reason : "the warden could not be set up");
}

static struct msg_planned describe(const struct spec *spec, struct arena *arena)
{
    const char **warnings = NULL, **missing = NULL;
    for (size_t i = 0; i < spec->warning_count; i++)
        policy_need(arena, spec->warnings[i].missing ? &missing : &warnings,
                    spec->warnings[i].text);
    return (struct msg_planned){warnings,   missing,    spec->image_env,
                                spec->user, spec->home, spec->workdir};
}

bool pod_fence_build(struct pod_fence *fence, struct order *order, struct order_answer *answer,
                     struct err *err)
{
    if (!check_rights(err) || !meet_entry(fence, err) || !read_image(fence, order, err))
        return false;
    answer->image_policy = read_image_policy(fence);
    if (!order->policy.len)
        return true;
    struct spec_request request;
    if (!take_storage(fence, err) || !order_read(order, &fence->arena, &request, err))
        return false;
    AUTO_POLICY const struct policy *policy = request.policy;
    request.image = &fence->image;
    request.storage = STORAGE;
    pod_reserve_release(STORAGE);
    if (!spec_plan(&request, &fence->arena, &fence->spec, err) || !start_keeper(fence, err) ||
        !set_up_warden(fence, err))
        return false;
    pod_reserve_take(STORAGE);
    answer->planned = describe(&fence->spec, &fence->arena);
    return true;
}

/* The other container's processes are out of this one's sight, and cannot be sent a signal. */
void pod_fence_end(struct pod_fence *fence)
{
    struct err unheard;
    if (fence->box.process <= 0)
        return;
    fd_close(&fence->entry);
    poll(&(struct pollfd){.fd = fence->fds[ENTRY_PROCESS], .events = POLLIN}, 1, LAST_WAIT_MS);
    (void)custody_stop(&fence->box, &unheard);
}
