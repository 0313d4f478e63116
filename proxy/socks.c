/* A client that greets the listener in SOCKS5, until it has named its destination. */
#include "proxy/client.h"

#include "base/msg_network.h"
#include "net/socks.h"

static void reply(struct client *client, enum socks_reply code)
{
    struct buf *text = &client->proxy->text;
    text->len = 0;
    socks_write_message(text,
                        &(struct socks_message){(uint8_t)code, .address = address_from_v4(0)});
    stream_write(client->stream, buf_str(text));
    client->socks = SOCKS_UNUSED;
}

void socks_answer(struct client *client, const struct refusal *refusal)
{
    if (!refusal)
        reply(client, SOCKS_SUCCEEDED);
    else if (refusal->status == 502)
        reply(client, SOCKS_UNREACHABLE);
    else
        reply(client, refusal->status == 403 ? SOCKS_NOT_ALLOWED : SOCKS_FAILED);
}

static bool refuse(struct client *client, enum socks_reply code, const char *reason)
{
    route_refuse(&client->route, REFUSAL_TARGET, reason);
    reply(client, code);
    return client_close(client);
}

/* The caller is known by its executable, so any password will do. */
static bool choose_method(struct client *client, struct str methods)
{
    enum socks_method method = str_has(methods, SOCKS_OPEN)       ? SOCKS_OPEN
                               : str_has(methods, SOCKS_PASSWORD) ? SOCKS_PASSWORD
                                                                  : SOCKS_NO_METHOD;
    stream_write(client->stream, (struct str){(char[]){SOCKS_VERSION, (char)method}, 2});
    client->socks = method == SOCKS_OPEN ? SOCKS_AT_REQUEST : SOCKS_AT_PASSWORD;
    return method != SOCKS_NO_METHOD || client_close(client);
}

/* What the sandbox's own DNS answers with. The name behind it is the warden's to know. */
static bool is_stand_in(const struct proxy *proxy, const struct host *host)
{
    return host->is_address && address_range_has(&proxy->stand_ins, &host->address);
}

static bool take_request(struct client *client, const struct socks_message *request)
{
    struct err *why = &client->proxy->err;
    char text[ADDRESS_TEXT_SIZE];
    struct str name =
        request->name.len ? request->name : str_from(address_format(&request->address, text));
    struct host host;
    if (request->code != SOCKS_CONNECT)
        return refuse(client, SOCKS_BAD_COMMAND,
                      "SOCKS carries only outgoing TCP, not BIND or UDP; use CONNECT");
    if (!host_parse(name, &host, why))
        return refuse(client, SOCKS_FAILED, why->text);
    if (!request->port)
        return refuse(client, SOCKS_FAILED, "the SOCKS request is for port 0; name a port");
    if (is_stand_in(client->proxy, &host))
        return refuse(client, SOCKS_NOT_ALLOWED,
                      "the SOCKS client looked the name up itself; use socks5h://, or no proxy");
    return tunnel_open(client, &host, request->port);
}

bool socks_negotiate(struct client *client)
{
    struct str input, methods = {0};
    enum stream_status read = stream_read_more(client->stream, client->seen, &input);
    if (read != STREAM_OK)
        return (read != STREAM_AGAIN || client->overdue) && client_close(client);

    struct str rest = input;
    struct socks_message request = {0};
    enum socks_status status;
    if (client->socks == SOCKS_AT_GREETING)
        status = socks_read_greeting(&rest, &methods);
    else if (client->socks == SOCKS_AT_PASSWORD)
        status = socks_skip_password(&rest);
    else
        status = socks_read_message(&rest, &request);
    client->seen = status == SOCKS_PARTIAL ? input.len : 0;
    stream_consume(client->stream, input.len - rest.len);
    if (status != SOCKS_DONE)
        return status == SOCKS_PARTIAL ||
               refuse(client, SOCKS_FAILED, "the SOCKS5 request is malformed");

    if (client->socks == SOCKS_AT_GREETING)
        return choose_method(client, methods);
    if (client->socks == SOCKS_AT_REQUEST)
        return take_request(client, &request);
    stream_write(client->stream, STR("\1\0"));
    client->socks = SOCKS_AT_REQUEST;
    return true;
}

bool socks_begin(struct client *client)
{
    client->socks = SOCKS_AT_GREETING;
    client_enter(client, CLIENT_SOCKS);
    client_limit(client, PROXY_HANDSHAKE_MS);
    return true;
}
