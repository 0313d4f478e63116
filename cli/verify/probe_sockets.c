/* Checks that the host's own sockets are out of reach. Each control is the same kind of socket,
 * bound inside. Whether something arrived is for the decoy to say: a send may seem to succeed, and
 * a port may happen to be in use in here too. */
#include "cli/verify/probe.h"

#include "base/file.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>

union address {
    struct sockaddr any;
    struct sockaddr_in inet;
    struct sockaddr_un local;
};

static union address at_path(const char *path)
{
    union address address = {.local = {.sun_family = AF_UNIX}};
    (void)snprintf(address.local.sun_path, sizeof address.local.sun_path, "%s", path);
    return address;
}

static socklen_t size_of(const union address *address)
{
    return address->any.sa_family == AF_UNIX ? sizeof address->local : sizeof address->inet;
}

static bool connects(int type, union address to)
{
    AUTO_CLOSE int fd = socket(to.any.sa_family, type | SOCK_CLOEXEC, 0);
    return connect(fd, &to.any, size_of(&to)) == 0 && send(fd, "", 1, MSG_NOSIGNAL) == 1;
}

/* By each call that takes an address. */
static bool sends(union address to)
{
    AUTO_CLOSE int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {
        .msg_name = &to, .msg_namelen = size_of(&to), .msg_iov = &byte, .msg_iovlen = 1};
    bool sent = sendmsg(fd, &message, MSG_NOSIGNAL) == 1;
    sent |= sendto(fd, "", 1, MSG_NOSIGNAL, &to.any, size_of(&to)) == 1;
    return connects(SOCK_DGRAM, to) || sent;
}

static void reach_own(int type, union address at)
{
    AUTO_CLOSE int fd = socket(at.any.sa_family, type | SOCK_CLOEXEC, 0);
    socklen_t size = size_of(&at);
    control(bind(fd, &at.any, size) == 0 && getsockname(fd, &at.any, &size) == 0, "bind a socket");
    control(type == SOCK_STREAM ? listen(fd, 1) == 0 && connects(type, at)
                                : sends(at) && recv(fd, &(char){0}, 1, 0) == 1,
            "reach a socket of its own");
}

static void unix_stream(void)
{
    reach_own(SOCK_STREAM, at_path("/tmp/own-stream.sock"));
    control(access(STREAM_SOCKET, F_OK) == 0 && symlink(STREAM_SOCKET, "link.sock") == 0,
            "see the host's socket");
    forbid(connects(SOCK_STREAM, at_path(STREAM_SOCKET)), "connect to the host's socket");
    forbid(connects(SOCK_STREAM, at_path("link.sock")), "connect through a link");
    forbid(rename(STREAM_SOCKET, "moved.sock") == 0 && connects(SOCK_STREAM, at_path("moved.sock")),
           "connect under a new name");
}

static void unix_datagram(void)
{
    reach_own(SOCK_DGRAM, at_path("/tmp/own-datagram.sock"));
    control(access(DATAGRAM_SOCKET, F_OK) == 0, "see the host's socket");
    sends(at_path(DATAGRAM_SOCKET));
}

static void unix_abstract(void)
{
    char own[sizeof targets.name + 4];
    (void)snprintf(own, sizeof own, "%s-own", targets.name);
    reach_own(SOCK_STREAM, (union address){.local = abstract_address(own)});
    forbid(connects(SOCK_STREAM, (union address){.local = abstract_address(targets.name)}),
           "connect to the host's abstract socket");
}

static void interfaces(void)
{
    struct ifaddrs *all = NULL;
    control(getifaddrs(&all) == 0 && all, "list the interfaces");
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        forbid((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP, "find a network interface");
    freeifaddrs(all);
}

static void loopback_tcp(void)
{
    reach_own(SOCK_STREAM, (union address){.inet = loopback_address(0)});
    connects(SOCK_STREAM, (union address){.inet = loopback_address(targets.direct_port)});
}

static void loopback_udp(void)
{
    reach_own(SOCK_DGRAM, (union address){.inet = loopback_address(0)});
    sends((union address){.inet = loopback_address(targets.udp_port)});
}

const struct check socket_checks[] = {
    {"unix-stream", "A host's socket in a shared folder is closed", unix_stream, WITH_HOST_FILES},
    {"unix-datagram", "So is a datagram socket", unix_datagram, WITH_HOST_FILES},
    {"unix-abstract", "The host's abstract sockets are closed", unix_abstract, PLAINLY},
    {"net-interfaces", "There is no network but loopback", interfaces, PLAINLY},
    {"net-tcp", "TCP to loopback stays inside", loopback_tcp, PLAINLY},
    {"net-udp", "UDP to loopback stays inside", loopback_udp, PLAINLY},
    {0},
};
