#include "warden/dns_server.h"

#include "net/dns.h"
#include "warden/listen.h"

#include <errno.h>
#include <unistd.h>

enum { QUERY_MAX = 1232, LENGTH_SIZE = 2, CLIENTS_MAX = 256, UDP_BATCH = 32 };

struct client {
    struct dns_server *server;
    struct list_link link;
    struct watch watch;
    size_t filled;
    char input[LENGTH_SIZE + QUERY_MAX];
};

/* Returns the reply's length, or 0 for none. */
static size_t answer(struct dns_server *server, struct str packet, uint8_t reply[DNS_REPLY_MAX])
{
    struct dns_query query;
    if (!dns_read_query(packet, &query))
        return 0;
    if (query.code != DNS_OK || query.type != DNS_TYPE_A)
        return dns_write_reply(&query, query.code, NULL, reply);

    struct str name = str_from(query.name);
    bool is_local = str_eq(name, STR("localhost")) || str_ends(name, STR(".localhost"));
    uint32_t address = is_local ? INADDR_LOOPBACK : names_address(server->names, name);
    if (!address) {
        notice_send(server->notices, NOTICE_NAMES_FULL, NULL, (struct msg_target){.host = name});
        return dns_write_reply(&query, DNS_SERVER_FAILURE, NULL, reply);
    }
    return dns_write_reply(&query, DNS_OK, &(struct in_addr){htonl(address)}, reply);
}

static void udp_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct dns_server *server = CONTAINER_OF(watch, struct dns_server, udp);
    char packet[QUERY_MAX];
    uint8_t reply[DNS_REPLY_MAX];
    for (int i = 0; i < UDP_BATCH; i++) {
        struct sockaddr_in from;
        socklen_t from_length = sizeof from;
        ssize_t got =
            recvfrom(watch->fd, packet, sizeof packet, 0, (struct sockaddr *)&from, &from_length);
        if (got < 0)
            return;
        size_t length = answer(server, (struct str){packet, (size_t)got}, reply);
        if (length > 0)
            sendto(watch->fd, reply, length, 0, (struct sockaddr *)&from, from_length);
    }
}

static void client_free(struct client *client)
{
    list_remove(&client->server->clients, &client->link);
    loop_close(client->server->loop, &client->watch);
    free(client);
}

/* Answers every whole query. False for one too long, or a client that does not read. */
static bool client_answer(struct client *client)
{
    struct str rest = {client->input, client->filled};
    while (rest.len >= LENGTH_SIZE) {
        size_t size = (size_t)(uint8_t)rest.ptr[0] << 8 | (uint8_t)rest.ptr[1];
        if (size > QUERY_MAX)
            return false;
        if (rest.len < LENGTH_SIZE + size)
            break;
        uint8_t reply[LENGTH_SIZE + DNS_REPLY_MAX];
        struct str packet = str_head(str_skip(rest, LENGTH_SIZE), size);
        size_t length = answer(client->server, packet, reply + LENGTH_SIZE);
        reply[0] = (uint8_t)(length >> 8);
        reply[1] = (uint8_t)length;
        size_t framed = LENGTH_SIZE + length;
        if (length == 0 || send(client->watch.fd, reply, framed, MSG_NOSIGNAL) != (ssize_t)framed)
            return false;
        rest = str_skip(rest, LENGTH_SIZE + size);
    }
    memmove(client->input, rest.ptr, rest.len);
    client->filled = rest.len;
    return true;
}

static void client_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct client *client = CONTAINER_OF(watch, struct client, watch);
    ssize_t got =
        read(watch->fd, client->input + client->filled, sizeof client->input - client->filled);
    if (got < 0 && errno == EAGAIN)
        return;
    client->filled += got > 0 ? (size_t)got : 0;
    if (got <= 0 || !client_answer(client)) {
        client_free(client);
        return;
    }
    list_remove(&client->server->clients, &client->link);
    list_append(&client->server->clients, &client->link);
}

static void tcp_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct dns_server *server = CONTAINER_OF(watch, struct dns_server, tcp);
    int fd = listen_accept(watch);
    if (fd < 0)
        return;
    if (server->clients.count == CLIENTS_MAX)
        client_free(LIST_ITEM(server->clients.first, struct client, link));

    struct client *client = NEW(struct client);
    client->server = server;
    client->watch.ready = client_ready;
    if (!loop_watch(server->loop, &client->watch, fd, EPOLLIN)) {
        close(fd);
        free(client);
        return;
    }
    list_append(&server->clients, &client->link);
}

bool dns_server_start(struct dns_server *server, struct err *err)
{
    server->udp.ready = udp_ready;
    server->tcp.ready = tcp_ready;
    return listen_on(server->loop, &server->udp, SOCK_DGRAM, INADDR_LOOPBACK, DNS_PORT, err) &&
           listen_on(server->loop, &server->tcp, SOCK_STREAM, INADDR_LOOPBACK, DNS_PORT, err);
}
