#include "warden/spawner.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "warden/dial.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

struct monitor_link {
    struct list_link link;
    struct spawner *spawner;
    struct channel *channel;
    uint32_t job;
};

static void pass_report(struct monitor_link *monitor, struct msg_report report)
{
    report.job = monitor->job;
    channel_send(monitor->spawner->supervisor, MSG_PROCESS_REPORT, msg_report_layout, &report);
    msg_report_close(&report);
    if (!msg_report_is_final(&report))
        return;
    list_remove(&monitor->spawner->monitors, &monitor->link);
    channel_free(monitor->channel);
    free(monitor);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct msg_report report = {0};
    if (type != MSG_PROCESS_REPORT || !wire_decode(w, msg_report_layout, &report))
        return false;
    pass_report(owner, report);
    return true;
}

/* The command is killed when its monitor dies. */
static void on_lost(void *owner)
{
    pass_report(owner, msg_report_killed(SIGKILL));
}

static bool fork_monitor(struct monitor_link *monitor, struct msg_spawn *spawn, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start a process in the sandbox");
    AUTO_CLOSE int theirs = ends[1];
    monitor->channel = channel_open(monitor->spawner->loop, ends[0], &handler, monitor, err);
    if (!monitor->channel)
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]); /* room for its loop, so that it can report any lack of descriptors */
        monitor_main(theirs, spawn, monitor->spawner->confinement);
    }
    return pid > 0 || fail_errno(err, "cannot start a process in the sandbox");
}

static bool on_spawn(struct spawner *spawner, struct wire *w)
{
    struct msg_spawn spawn = {0};
    if (!wire_decode(w, msg_spawn_layout, &spawn))
        return false;
    struct monitor_link *monitor = NEW(struct monitor_link);
    *monitor = (struct monitor_link){.spawner = spawner, .job = spawn.job};
    list_append(&spawner->monitors, &monitor->link);
    struct err err;
    if (!fork_monitor(monitor, &spawn, &err))
        pass_report(monitor, msg_report_failed(JOB_CODE_FAILURE, err.text));
    msg_spawn_close(&spawn);
    return true;
}

bool spawner_handle(struct spawner *spawner, uint16_t type, struct wire *w)
{
    if (type == MSG_PROCESS_SPAWN)
        return on_spawn(spawner, w);
    if (type == MSG_ACCESS_DIAL)
        return dial_inside(spawner->supervisor, w);
    struct msg_control control = {0};
    if (type != MSG_PROCESS_CONTROL || !wire_decode(w, msg_control_layout, &control))
        return false;
    LIST_EACH(monitor, &spawner->monitors, struct monitor_link, link)
        if (monitor->job == control.job)
            channel_send(monitor->channel, type, msg_control_layout, &control);
    return true;
}
