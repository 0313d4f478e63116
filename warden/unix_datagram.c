#include "warden/unix_datagram.h"

#include "base/file.h"
#include "warden/proc.h"
#include "warden/unix_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* A return address is this mark, a serial number, and the sender's own path or abstract name. */
#define RETURN_MARK "\0fence:"
enum {
    PATH_OFFSET = offsetof(struct sockaddr_un, sun_path),
    MARK_SIZE = sizeof RETURN_MARK - 1,
    RETURN_PREFIX_SIZE = MARK_SIZE + sizeof(uint16_t),
};

/* Whoever forges a return address gains nothing: what it spells is checked like any other name. */
static int pin_destination(struct unix_datagrams *datagrams, struct errand *errand)
{
    struct socket_name *name = &errand->name;
    char *path = name->un.sun_path;
    if (name->length > PATH_OFFSET + RETURN_PREFIX_SIZE && name->length <= sizeof name->un &&
        memcmp(path, RETURN_MARK, MARK_SIZE) == 0) {
        name->length -= RETURN_PREFIX_SIZE;
        memmove(path, path + RETURN_PREFIX_SIZE, name->length - PATH_OFFSET);
    }
    return unix_guard_pin(datagrams->guard, errand);
}

/* A socket of ours that is connected to the errand's name and speaks for `own`, or -errno. */
static int open_sender(const struct errand *errand, int own)
{
    static uint16_t serial;
    AUTO_CLOSE int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct socket_name name = {.length = sizeof name.un};
    if (sender < 0 || getsockname(own, &name.any, &name.length) < 0)
        return -errno;

    if (name.length > PATH_OFFSET && name.length + RETURN_PREFIX_SIZE <= sizeof name.un) {
        char *path = name.un.sun_path;
        serial++;
        memmove(path + RETURN_PREFIX_SIZE, path, name.length - PATH_OFFSET);
        memcpy(mempcpy(path, RETURN_MARK, MARK_SIZE), &serial, sizeof serial);
        if (bind(sender, &name.any, name.length + RETURN_PREFIX_SIZE) < 0)
            return -errno;
    }
    return connect(sender, &errand->name.any, errand->name.length) < 0 ? -errno : fd_take(&sender);
}

static int give(const struct call *call, int fd)
{
    return call_give_fd(call, fd, -1, call->args[1] & SOCK_CLOEXEC);
}

static int type_like(const struct call *call, int type)
{
    return type | SOCK_CLOEXEC | ((int)call->args[1] & SOCK_NONBLOCK);
}

void unix_datagram_socket(const struct call *call)
{
    int fd = socket(AF_UNIX, type_like(call, SOCK_DGRAM), (int)call->args[2]);
    int result = fd < 0 || shutdown(fd, SHUT_WR) < 0 ? -errno : give(call, fd);
    fd_close(&fd);
    call_answer(call, result);
}

static int give_pair(const struct call *call)
{
    int ends[2];
    if (socketpair(AF_UNIX, type_like(call, SOCK_SEQPACKET), (int)call->args[2], ends) < 0)
        return -errno;
    /* A descriptor once given cannot be taken back, so try the caller's array first. */
    int numbers[2] = {-1, -1};
    int result = call_write(call, call->args[3], numbers, sizeof numbers);
    for (int i = 0; i < 2; i++) {
        if (result >= 0)
            result = numbers[i] = give(call, ends[i]);
        fd_close(&ends[i]);
    }
    return result < 0 ? result : call_write(call, call->args[3], numbers, sizeof numbers);
}

void unix_datagram_socketpair(const struct call *call)
{
    call_answer(call, give_pair(call));
}

/* Puts `fd` in the place of the descriptor that the call names, with the same flags. */
static int replace_socket(const struct errand *errand, int fd)
{
    int place = (int)errand->call.args[0];
    char entry[32];
    (void)snprintf(entry, sizeof entry, "fdinfo/%d", place);
    AUTO_CLOSE int thread = proc_open(errand->call.thread, "", O_PATH);
    long flags = proc_number(thread, entry, "flags", 8);
    if (flags < 0 || ((flags & O_NONBLOCK) && !fd_set_nonblocking(fd)))
        return -errno;

    const int timeouts[] = {SO_RCVTIMEO, SO_SNDTIMEO};
    for (size_t i = 0; i < ARRAY_LEN(timeouts); i++) {
        struct timeval timeout;
        socklen_t size = sizeof timeout;
        if (getsockopt(errand->socket, SOL_SOCKET, timeouts[i], &timeout, &size) == 0)
            setsockopt(fd, SOL_SOCKET, timeouts[i], &timeout, size);
    }
    return call_give_fd(&errand->call, fd, place, flags & O_CLOEXEC);
}

static int connect_by_relay(struct unix_datagrams *datagrams, struct errand *errand)
{
    int result = pin_destination(datagrams, errand);
    if (result < 0)
        return result;
    AUTO_CLOSE int sender = open_sender(errand, errand->socket);
    if (sender < 0)
        return sender;
    AUTO_CLOSE int end =
        unix_relay_open(datagrams->loop, &datagrams->relays, errand->socket, sender);
    if (end < 0)
        return end;
    result = replace_socket(errand, end);
    return result < 0 ? result : 0;
}

void unix_datagram_connect(struct unix_datagrams *datagrams, struct errand *errand)
{
    bool disconnects = errand->name.any.sa_family == AF_UNSPEC;
    errand_finish(errand, disconnects ? 0 : connect_by_relay(datagrams, errand));
}

static long send_payload(struct errand *errand)
{
    AUTO_CLOSE int sender = open_sender(errand, errand->socket);
    if (sender < 0)
        return sender;
    ssize_t sent = send(sender, errand->payload.ptr, errand->payload.len, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

static int read_payload(struct errand *errand)
{
    uint64_t size = errand->call.args[2];
    if (size > UNIX_DATAGRAM_MAX)
        return -EMSGSIZE;
    char *room = buf_reserve(&errand->payload, size);
    errand->payload.len = size;
    int result = call_read(&errand->call, errand->call.args[1], room, size);
    return result == 0 && !call_is_waiting(&errand->call) ? -ESRCH : result;
}

void unix_datagram_sendto(struct unix_datagrams *datagrams, struct errand *errand)
{
    errand->dont_wait = errand->call.args[3] & MSG_DONTWAIT;
    int original = unix_relay_original(&datagrams->relays, errand->socket);
    if (original >= 0) {
        errand->dont_wait = !errand_may_wait(errand);
        fd_close(&errand->socket);
        errand->socket = fcntl(original, F_DUPFD_CLOEXEC, 0);
    } else if (socket_option(errand->socket, SOL_SOCKET, SO_TYPE) != SOCK_DGRAM) {
        errand_decline(errand);
        return;
    }

    int result = pin_destination(datagrams, errand);
    if (result == 0)
        result = read_payload(errand);
    if (result < 0)
        errand_finish(errand, result);
    else
        errand_run(errand, send_payload);
}
