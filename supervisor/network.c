#include "supervisor/network.h"

#include "base/msg_network.h"
#include "net/socket.h"
#include "proxy/proxy.h"

#include <inttypes.h>

static const struct event notices[NOTICE_KINDS] = {
    [NOTICE_NAMESPACE] = {.class = EVENT_FINDING,
                          .activity = STR_INIT("BLOCKED"),
                          .type = STR_INIT("namespace-refused"),
                          .message = STR_INIT("Namespaces cannot be made inside the fence; turn "
                                              "off this program's own sandbox")},
    [NOTICE_UNIX_SOCKET] = {.class = EVENT_NET,
                            .activity = STR_INIT("REFUSE"),
                            .reason = STR_INIT("this Unix socket belongs to the host; to grant it, "
                                               "list its exact path in filesystem_policy")},
    [NOTICE_UDP] = {.class = EVENT_NET,
                    .activity = STR_INIT("REFUSE"),
                    .reason = STR_INIT("UDP does not leave the fence; use TCP, and the system's "
                                       "resolver for names")},
    [NOTICE_NAMES_FULL] = {.class = EVENT_NET,
                           .activity = STR_INIT("REFUSE"),
                           .reason = STR_INIT("too many different names have been looked up; "
                                              "restart the sandbox")},
    [NOTICE_UNREADABLE] = {.class = EVENT_FINDING,
                           .activity = STR_INIT("BLOCKED"),
                           .type = STR_INIT("caller-unreadable"),
                           .message = STR_INIT("A program that cannot be examined cannot connect; "
                                               "its file must be readable, and the host's "
                                               "kernel.yama.ptrace_scope 0 or 1")},
};

static struct event event_by(const struct caller *caller, struct event event,
                             const struct msg_target *target)
{
    event.binary = caller->depth > 0 ? caller->chain[0].path : (struct str){0};
    event.pid = caller->pid;
    event.host = target->host;
    event.port = target->port;
    return event;
}

static bool handle_ask(struct network *network, struct wire *w)
{
    struct msg_ask ask = {0};
    if (!wire_decode(w, msg_ask_layout, &ask))
        return false;
    struct msg_verdict verdict = {
        ask.id, proxy_may_connect(network->proxy, &ask.caller, ask.target.host, ask.target.port)};
    channel_send(network->warden, MSG_NETWORK_VERDICT, msg_verdict_layout, &verdict);
    return true;
}

static void accept_connection(struct network *network, const struct msg_open *open)
{
    struct err err;
    struct stream *stream = NULL;
    if (open->socket < 0)
        err_set(&err, "the supervisor has no descriptor left; raise the limit on open files");
    else
        stream = socket_stream(network->loop, open->socket, &err);

    if (!stream) {
        struct event failure = {.class = EVENT_NET,
                                .activity = STR("FAIL"),
                                .severity = SEVERITY_LOW,
                                .reason = str_from(err.text)};
        failure = event_by(&open->caller, failure, &open->target);
        event_emit(network->events, &failure);
    } else if (open->captured) {
        proxy_accept_captured(network->proxy, stream, &open->caller, open->target.host,
                              open->target.port);
    } else {
        proxy_accept_explicit(network->proxy, stream, &open->caller);
    }
}

static bool handle_open(struct network *network, struct wire *w)
{
    struct msg_open open = {0};
    if (!wire_decode(w, msg_open_layout, &open))
        return false;
    accept_connection(network, &open);
    msg_caller_close(&open.caller);
    return true;
}

static bool handle_notice(struct network *network, struct wire *w)
{
    struct msg_notice notice = {0};
    if (!wire_decode(w, msg_notice_layout, &notice))
        return false;
    struct event event = event_by(&notice.caller, notices[notice.kind], &notice.target);
    event.severity = SEVERITY_MEDIUM;
    event.action = ACTION_DENIED;

    AUTO_BUF struct buf text = {0};
    if (notice.left_out > 0) {
        struct str *said = event.reason.len > 0 ? &event.reason : &event.message;
        buf_printf(&text, "%.*s (%" PRIu32 " more not logged)", STR_ARG(*said), notice.left_out);
        *said = buf_str(&text);
    }
    event_emit(network->events, &event);
    return true;
}

bool network_message(struct network *network, uint16_t type, struct wire *w)
{
    switch (type) {
    case MSG_NETWORK_ASK:
        return handle_ask(network, w);
    case MSG_NETWORK_OPEN:
        return handle_open(network, w);
    case MSG_NETWORK_NOTICE:
        return handle_notice(network, w);
    default:
        return false;
    }
}
