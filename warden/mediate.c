#include "warden/mediate.h"

#include "base/file.h"
#include "net/dns.h"
#include "warden/folder_mode.h"
#include "warden/kill.h"
#include "warden/trace.h"

#include <errno.h>
#include <sys/syscall.h>

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

static int read_name(const struct call *call, uint64_t address, uint64_t length,
                     struct socket_name *name)
{
    *name = (struct socket_name){.length = (socklen_t)length};
    if (name->length > sizeof name->storage)
        return -EINVAL;
    return call_read(call, address, &name->storage, name->length);
}

static bool name_endpoint(const struct socket_name *name, struct endpoint *endpoint)
{
    return address_from_socket(&name->storage, name->length, &endpoint->address, &endpoint->port);
}

/* Answers the call and gives NULL if its socket cannot be had. */
static struct errand *take_errand(struct mediator *mediator, const struct call *call,
                                  const struct socket_name *name)
{
    int socket = call_take_fd(call);
    if (socket >= 0)
        return errand_new(mediator->loop, call, socket, name);
    call_answer(call, socket);
    return NULL;
}

static int option(const struct errand *errand, int name)
{
    return socket_option(errand->socket, SOL_SOCKET, name);
}

static uint64_t network_of(int socket)
{
    uint64_t cookie = 0;
    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static void notice_udp(struct mediator *mediator, const struct errand *errand,
                       const struct endpoint *endpoint)
{
    char text[ADDRESS_TEXT_SIZE];
    struct str host = names_host(mediator->outbound.names, &endpoint->address, text);
    notice_send(&mediator->notices, NOTICE_UDP, &errand->call,
                (struct msg_target){host, endpoint->port});
}

/* The kernel may have a connect() back only if it guards Unix sockets itself. Otherwise another
 * thread could first swap in such a socket, and a host's path. */
static void connect_inside(struct mediator *mediator, struct errand *errand)
{
    if (mediator->guard.by_kernel)
        errand_decline(errand);
    else
        errand_run(errand, errand_connect);
}

static void connect_unix(struct mediator *mediator, struct errand *errand)
{
    bool by_kernel = mediator->guard.by_kernel;
    if (!by_kernel && option(errand, SO_TYPE) == SOCK_DGRAM) {
        unix_datagram_connect(&mediator->datagrams, errand);
        return;
    }
    /* With Landlock this check only feeds the log. */
    int result = unix_guard_pin(&mediator->guard, errand);
    if (result < 0 && !by_kernel)
        errand_finish(errand, result);
    else
        connect_inside(mediator, errand);
}

static void connect_internet(struct mediator *mediator, struct errand *errand,
                             const struct endpoint *endpoint)
{
    int protocol = option(errand, SO_PROTOCOL);
    if (protocol == IPPROTO_TCP && outbound_wants(endpoint) &&
        option(errand, SO_DOMAIN) == errand->name.any.sa_family) {
        outbound_connect(&mediator->outbound, errand, endpoint);
    } else if (protocol == IPPROTO_UDP && !endpoint_is_local(endpoint)) {
        /* Resolvers connect to every address they return, only to sort them. That is no denial. */
        if (endpoint->port == DNS_PORT)
            notice_udp(mediator, errand, endpoint);
        errand_finish(errand, -ENETUNREACH);
    } else {
        connect_inside(mediator, errand);
    }
}

static void mediate_connect(struct mediator *mediator, const struct call *call)
{
    struct socket_name name;
    int result = read_name(call, call->args[1], call->args[2], &name);
    if (result == -EPERM)
        notice_send(&mediator->notices, NOTICE_UNREADABLE, call, (struct msg_target){0});
    if (result < 0) {
        call_answer(call, result);
        return;
    }
    struct errand *errand = take_errand(mediator, call, &name);
    if (!errand)
        return;

    struct endpoint endpoint;
    int family = option(errand, SO_DOMAIN);
    if (family < 0)
        errand_finish(errand, -ENOTSOCK);
    else if (network_of(errand->socket) != network_of(mediator->outbound.listener.fd))
        errand_finish(errand, -EACCES); /* a socket that the host passed in stays as it is */
    else if (family == AF_UNIX)
        connect_unix(mediator, errand);
    else if (name_endpoint(&name, &endpoint))
        connect_internet(mediator, errand, &endpoint);
    else
        connect_inside(mediator, errand);
}

static void sendto_unix(struct mediator *mediator, struct errand *errand)
{
    if (!mediator->guard.by_kernel) {
        unix_datagram_sendto(&mediator->datagrams, errand);
        return;
    }
    int logged_only = unix_guard_pin(&mediator->guard, errand);
    (void)logged_only;
    errand_decline(errand);
}

/* Whatever its arguments, a sendto() left to the kernel is safe: there is no route out, and no
 * socket that could reach a host's path. */
static void mediate_sendto(struct mediator *mediator, const struct call *call)
{
    struct socket_name name;
    struct endpoint endpoint;
    bool readable = read_name(call, call->args[4], call->args[5], &name) == 0;
    bool is_unix = readable && name.any.sa_family == AF_UNIX;
    bool is_outside = readable && name_endpoint(&name, &endpoint) && !endpoint_is_local(&endpoint);
    if (!is_unix && !is_outside) {
        call_continue(call);
        return;
    }
    struct errand *errand = take_errand(mediator, call, &name);
    if (!errand)
        return;

    if (is_unix && option(errand, SO_DOMAIN) == AF_UNIX) {
        sendto_unix(mediator, errand);
    } else if (is_outside && option(errand, SO_PROTOCOL) == IPPROTO_UDP) {
        notice_udp(mediator, errand, &endpoint);
        errand_finish(errand, -ENETUNREACH);
    } else {
        errand_decline(errand);
    }
}

static int write_peer(const struct call *call, const struct socket_name *peer)
{
    int room = 0;
    int result = call_read(call, call->args[2], &room, sizeof room);
    if (result == 0 && room < 0)
        result = -EINVAL;
    if (result == 0)
        result = call_write(call, call->args[1], peer, size_min((size_t)room, peer->length));
    if (result == 0)
        result = call_write(call, call->args[2], &peer->length, sizeof peer->length);
    return result;
}

/* Clients compare their peer with what they dialled, or treat loopback as special. */
static void mediate_getpeername(struct mediator *mediator, const struct call *call)
{
    struct socket_name peer;
    int socket = call_take_fd(call);
    bool captured = socket >= 0 && outbound_peer(&mediator->outbound, socket, &peer);
    fd_close(&socket);
    if (captured)
        call_answer(call, write_peer(call, &peer));
    else
        call_continue(call);
}

void mediate(void *owner, const struct call *call)
{
    struct mediator *mediator = owner;
    switch (call->number) {
    case SYS_connect:
        mediate_connect(mediator, call);
        break;
    case SYS_sendto:
        mediate_sendto(mediator, call);
        break;
    case SYS_getpeername:
        mediate_getpeername(mediator, call);
        break;
    case SYS_socket:
        unix_datagram_socket(call);
        break;
    case SYS_socketpair:
        unix_datagram_socketpair(call);
        break;
    case SYS_kill:
    case SYS_pidfd_send_signal:
        kill_mediate(call);
        break;
    case SYS_unshare:
    case SYS_clone:
        notice_send(&mediator->notices, NOTICE_NAMESPACE, call, (struct msg_target){0});
        call_answer(call, -EPERM);
        break;
    default:
        if (!trace_call(mediator->notices.channel, call))
            call_answer(call, folder_mode_set(call));
    }
}
