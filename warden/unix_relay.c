#include "warden/unix_relay.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/passed_fds.h"
#include "warden/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { FULL_RETRY_MS = 5 };

/* One direction. */
struct lane {
    struct relay *relay;
    int from, to; /* it owns `from` */
    struct watch watch;
    struct timer resume;
};

struct relay {
    struct loop *loop;
    struct list *list;
    struct list_link link;
    ino_t workload_end;
    int sender;
    struct lane out, in;
};

static void lane_close(struct lane *lane)
{
    loop_unwatch(lane->relay->loop, &lane->watch);
    timer_stop(lane->relay->loop, &lane->resume);
    fd_close(&lane->from);
}

static void relay_free(struct relay *relay)
{
    list_remove(relay->list, &relay->link);
    lane_close(&relay->out);
    lane_close(&relay->in);
    fd_close(&relay->sender);
    free(relay);
}

/* An empty datagram also reads as 0. */
static bool has_ended(int fd, uint32_t events)
{
    int queued = 0;
    return (events & (EPOLLHUP | EPOLLRDHUP)) && (ioctl(fd, FIONREAD, &queued) < 0 || queued == 0);
}

/* Moves one datagram. False if the relay is over. */
static bool lane_move(struct lane *lane, uint32_t events)
{
    AUTO_FREE char *bytes = mem_resize(NULL, UNIX_DATAGRAM_MAX, 1);
    struct passed_fds passed;
    ssize_t got = passed_fds_receive(lane->from, bytes, UNIX_DATAGRAM_MAX, &passed);
    if (got < 0)
        return errno == EAGAIN || errno == ECONNRESET;
    struct str datagram = {bytes, (size_t)got};
    bool ok = !(got == 0 && has_ended(lane->from, events));
    /* What the workload wrote before it closed must still go out, so only that lane decides. */
    if (ok && passed_fds_send(lane->to, datagram, passed.fds, passed.count) < 0)
        ok = lane == &lane->relay->in;
    passed_fds_close(&passed);
    return ok;
}

static void lane_ready(struct watch *watch, uint32_t events)
{
    WATCHDOG_SCOPE;
    struct lane *lane = CONTAINER_OF(watch, struct lane, watch);
    if (poll(&(struct pollfd){.fd = lane->to, .events = POLLOUT}, 1, 0) == 0) {
        loop_unwatch(lane->relay->loop, watch);
        timer_start(lane->relay->loop, &lane->resume, FULL_RETRY_MS);
    } else if (!lane_move(lane, events)) {
        relay_free(lane->relay);
    }
}

static bool lane_watch(struct lane *lane)
{
    return loop_watch(lane->relay->loop, &lane->watch, lane->from, EPOLLIN | EPOLLRDHUP);
}

static void lane_resume(struct timer *timer)
{
    struct lane *lane = CONTAINER_OF(timer, struct lane, resume);
    if (!lane_watch(lane))
        timer_start(lane->relay->loop, timer, FULL_RETRY_MS);
}

static struct lane lane_between(struct relay *relay, int from, int to)
{
    return (struct lane){relay, from, to, {.ready = lane_ready}, {.fire = lane_resume}};
}

static ino_t socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

int unix_relay_open(struct loop *loop, struct list *relays, int original, int sender)
{
    int ends[2];
    if (relays->count == UNIX_RELAYS_MAX)
        return -ENOBUFS;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.loop = loop, .list = relays, .workload_end = socket_inode(ends[1])};
    relay->sender = fcntl(sender, F_DUPFD_CLOEXEC, 0);
    relay->out = lane_between(relay, ends[0], relay->sender);
    relay->in = lane_between(relay, fcntl(original, F_DUPFD_CLOEXEC, 0), ends[0]);
    list_append(relays, &relay->link);
    if (relay->sender >= 0 && lane_watch(&relay->out) && lane_watch(&relay->in))
        return ends[1];
    relay_free(relay);
    fd_close(&ends[1]);
    return -ENOBUFS;
}

int unix_relay_original(const struct list *relays, int end)
{
    ino_t inode = relays->count > 0 ? socket_inode(end) : 0;
    LIST_EACH(relay, relays, struct relay, link)
        if (relay->workload_end == inode)
            return relay->in.from;
    return -1;
}
