#include "drivers/keeper/custody.h"

#include "base/file.h"
#include "drivers/fence/bubblewrap.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool make_pair(int type, int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

pid_t custody_fork(struct sandbox *box, struct custody_ends *ends, struct err *err)
{
    AUTO_CLOSE int channel = -1, warden_end = -1;
    AUTO_CLOSE int reports = -1, keeper_end = -1;
    pid_t keeper = -1;
    if (!make_pair(SOCK_STREAM, &channel, &warden_end) ||
        !make_pair(SOCK_SEQPACKET, &reports, &keeper_end) || (keeper = fork()) < 0) {
        err_set_errno(err, "cannot start the sandbox");
    } else if (keeper == 0) {
        *ends = (struct custody_ends){fd_take(&warden_end), fd_take(&keeper_end)};
    } else {
        box->process = keeper;
        box->channel = fd_take(&channel);
        box->reports = fd_take(&reports);
    }
    return keeper;
}

bool custody_start(const struct spec *spec, const struct keeper_program *program,
                   struct sandbox *box, struct err *err)
{
    *box = (struct sandbox){-1, -1, .on_notice = box->on_notice, .context = box->context,
                            .memory_events = -1};
    const char *bwrap = program->arguments ? bwrap_find(err) : NULL;
    if (program->arguments && !bwrap)
        return false;
    if (spec->uid > INT32_MAX || spec->gid > INT32_MAX)
        return fail(err,
                    "bubblewrap takes no id above %d; lower process.run_as_user and "
                    "run_as_group",
                    INT32_MAX);

    CLEANUP(cgroup_close) struct cgroup cgroup = {0};
    AUTO_CLOSE int memory_events = -1;
    if (!cgroup_create(&cgroup, &spec->limits, &memory_events, err))
        return false;
    struct custody_ends ends;
    pid_t keeper = custody_fork(box, &ends, err);
    if (keeper < 0) {
        cgroup_remove(&cgroup);
        return false;
    }
    if (keeper == 0)
        keeper_run(spec, bwrap, program, &cgroup, ends.channel, ends.reports);
    box->memory_events = fd_take(&memory_events);
    return true;
}

/* False at the end of the reports. Returns early if a request has been carried out. */
static bool receive_reports(struct sandbox *box, int flags)
{
    for (;;) {
        char packet[KEEPER_MAX_REPORT + 1];
        ssize_t length = recv(box->reports, packet, KEEPER_MAX_REPORT, flags);
        if (length < 0 && (errno == EINTR || errno == ECONNRESET))
            continue;
        if (length <= 0)
            return length < 0 && errno == EAGAIN;
        if (packet[0] == KEEPER_LATE_FILES)
            return true;
        packet[length] = '\0';
        if (packet[0] == KEEPER_FAILURE) {
            box->failed = true;
            err_set(&box->cause, "%s", packet + 1);
        } else if (packet[0] != KEEPER_NOTICE) {
            char *message = packet + 1;
            const char *reason = strsep(&message, " ");
            box->on_condition(box->context, reason, message ?: "", packet[0] == KEEPER_OVERDUE);
        } else if (box->on_notice) {
            box->on_notice(box->context, packet + 1);
        }
    }
}

bool custody_collect(struct sandbox *box)
{
    return box->process > 0 && receive_reports(box, MSG_DONTWAIT);
}

void custody_add_late_files(struct sandbox *box, bool wait)
{
    if (send(box->reports, &(char){KEEPER_LATE_FILES}, 1, MSG_NOSIGNAL) == 1 && wait)
        receive_reports(box, 0);
}

uint64_t custody_memory_kills(const struct sandbox *box)
{
    return box->process > 0 ? cgroup_memory_kills(box->memory_events) : 0;
}

void custody_end(struct sandbox *box)
{
    if (box->process <= 0 || box->reports < 0)
        return;
    if (box->idle)
        send(box->reports, &(char){KEEPER_END_IDLE}, 1, MSG_NOSIGNAL);
    shutdown(box->reports, SHUT_WR);
    while (receive_reports(box, 0))
        continue;
    fd_close(&box->reports);
    fd_close(&box->memory_events);
}

bool custody_stop(struct sandbox *box, struct err *err)
{
    custody_end(box);
    if (box->process > 0) {
        while (waitpid(box->process, NULL, 0) < 0 && errno == EINTR)
            continue;
        box->process = 0;
    }
    if (box->failed)
        *err = box->cause;
    return !box->failed;
}
