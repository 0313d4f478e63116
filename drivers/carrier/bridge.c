#include "drivers/carrier/ends.h"

#include "base/file.h"
#include "base/msg_setup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FAREWELL_MS = 1000 };

static void verbatim_layout(struct wire *w, void *message)
{
    const struct str *body = message;
    wire_bytes(w, (void *)body->ptr, body->len);
}

void bridge_send(struct bridge *bridge, struct envelope envelope, wire_layout *layout,
                 const void *message)
{
    AUTO_BUF struct buf bytes = {0};
    struct wire w = {.out = &bytes};
    wire_bytes(&w, &envelope, sizeof envelope);
    layout(&w, (void *)message);
    mux_send(bridge->mux, buf_str(&bytes));
}

bool bridge_pass_to_peer(struct bridge *bridge, uint16_t type, struct str body)
{
    bridge_send(bridge, (struct envelope){.type = type}, verbatim_layout, &body);
    return true;
}

bool bridge_pass_to_channel(struct bridge *bridge, uint16_t type, struct str body)
{
    channel_send(bridge->channel, type, verbatim_layout, &body);
    return true;
}

int bridge_stand_in_pipe(struct bridge *bridge, uint32_t id, unsigned use)
{
    int ends[2] = {-1, -1};
    if (!id)
        return -1;
    /* Its holder may be another user, and reopen it as /dev/stdout. */
    if (pipe2(ends, O_CLOEXEC) == 0)
        fchmod(ends[0], 0666);
    bool writes = use & MUX_WRITES;
    AUTO_CLOSE int other = ends[!writes];
    return mux_accept(bridge->mux, id, ends[writes], use) ? fd_take(&other) : -1;
}

static bool on_peer_message(void *owner, struct str bytes)
{
    struct bridge *bridge = owner;
    struct wire w = {.in = bytes};
    struct envelope envelope;
    wire_bytes(&w, &envelope, sizeof envelope);
    bool understood =
        !w.failed && envelope.type <= UINT16_MAX && bridge->end->from_peer(bridge, &envelope, &w);
    arena_free(&w.arena);
    return understood;
}

static void on_channel_lost(void *owner)
{
    struct bridge *bridge = owner;
    bridge->ended = true;
    loop_stop(bridge->loop);
}

static void on_peer_lost(void *owner)
{
    struct bridge *bridge = owner;
    bridge->lost_peer = !bridge->ended;
    on_channel_lost(bridge);
}

struct bridge *bridge_start(struct bridge *bridge, const struct bridge_end *end,
                            const struct bridge_config *config, struct err *err)
{
    *bridge = (struct bridge){.end = end,
                              .loop = config->loop,
                              .channel_handler = {end->from_channel, on_channel_lost},
                              .mux_handler = {on_peer_message, on_peer_lost, end->flushed},
                              .memory_events = config->memory_events};
    bridge->channel =
        channel_open(config->loop, config->channel, &bridge->channel_handler, bridge, err);
    bridge->mux =
        mux_open(config->loop, config->transport, end->outer, &bridge->mux_handler, bridge, err);
    if (bridge->channel && bridge->mux)
        return bridge;
    bridge_close(bridge);
    return NULL;
}

void bridge_freeze(struct bridge *bridge, bool frozen)
{
    channel_send(bridge->channel, frozen ? MSG_SETUP_FREEZE : MSG_SETUP_THAW, NULL, NULL);
}

bool bridge_lost_peer(const struct bridge *bridge)
{
    return bridge->lost_peer;
}

void bridge_close(struct bridge *bridge)
{
    if (!bridge)
        return;
    bridge->end->release(bridge);
    if (bridge->channel && bridge->mux) {
        channel_flush(bridge->channel, FAREWELL_MS);
        mux_drain(bridge->mux, FAREWELL_MS);
    }
    channel_free(bridge->channel);
    mux_free(bridge->mux);
    free(bridge);
}
