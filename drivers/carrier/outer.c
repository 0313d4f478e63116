/* The supervisor's end of a bridge. It keeps no state about jobs or connections. */
#include "drivers/carrier/ends.h"

#include "base/file.h"
#include "base/inode.h"
#include "base/msg_access.h"
#include "base/msg_network.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { ACCEPT_MS = 1000, BACKLOG = 16 };

struct outer {
    struct bridge bridge;
    int listener;
    struct sockaddr_in address;
    uint64_t memory_kills;
};

static bool listen_on_loopback(struct outer *outer)
{
    struct sockaddr *name = (struct sockaddr *)&outer->address;
    outer->address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    outer->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return outer->listener >= 0 && bind(outer->listener, name, sizeof outer->address) == 0 &&
           listen(outer->listener, BACKLOG) == 0 &&
           getsockname(outer->listener, name, &(socklen_t){sizeof outer->address}) == 0;
}

/* Passes over anyone else who has found the listener. */
static int accept_from(const struct outer *outer, int client)
{
    struct sockaddr_in ours = {0}, theirs = {0};
    if (getsockname(client, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) < 0)
        return -1;
    for (int i = 0;
         i <= BACKLOG && poll(&(struct pollfd){outer->listener, POLLIN, 0}, 1, ACCEPT_MS); i++) {
        AUTO_CLOSE int fd = accept4(outer->listener, (struct sockaddr *)&theirs,
                                    &(socklen_t){sizeof theirs}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 || memcmp(&ours, &theirs, sizeof ours) == 0)
            return fd_take(&fd);
    }
    return -1;
}

/* TCP, because a Unix socket cannot be reset, and a stream that is cut would seem complete. */
static int stand_in_connection(struct outer *outer, uint32_t id)
{
    if (!id)
        return -1;
    AUTO_CLOSE int ours = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(ours, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bool dialled = connect(ours, (struct sockaddr *)&outer->address, sizeof outer->address) == 0 ||
                   errno == EINPROGRESS;
    AUTO_CLOSE int theirs = dialled ? accept_from(outer, ours) : -1;
    if (theirs < 0)
        fd_close(&ours);
    return mux_accept(outer->bridge.mux, id, fd_take(&ours), MUX_BOTH) ? fd_take(&theirs) : -1;
}

/* Not a pty, whose changes of size we could not see: its holder must send JOB_RESIZE. */
static int stand_in_pty(struct outer *outer, uint32_t id)
{
    int ends[2] = {-1, -1};
    if (!id)
        return -1;
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    AUTO_CLOSE int theirs = ends[1];
    return mux_accept(outer->bridge.mux, id, ends[0], MUX_BOTH) ? fd_take(&theirs) : -1;
}

static bool pass_spawn(struct bridge *bridge, struct wire *w)
{
    struct msg_spawn spawn = {0};
    if (!wire_decode(w, msg_spawn_layout, &spawn))
        return false;
    struct envelope envelope = {.type = MSG_PROCESS_SPAWN};
    int *output = &spawn.stdio[STDOUT_FILENO].fd, *errors = &spawn.stdio[STDERR_FILENO].fd;
    /* One stream for both keeps their order. */
    bool joined = inode_of_fds_eq(*output, *errors);
    envelope.streams[STDIN_FILENO] =
        mux_offer(bridge->mux, fd_take(&spawn.stdio[STDIN_FILENO].fd), MUX_READS | MUX_LENDS);
    envelope.streams[STDOUT_FILENO] = mux_offer(bridge->mux, fd_take(output), MUX_WRITES);
    envelope.streams[STDERR_FILENO] = joined ? envelope.streams[STDOUT_FILENO]
                                             : mux_offer(bridge->mux, fd_take(errors), MUX_WRITES);
    msg_spawn_close(&spawn);
    bridge_send(bridge, envelope, msg_spawn_layout, &spawn);
    return true;
}

static bool from_supervisor(void *bridge, uint16_t type, struct wire *w)
{
    return type == MSG_PROCESS_SPAWN ? pass_spawn(bridge, w)
                                     : bridge_pass_to_peer(bridge, type, w->in);
}

/* The count only grows, so each text covers the last. */
static void record_memory_kills(struct outer *outer, uint64_t count)
{
    if (count <= outer->memory_kills)
        return;
    outer->memory_kills = count;
    char text[40];
    int length = snprintf(text, sizeof text, "oom_kill %" PRIu64 "\n", count);
    (void)!pwrite(outer->bridge.memory_events, text, (size_t)length, 0);
}

static bool pass_report(struct outer *outer, const struct envelope *envelope, struct wire *w)
{
    struct msg_report report = {0};
    if (!wire_decode(w, msg_report_layout, &report))
        return false;
    record_memory_kills(outer, envelope->memory_kills);
    report.pty = stand_in_pty(outer, envelope->streams[SLOT_PTY]);
    for (int i = 0; report.piped && i < STDIO_COUNT; i++)
        report.pipes[i] = bridge_stand_in_pipe(&outer->bridge, envelope->streams[i],
                                               i == STDIN_FILENO ? MUX_READS : MUX_WRITES);
    channel_send(outer->bridge.channel, MSG_PROCESS_REPORT, msg_report_layout, &report);
    msg_report_close(&report);
    return true;
}

static bool pass_connection(struct outer *outer, const struct envelope *envelope, struct wire *w,
                            wire_layout *layout, void *message, int *socket)
{
    if (!wire_decode(w, layout, message))
        return false;
    *socket = stand_in_connection(outer, envelope->streams[SLOT_SOCKET]);
    channel_send(outer->bridge.channel, (uint16_t)envelope->type, layout, message);
    fd_close(socket);
    return true;
}

static bool from_inner(struct bridge *bridge, const struct envelope *envelope, struct wire *w)
{
    struct outer *outer = CONTAINER_OF(bridge, struct outer, bridge);
    struct msg_open open = {0};
    struct msg_dial dial = {0};
    switch (envelope->type) {
    case MSG_PROCESS_REPORT:
        return pass_report(outer, envelope, w);
    case MSG_NETWORK_OPEN:
        return pass_connection(outer, envelope, w, msg_open_layout, &open, &open.socket);
    case MSG_ACCESS_DIAL:
        return pass_connection(outer, envelope, w, msg_dial_layout, &dial, &dial.socket);
    default:
        return bridge_pass_to_channel(bridge, (uint16_t)envelope->type, w->in);
    }
}

static void release(struct bridge *bridge)
{
    fd_close(&CONTAINER_OF(bridge, struct outer, bridge)->listener);
}

struct bridge *bridge_open_outer(const struct bridge_config *config, struct err *err)
{
    static const struct bridge_end end = {.from_channel = from_supervisor,
                                          .from_peer = from_inner,
                                          .release = release,
                                          .outer = true};
    struct outer *outer = NEW(struct outer);
    outer->listener = -1;
    if (!bridge_start(&outer->bridge, &end, config, err))
        return NULL;
    if (listen_on_loopback(outer))
        return &outer->bridge;
    err_set_errno(err, "cannot listen on loopback for the sandbox's connections");
    bridge_close(&outer->bridge);
    return NULL;
}
