#include "cli/access/forwarder.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "base/msg_network.h"
#include "base/signals.h"
#include "base/unix_socket.h"
#include "cli/access/listener.h"
#include "cli/access/reach.h"
#include "cli/output.h"
#include "net/relay.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum { MAX_DIALLING = 64, OUT_OF_DESCRIPTORS_MS = 100, REQUEST_MS = 1000 };

struct forwarder {
    const struct forward *forward;
    struct loop loop;
    struct channel *supervisor;
    struct watch arrivals, requests, signals;
    struct timer resume;
    int listener, folder, own_socket;
    const char *socket_name;
    struct list dialling;
    uint64_t last_id;
};

/* A client that has no inner end yet. */
struct pending {
    struct list_link link;
    struct forwarder *forwarder;
    uint64_t id;
    struct address target;
    struct stream *outer, *inner;
};

static struct address loopback(void)
{
    return address_from_v4(INADDR_LOOPBACK);
}

bool forward_parse(const char *text, bool any_port, struct forward *forward, struct err *err)
{
    struct str all = str_from(text), port = all, host = STR("localhost");
    size_t colon = str_find_last(all, ':');
    if (colon < all.len) {
        host = str_head(all, colon);
        port = str_skip(all, colon + 1);
    }
    if (str_ends(host, STR("]")) && str_consume(&host, STR("[")))
        host.len--;
    uint64_t number;
    forward->bind = forward->target = loopback();
    if (str_to_u64(host, UINT16_MAX, &number))
        return fail(err,
                    "'%s' is not [ADDRESS:]PORT; for two different ports, use 'ultari forward "
                    "service --local PORT --target-port PORT'",
                    text);
    if (!str_to_u64(port, UINT16_MAX, &number) || (!number && !any_port) ||
        (!str_eq(host, STR("localhost")) && !address_parse(host, &forward->bind)))
        return fail(err,
                    "'%s' is not [ADDRESS:]PORT with a port from 1 to 65535, such as 8080 or "
                    "127.0.0.1:8080",
                    text);
    forward->port = forward->target_port = (uint16_t)number;
    return true;
}

static const char *endpoint_text(struct arena *arena, const struct address *address, uint16_t port)
{
    char text[ADDRESS_TEXT_SIZE];
    return arena_printf(arena, address_is_v4(address) ? "%s:%u" : "[%s]:%u",
                        address_format(address, text), port);
}

int forward_listen(struct forward *forward, struct err *err)
{
    if (forward->target_port == CAPTURE_PROXY_PORT) {
        err_set(err, "port %d in a sandbox is Ultari's proxy; use another", CAPTURE_PROXY_PORT);
        return -1;
    }
    int fd = listener_open(forward->bind, &forward->port);
    if (fd >= 0)
        return fd;
    int error = errno;
    AUTO_ARENA struct arena arena = {0};
    const char *where = endpoint_text(&arena, &forward->bind, forward->port);
    if (error == EADDRINUSE)
        err_set(err,
                "%s is already in use; see 'ultari forward list', or choose another port with "
                "'ultari forward service --local'",
                where);
    else
        err_set(err, "cannot listen on %s: %s", where, strerror(error));
    return -1;
}

static void accept_more(struct forwarder *self)
{
    if (self->dialling.count >= MAX_DIALLING)
        loop_unwatch(&self->loop, &self->arrivals);
    else if (!loop_watch(&self->loop, &self->arrivals, self->listener, EPOLLIN))
        timer_start(&self->loop, &self->resume, OUT_OF_DESCRIPTORS_MS);
}

static void on_resume(struct timer *timer)
{
    accept_more(CONTAINER_OF(timer, struct forwarder, resume));
}

static void forget(struct pending *caller)
{
    list_remove(&caller->forwarder->dialling, &caller->link);
    accept_more(caller->forwarder);
    free(caller);
}

static void dial(const struct pending *caller)
{
    struct msg_dial request = {.id = caller->id,
                               .address = caller->target,
                               .port = caller->forwarder->forward->target_port,
                               .socket = -1};
    channel_send(caller->forwarder->supervisor, MSG_ACCESS_DIAL, msg_dial_layout, &request);
}

/* A server that listens on "localhost" may have only the IPv6 address. */
static void on_refused(struct pending *caller)
{
    struct address first = loopback();
    stream_abort(caller->inner);
    caller->inner = NULL;
    if (address_eq(&caller->target, &first)) {
        memcpy(caller->target.bytes, &in6addr_loopback, sizeof caller->target.bytes);
        dial(caller);
        return;
    }
    report("nothing listens on port %u in the sandbox", caller->forwarder->forward->target_port);
    stream_abort(caller->outer);
    forget(caller);
}

/* Both ends have seen how it ended. */
static void on_relay_done(void *owner, const char *error)
{
    (void)owner, (void)error;
}

static void on_inner(void *owner)
{
    struct pending *caller = owner;
    enum stream_status status = caller->inner ? stream_established(caller->inner) : STREAM_FAILED;
    if (status == STREAM_FAILED) {
        on_refused(caller);
    } else if (status == STREAM_OK) {
        relay_start(caller->outer, caller->inner, on_relay_done, NULL);
        forget(caller);
    }
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct forwarder *self = owner;
    struct msg_dial answer = {0};
    if (type != MSG_ACCESS_DIAL || !wire_decode(w, msg_dial_layout, &answer))
        return false;
    LIST_EACH(caller, &self->dialling, struct pending, link) {
        if (caller->id != answer.id || caller->inner)
            continue;
        struct err unusable;
        if (answer.socket >= 0)
            caller->inner = socket_connecting(&self->loop, fd_take(&answer.socket), &unusable);
        if (caller->inner)
            stream_on_ready(caller->inner, on_inner, caller);
        on_inner(caller);
        break;
    }
    fd_close(&answer.socket);
    return true;
}

static void on_arrival(struct watch *watch, uint32_t events)
{
    (void)events;
    struct forwarder *self = CONTAINER_OF(watch, struct forwarder, arrivals);
    struct err unusable;
    int fd = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        loop_unwatch(&self->loop, watch);
        timer_start(&self->loop, &self->resume, OUT_OF_DESCRIPTORS_MS);
    }
    struct stream *outer = fd < 0 ? NULL : socket_stream(&self->loop, fd, &unusable);
    if (!outer)
        return;
    struct pending *caller = NEW(struct pending);
    *caller = (struct pending){
        .forwarder = self, .id = ++self->last_id, .target = self->forward->target, .outer = outer};
    list_append(&self->dialling, &caller->link);
    dial(caller);
    accept_more(self);
}

static void on_lost(void *owner)
{
    struct forwarder *self = owner;
    output_line(stderr, "Sandbox %s has ended", self->forward->sandbox);
    loop_stop(&self->loop);
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    loop_stop(&CONTAINER_OF(watch, struct forwarder, signals)->loop);
}

/* Whoever stops us waits for its connection to close, so that stays open until we exit. */
static void on_request(struct watch *watch, uint32_t events)
{
    (void)events;
    struct forwarder *self = CONTAINER_OF(watch, struct forwarder, requests);
    int asker = unix_accept(self->own_socket);
    char byte;
    if (asker >= 0 && poll(&(struct pollfd){asker, POLLIN, 0}, 1, REQUEST_MS) > 0 &&
        read(asker, &byte, 1) == 1)
        loop_stop(&self->loop);
    else
        fd_close(&asker);
}

static bool open_all(struct forwarder *self, int supervisor, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    sigset_t ending = signals_only(SIGTERM);
    sigaddset(&ending, SIGINT);
    if (!signals_ignored(SIGHUP))
        sigaddset(&ending, SIGHUP);
    (void)signal(SIGPIPE, SIG_IGN);
    fd_raise_limit();
    if (!loop_init(&self->loop, err) || !signals_watch(&self->loop, &self->signals, &ending, err) ||
        !(self->supervisor = channel_open(&self->loop, supervisor, &handler, self, err)))
        return false;
    channel_send(self->supervisor, MSG_ACCESS_FORWARD, NULL, NULL);
    accept_more(self);
    /* Listening again makes this the process that those who connect are told of. */
    return (listen(self->own_socket, SOMAXCONN) == 0 &&
            loop_watch(&self->loop, &self->requests, self->own_socket, EPOLLIN)) ||
           fail_errno(err, "cannot watch the forward's socket");
}

static void serve(struct forwarder *self)
{
    loop_run(&self->loop);
    unlinkat(self->folder, self->socket_name, 0);
    fd_close(&self->listener);
}

/* The child writes to the pipe only if it could not start. */
static bool serve_in_background(struct forwarder *self, int supervisor, struct err *err)
{
    int ends[2] = {-1, -1};
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) {
        const int kept[] = {ends[1], supervisor, self->listener, self->folder, self->own_socket};
        if (process_detach(kept, ARRAY_LEN(kept)) && chdir("/") == 0 &&
            open_all(self, supervisor, err)) {
            fd_close(&ends[1]);
            serve(self);
        }
        _exit(ends[1] >= 0 && write(ends[1], "!", 1));
    }
    fd_close(&ends[1]);
    AUTO_CLOSE int outcome = ends[0];
    char failed;
    return (child > 0 && read(outcome, &failed, 1) == 0) ||
           fail(err, "cannot start a process for the forward; try it without --background");
}

static void announce(struct arena *arena, const struct forward *forward)
{
    output_line(stderr, "✓ Forwarding %s to port %u in sandbox %s",
                endpoint_text(arena, &forward->bind, forward->port), forward->target_port,
                forward->sandbox);
    if (!address_is_loopback(&forward->bind))
        report("that address is not loopback, so other machines may reach the sandbox's port");
}

bool forward_run(struct arena *arena, struct forward *forward, bool background, struct err *err)
{
    AUTO_CLOSE int supervisor = reach_supervisor(arena, forward->sandbox, err);
    AUTO_CLOSE int folder = supervisor < 0 ? -1 : reach_folder(arena, forward->sandbox, err);
    AUTO_CLOSE int listener = folder < 0 ? -1 : forward_listen(forward, err);
    if (listener < 0)
        return false;
    char address[ADDRESS_TEXT_SIZE];
    const char *name = arena_printf(arena, FORWARD_SOCKET_PREFIX "%u-%s", forward->port,
                                    address_format(&forward->bind, address));
    AUTO_CLOSE int own_socket = unix_listen(folder, name);
    if (own_socket < 0)
        return fail_errno(err, "cannot record the forward in the sandbox's folder");
    struct forwarder self = {.forward = forward,
                             .listener = fd_take(&listener),
                             .folder = folder,
                             .own_socket = own_socket,
                             .socket_name = name,
                             .arrivals.ready = on_arrival,
                             .requests.ready = on_request,
                             .signals.ready = on_signal,
                             .resume.fire = on_resume};
    bool started = background ? serve_in_background(&self, supervisor, err)
                              : open_all(&self, fd_take(&supervisor), err);
    if (started)
        announce(arena, forward);
    if (started && !background)
        serve(&self);
    fd_close(&self.listener);
    return started;
}
