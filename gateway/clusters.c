#include "gateway/clusters.h"

#include "base/file.h"
#include "drivers/kubernetes/lease.h"
#include "gateway/own_child.h"
#include "gateway/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GATHER_MS = 200, /* so that many ends share one sweep */
    FIRST_RETRY_MS = 2000,
    LONGEST_RETRY_MS = 15 * 60 * 1000,
    SWEEP_LIMIT_MS = 15 * 60 * 1000,
};

static struct {
    struct gateway *gateway;
    struct buf path;
    int folder;
    struct watch changes, exit;
    struct timer timer; /* starts a sweep, or ends the one that runs */
    pid_t child;
    bool news;  /* since the last sweep began */
    bool holds; /* the gateway stays for news, but not for a cluster that keeps failing */
    uint64_t retry_ms;
} self;

static void hold(bool holds)
{
    if (holds != self.holds)
        (holds ? gateway_hold : gateway_release)(self.gateway);
    self.holds = holds;
}

static void take_news(void)
{
    if (!self.news && !self.child)
        timer_start(&self.gateway->loop, &self.timer, GATHER_MS);
    self.news = true;
    self.retry_ms = FIRST_RETRY_MS;
    hold(true);
}

static void after_sweep(bool clean)
{
    struct loop *loop = &self.gateway->loop;
    hold(self.news);
    timer_stop(loop, &self.timer);
    if (self.news) {
        timer_start(loop, &self.timer, GATHER_MS);
    } else if (!clean) {
        timer_start(loop, &self.timer, self.retry_ms);
        self.retry_ms = size_min(2 * self.retry_ms, LONGEST_RETRY_MS);
    }
}

/* Did it leave nothing? */
static bool reap(bool by_force)
{
    int status = -1;
    if (by_force)
        kill(self.child, SIGKILL);
    waitpid(self.child, &status, 0);
    self.child = 0;
    loop_close(&self.gateway->loop, &self.exit);
    return status == 0;
}

static void on_child_exit(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    after_sweep(reap(false));
}

static bool start_sweep(struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct json order = json_object(&arena);
    if (!settings_add_upstream(self.gateway->db, &arena, order, err))
        return false;
    pid_t child;
    if (!own_child_start("sweep", json_object_text(&arena, json_freeze(order)), -1, -1, &child))
        return fail_errno(err, "cannot start a process");
    self.child = child;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, child, 0);
    if (process >= 0 && loop_watch(&self.gateway->loop, &self.exit, process, EPOLLIN))
        return fd_take(&process) >= 0;
    err_set_errno(err, "cannot watch a process");
    reap(true);
    return false;
}

static void on_timer(struct timer *timer)
{
    struct err err;
    if (self.child) {
        after_sweep(reap(true));
        return;
    }
    self.news = false;
    if (start_sweep(&err)) {
        timer_start(&self.gateway->loop, timer, SWEEP_LIMIT_MS);
        return;
    }
    report("cannot clean up in Kubernetes clusters: %s", err.text);
    after_sweep(false);
}

/* A lease that ends in order is removed before it is closed. */
static void on_changes(struct watch *watch, uint32_t events)
{
    (void)events;
    _Alignas(struct inotify_event) char space[4096];
    ssize_t size = read(watch->fd, space, sizeof space);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(space + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->mask & IN_IGNORED) /* the folder is gone */
            loop_close(&self.gateway->loop, watch);
        else if (!event->len || faccessat(self.folder, event->name, F_OK, 0) == 0)
            take_news();
    }
}

/* Where the user's inotify instances are used up, each change of phase has to count as news. */
static void look_for_leases(void)
{
    if (self.changes.active)
        return;
    fd_close(&self.folder);
    self.folder = open(buf_cstr(&self.path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self.folder < 0)
        return;
    AUTO_CLOSE int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify_add_watch(changes, buf_cstr(&self.path), IN_CLOSE_WRITE | IN_MOVED_TO) >= 0 &&
        loop_watch(&self.gateway->loop, &self.changes, changes, EPOLLIN))
        fd_take(&changes);
    take_news();
}

static void phase_changed(struct gateway *gateway, const char *sandbox_id, const char *name,
                          const char *phase)
{
    (void)gateway, (void)sandbox_id, (void)name, (void)phase;
    look_for_leases();
}

static bool start(struct gateway *gateway, struct err *err)
{
    (void)err;
    self.gateway = gateway;
    self.folder = -1;
    self.changes.ready = on_changes;
    self.exit.ready = on_child_exit;
    self.timer.fire = on_timer;
    buf_printf(&self.path, "%s/" LEASE_FOLDER, gateway->state);
    look_for_leases();
    return true;
}

static void stop(struct gateway *gateway)
{
    if (self.child)
        reap(true);
    timer_stop(&gateway->loop, &self.timer);
    loop_close(&gateway->loop, &self.changes);
    fd_close(&self.folder);
    buf_free(&self.path);
}

const struct feature feature_clusters = {
    .start = start,
    .stop = stop,
    .phase_changed = phase_changed,
};
