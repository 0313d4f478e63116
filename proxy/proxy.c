#include "proxy/proxy.h"

#include "base/mem.h"
#include "proxy/client.h"

struct proxy *proxy_new(const struct proxy_config *config)
{
    static const struct keyring no_keys = {.generation = UINT64_MAX};
    static const struct company no_company;
    struct proxy *proxy = NEW(struct proxy);
    proxy->keyring = &no_keys;
    proxy->script_host = -1;
    proxy->loop = config->loop;
    proxy->resolver = config->resolver;
    proxy->company = config->company ? config->company : &no_company;
    proxy->ca = config->ca;
    proxy->stand_ins = config->stand_ins;
    proxy->gates = gates_retain(config->gates);
    proxy->events = config->events;
    proxy->advisor = config->advisor;
    proxy->pins = pins_new(config->worker);
    proxy->tls_server = tls_server_new();
    proxy->tls_client = tls_client_new(&config->trust);
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    LIST_EACH(client, &proxy->clients, struct client, link) {
        client_abort(client);
        client_wake(client);
    }
    upstream_empty_pool(proxy);
    pins_free(proxy->pins);
    tls_server_free(proxy->tls_server);
    tls_client_free(proxy->tls_client);
    gates_release(proxy->gates);
    buf_free(&proxy->text);
    buf_free(&proxy->redacted);
    free(proxy);
}

static void aim_captured(struct route *route, struct str name, uint16_t port)
{
    struct err *why = &route->proxy->err;
    struct host host;
    route->tunnel = true;
    if (host_parse(name, &host, why))
        route_aim(route, &host, port);
    else
        route_refuse(route, REFUSAL_POLICY, why->text);
}

bool proxy_may_connect(struct proxy *proxy, const struct caller *caller, struct str host,
                       uint16_t port)
{
    struct origin *origin = origin_new(proxy->pins, caller);
    struct route route = {0};
    route_init(&route, proxy, origin, (struct waker){0});
    aim_captured(&route, host, port);
    bool possible = route_is_possible(&route) && client_has_room(&route, proxy->clients.count + 1);
    route_free(&route);
    origin_free(origin);
    return possible;
}

void proxy_accept_captured(struct proxy *proxy, struct stream *stream, const struct caller *caller,
                           struct str host, uint16_t port)
{
    struct client *client = client_new(proxy, stream, origin_new(proxy->pins, caller));
    client_enter(client, CLIENT_ADMITTING);
    aim_captured(&client->route, host, port);
    if (client->route.stage == ROUTE_REFUSED ||
        !client_has_room(&client->route, proxy->clients.count))
        client_abort(client);
    client_wake(client);
}

static void accept_explicit(struct proxy *proxy, struct stream *stream, struct origin *origin)
{
    struct client *client = client_new(proxy, stream, origin);
    client_enter(client, CLIENT_REQUEST);
    client_limit(client, PROXY_HANDSHAKE_MS);
    if (!client_has_room(&client->route, proxy->clients.count))
        client_refuse(client, &client->route.refusal);
    client_wake(client);
}

void proxy_accept_explicit(struct proxy *proxy, struct stream *stream, const struct caller *caller)
{
    accept_explicit(proxy, stream, origin_new(proxy->pins, caller));
}

void proxy_accept_witnessed(struct proxy *proxy, struct stream *stream, struct witness *witness,
                            struct texts chain)
{
    accept_explicit(proxy, stream, origin_witnessed(witness, chain.items, chain.count));
}

bool proxy_is_delivering(const struct proxy *proxy)
{
    LIST_EACH(client, &proxy->clients, struct client, link)
        if (client_is_delivering(client))
            return true;
    return streams_unsent() > 0 || upstream_http2_is_sending(proxy);
}

void proxy_set_policy(struct proxy *proxy, struct gates *gates)
{
    struct gates *old = proxy->gates;
    proxy->gates = gates_retain(gates);
    LIST_EACH(client, &proxy->clients, struct client, link)
        client_reconsider(client);
    gates_release(old);
}

void proxy_set_keys(struct proxy *proxy, const struct keyring *keyring, int script_host)
{
    proxy->keyring = keyring;
    proxy->script_host = script_host;
    LIST_EACH(client, &proxy->clients, struct client, link)
        client_reconsider(client);
}
