#include "warden/outbound.h"

#include "base/file.h"
#include "warden/capture.h"
#include "warden/identity.h"
#include "warden/listen.h"
#include "warden/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>

/* A captured socket is connected to 127.128.0.0/16, where the low bits index a table of the real
 * destinations. So getpeername() needs no record per socket, whose closing we never see. */
#define ALIAS_BASE UINT32_C(0x7f800000)
enum { ALIAS_COUNT = 1 << 16, ALIAS_PROBES = 16 };

enum { IN_FLIGHT_MAX = 4096, ARRIVAL_MS = 10000, BACKLOG_BYTES_MAX = 8 << 20 };

/* One connection, from connect() until the supervisor has it. */
struct passage {
    struct outbound *outbound;
    struct list_link link;
    struct identity identity;
    struct endpoint endpoint;
    bool captured;
    uint32_t id;
    struct errand *errand; /* while asking */
    int socket;            /* while arriving: held, so that no other socket can take its address */
    struct timer expiry;
};

bool endpoint_is_local(const struct endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    if (address_is_v4(address))
        return address_v4(address) >> 24 == IN_LOOPBACKNET || address_v4(address) == INADDR_ANY;
    return address_in_prefix(address, &(struct address){0}, 127); /* :: and ::1 */
}

bool outbound_wants(const struct endpoint *endpoint)
{
    return !endpoint_is_local(endpoint) ||
           (endpoint->port == CAPTURE_PROXY_PORT && address_is_v4(&endpoint->address));
}

static bool endpoint_eq(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && address_eq(&a->address, &b->address);
}

static bool read_end(int socket, bool far, struct endpoint *end)
{
    struct socket_name name = {.length = sizeof name.storage};
    int result = far ? getpeername(socket, &name.any, &name.length)
                     : getsockname(socket, &name.any, &name.length);
    return result == 0 && address_from_socket(&name, name.length, &end->address, &end->port);
}

/* The endpoint as a socket of this family spells it. */
static struct socket_name name_for(int family, const struct endpoint *endpoint)
{
    struct socket_name name = {0};
    if (family == AF_INET) {
        name.length = address_to_socket(&endpoint->address, endpoint->port, &name.storage);
        return name;
    }
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
    memcpy(&six.sin6_addr, endpoint->address.bytes, sizeof six.sin6_addr);
    memcpy(&name.storage, &six, sizeof six);
    name.length = sizeof six;
    return name;
}

/* A crowded table reuses a slot, which can only mislead getpeername() on an older socket. */
static uint32_t alias_for(struct outbound *outbound, const struct endpoint *endpoint)
{
    if (!outbound->aliases)
        outbound->aliases = mem_alloc(ALIAS_COUNT, sizeof *outbound->aliases);
    uint32_t slot = endpoint->port;
    for (size_t i = 0; i < sizeof endpoint->address.bytes; i++)
        slot = (slot * 257 + endpoint->address.bytes[i]) % ALIAS_COUNT;
    for (int i = 0; i < ALIAS_PROBES; i++, slot = (slot + 1) % ALIAS_COUNT)
        if (!outbound->aliases[slot].port || endpoint_eq(&outbound->aliases[slot], endpoint))
            break;
    outbound->aliases[slot] = *endpoint;
    return ALIAS_BASE + slot;
}

bool outbound_peer(const struct outbound *outbound, int socket, struct socket_name *peer)
{
    struct endpoint far;
    if (!read_end(socket, true, &far) || far.port != CAPTURE_PROXY_PORT ||
        !address_is_v4(&far.address))
        return false;
    uint32_t slot = address_v4(&far.address) - ALIAS_BASE;
    if (slot >= ALIAS_COUNT || !outbound->aliases || !outbound->aliases[slot].port)
        return false;
    *peer = name_for(socket_option(socket, SOL_SOCKET, SO_DOMAIN), &outbound->aliases[slot]);
    return true;
}

static struct msg_target target_of(const struct passage *passage, char text[ADDRESS_TEXT_SIZE])
{
    if (!passage->captured)
        return (struct msg_target){0};
    struct str host = names_host(passage->outbound->names, &passage->endpoint.address, text);
    return (struct msg_target){host, passage->endpoint.port};
}

static void passage_free(struct passage *passage)
{
    timer_stop(passage->outbound->loop, &passage->expiry);
    fd_close(&passage->socket);
    identity_free(&passage->identity);
    free(passage);
}

static void passage_expired(struct timer *timer)
{
    WATCHDOG_SCOPE;
    struct passage *passage = CONTAINER_OF(timer, struct passage, expiry);
    list_remove(&passage->outbound->arriving, &passage->link);
    passage_free(passage);
}

static struct passage *passage_behind(struct outbound *outbound, int accepted)
{
    struct endpoint source, destination, end;
    if (!read_end(accepted, true, &source) || !read_end(accepted, false, &destination))
        return NULL;
    LIST_EACH(passage, &outbound->arriving, struct passage, link)
        if (read_end(passage->socket, false, &end) && endpoint_eq(&end, &source) &&
            read_end(passage->socket, true, &end) && endpoint_eq(&end, &destination))
            return passage;
    return NULL;
}

static void accept_one(struct outbound *outbound)
{
    AUTO_CLOSE int accepted = listen_accept(&outbound->listener);
    struct passage *passage = accepted < 0 ? NULL : passage_behind(outbound, accepted);
    if (!passage)
        return;
    char text[ADDRESS_TEXT_SIZE];
    struct msg_open open = {accepted, passage->identity.caller, passage->captured,
                            target_of(passage, text)};
    channel_send(outbound->channel, MSG_NETWORK_OPEN, msg_open_layout, &open);
    list_remove(&outbound->arriving, &passage->link);
    passage_free(passage);
}

static void listener_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    WATCHDOG_SCOPE;
    accept_one(CONTAINER_OF(watch, struct outbound, listener));
}

static void aim_at_listener(struct errand *errand, uint32_t address)
{
    struct endpoint listener = {address_from_v4(address), CAPTURE_PROXY_PORT};
    errand->name = name_for(errand->name.any.sa_family, &listener);
}

static void connect_to_listener(struct passage *passage, struct errand *errand)
{
    struct outbound *outbound = passage->outbound;
    aim_at_listener(errand,
                    passage->captured ? alias_for(outbound, &passage->endpoint) : INADDR_LOOPBACK);
    /* The listener is IPv4, and Fast Open would put the handshake off until the first write. */
    const int off = 0;
    if (errand->name.any.sa_family == AF_INET6)
        setsockopt(errand->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    setsockopt(errand->socket, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &off, sizeof off);

    passage->socket = fcntl(errand->socket, F_DUPFD_CLOEXEC, 0);
    long result = passage->socket < 0 ? -errno : errand_connect(errand);
    if (result < 0 && result != -EINPROGRESS && result != -EALREADY) {
        passage_free(passage);
        errand_finish(errand, result);
        return;
    }
    list_append(&outbound->arriving, &passage->link);
    timer_start(outbound->loop, &passage->expiry, ARRIVAL_MS);
    /* Before the answer, so that a caller that writes and exits at once is still served. */
    accept_one(outbound);
    if (result < 0 && errand_may_wait(errand))
        errand_run(errand, errand_connect);
    else
        errand_finish(errand, result);
}

static void ask(struct passage *passage, struct errand *errand)
{
    struct outbound *outbound = passage->outbound;
    passage->errand = errand;
    passage->id = ++outbound->last_id;
    list_append(&outbound->asking, &passage->link);
    char text[ADDRESS_TEXT_SIZE];
    struct msg_ask question = {passage->id, passage->identity.caller, target_of(passage, text)};
    channel_send(outbound->channel, MSG_NETWORK_ASK, msg_ask_layout, &question);
}

void outbound_verdict(struct outbound *outbound, const struct msg_verdict *verdict)
{
    WATCHDOG_SCOPE;
    LIST_EACH(passage, &outbound->asking, struct passage, link) {
        if (passage->id != verdict->id)
            continue;
        list_remove(&outbound->asking, &passage->link);
        if (verdict->allowed && call_is_waiting(&passage->errand->call)) {
            connect_to_listener(passage, passage->errand);
        } else {
            errand_finish(passage->errand, -EACCES);
            passage_free(passage);
        }
        return;
    }
}

static bool is_unconnected(int socket)
{
    uint8_t state = 0; /* the first field of struct tcp_info */
    socklen_t size = sizeof state;
    return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size) == 0 && state == TCP_CLOSE;
}

void outbound_connect(struct outbound *outbound, struct errand *errand,
                      const struct endpoint *endpoint)
{
    /* Some clients connect again to learn how the first call ended, which the kernel tells. */
    if (!is_unconnected(errand->socket)) {
        aim_at_listener(errand, INADDR_LOOPBACK);
        errand_run(errand, errand_connect);
        return;
    }
    if (outbound->asking.count + outbound->arriving.count >= IN_FLIGHT_MAX ||
        channel_queued(outbound->channel) > BACKLOG_BYTES_MAX) {
        errand_finish(errand, -ENOBUFS);
        return;
    }

    struct passage *passage = NEW(struct passage);
    *passage = (struct passage){.outbound = outbound,
                                .endpoint = *endpoint,
                                .captured = !endpoint_is_local(endpoint),
                                .socket = -1,
                                .expiry.fire = passage_expired};
    identity_read(&passage->identity, &errand->call);
    if (passage->captured)
        ask(passage, errand);
    else
        connect_to_listener(passage, errand);
}

bool outbound_start(struct outbound *outbound, struct err *err)
{
    outbound->listener.ready = listener_ready;
    return listen_on(outbound->loop, &outbound->listener, SOCK_STREAM, INADDR_ANY,
                     CAPTURE_PROXY_PORT, err);
}
