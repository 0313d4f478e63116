/* A workload's HTTP/2 connection. Each of its streams is served by a lane: a client of its own,
 * which sees one HTTP/1.1 exchange and takes it through the same steps as any other. A lane that
 * has finished is parked for a while, so that the next stream finds its route open and its buffers
 * made. */
#include "proxy/client.h"

enum {
    PARKED_MS = 2000,
    /* How long an upstream that was dialled early, or a refusal, waits for a first stream. */
    FIRST_STREAM_MS = 2000,
};

struct multiplex {
    struct http2_owner owner;
    struct http2 *session;
    struct client *client;
    struct list busy, parked;
    struct client *scout; /* the lane that is dialling for all of them */
    bool dials_freely;    /* the last scout found no HTTP/2 server */
};

static struct client *take_lane(struct multiplex *multiplex, struct stream *stream)
{
    struct client *lane = LIST_ITEM(multiplex->parked.last, struct client, lane.link);
    if (lane) {
        list_remove(&multiplex->parked, &lane->lane.link);
        lane->lane.parked = false;
        lane->stream = stream;
        stream_on_ready(stream, client_wake, lane);
    } else {
        lane = client_branch(multiplex->client, stream);
        lane->is_lane = true;
        lane->lane.of = multiplex;
    }
    list_append(&multiplex->busy, &lane->lane.link);
    client_enter(lane, CLIENT_REQUEST);
    return lane;
}

static void accept_stream(struct http2_owner *owner, struct stream *stream)
{
    struct multiplex *multiplex = CONTAINER_OF(owner, struct multiplex, owner);
    struct client *client = multiplex->client;
    struct client *lane = take_lane(multiplex, stream);
    if (client->upstream) {
        lane->upstream = client->upstream;
        client->upstream = NULL;
        upstream_set_waker(lane->upstream, lane->route.waker);
        multiplex->scout = lane;
    }
    /* The refusal lasts as long as the connection, so the next call should make a new one. */
    if (client->route.stage == ROUTE_REFUSED)
        http2_drain(multiplex->session);
    (void)client_has_room(&lane->route, client->proxy->clients.count);
    client_wake(lane);
}

static void session_ended(struct http2_owner *owner)
{
    struct multiplex *multiplex = CONTAINER_OF(owner, struct multiplex, owner);
    struct client *client = multiplex->client;
    multiplex->session = NULL;
    client_close(client);
    client_wake(client);
}

bool multiplex_begin(struct client *client)
{
    struct multiplex *multiplex = NEW(struct multiplex);
    multiplex->owner = (struct http2_owner){accept_stream, session_ended};
    multiplex->client = client;
    multiplex->session = http2_serve(client->stream, &multiplex->owner);
    client->multiplex = multiplex;
    client->stream = NULL;
    client_enter(client, CLIENT_MULTIPLEXING);
    client_limit(client, FIRST_STREAM_MS);
    return false;
}

bool multiplex_watch(struct client *client)
{
    if (!client->overdue)
        return false;
    client->overdue = false;
    client_drop_upstream(client, upstream_close);
    if (client->route.stage == ROUTE_REFUSED)
        http2_drain(client->multiplex->session);
    return false;
}

/* Other lanes are woken from the loop: whoever walks the list of clients expects none to go. */
static void release_followers(struct multiplex *multiplex)
{
    multiplex->scout = NULL;
    LIST_EACH(lane, &multiplex->busy, struct client, lane.link)
        if (lane->state == CLIENT_CONNECTING)
            client_limit(lane, 0);
}

void multiplex_free(struct client *client)
{
    struct multiplex *multiplex = client->multiplex;
    if (client->lane.of) {
        struct multiplex *of = client->lane.of;
        list_remove(client->lane.parked ? &of->parked : &of->busy, &client->lane.link);
        return;
    }
    if (!multiplex)
        return;
    if (multiplex->session)
        http2_close(multiplex->session);
    release_followers(multiplex);
    LIST_EACH(lane, &multiplex->busy, struct client, lane.link)
        lane->lane.of = NULL;
    LIST_EACH(lane, &multiplex->parked, struct client, lane.link) {
        lane->lane.of = NULL;
        client_limit(lane, 0);
    }
    free(multiplex);
}

bool lane_must_follow(struct client *lane)
{
    struct multiplex *multiplex = lane->lane.of;
    if (!multiplex || multiplex->dials_freely)
        return false;
    if (!multiplex->scout)
        multiplex->scout = lane;
    return multiplex->scout != lane;
}

void lane_settle(struct client *lane)
{
    struct multiplex *multiplex = lane->lane.of;
    if (!multiplex || multiplex->scout != lane || lane->state == CLIENT_CONNECTING)
        return;
    multiplex->dials_freely = lane->state == CLIENT_FORWARDING ? !lane->upstream->is_stream
                                                               : lane->route.stage == ROUTE_REFUSED;
    release_followers(multiplex);
}

bool lane_park(struct client *lane)
{
    struct multiplex *multiplex = lane->lane.of;
    if (!multiplex)
        return client_close(lane);
    stream_close(lane->stream);
    lane->stream = NULL;
    lane->served = false;
    lane->lane.parked = true;
    client_drop_upstream(lane, upstream_release);
    list_remove(&multiplex->busy, &lane->lane.link);
    list_append(&multiplex->parked, &lane->lane.link);
    client_enter(lane, CLIENT_PARKED);
    client_limit(lane, PARKED_MS);
    return false;
}
