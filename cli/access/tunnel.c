/* Runs inside a sandbox. Its connections are captured and judged like any other, as its caller's
 * (warden/identity.c). */
#include "cli/commands.h"

#include "base/file.h"
#include "cli/access/listener.h"
#include "cli/output.h"
#include "net/dial.h"
#include "net/relay.h"
#include "net/resolver.h"
#include "net/socket.h"
#include "policy/host.h"

#include <errno.h>
#include <signal.h>

enum { DIAL_MS = 60 * 1000, CROWDED_PAUSE_MS = 100 };

struct tunnel {
    struct loop loop;
    struct watch listener;
    struct timer pause;
    struct host host;
    uint16_t port;
    struct address address;
    bool found;
    struct err *err;
};

struct guest {
    struct tunnel *tunnel;
    struct stream *stream;
};

static void relayed(void *owner, const char *error)
{
    (void)owner, (void)error; /* both peers have seen it */
}

static void dialled(void *owner, struct stream *stream, const struct address *address,
                    const char *error)
{
    (void)address;
    AUTO_FREE struct guest *guest = owner;
    if (stream) {
        relay_start(guest->stream, stream, relayed, NULL);
        return;
    }
    const char *cause = strrchr(error, ':');
    report("cannot reach %s:%u%s; the policy must allow the program that started this tunnel",
           guest->tunnel->host.name, guest->tunnel->port, cause ? cause : "");
    stream_abort(guest->stream);
}

static void resume(struct timer *timer)
{
    struct tunnel *tunnel = CONTAINER_OF(timer, struct tunnel, pause);
    (void)!loop_watch(&tunnel->loop, &tunnel->listener, tunnel->listener.fd, EPOLLIN);
}

static void on_guest(struct watch *watch, uint32_t events)
{
    (void)events;
    struct tunnel *tunnel = CONTAINER_OF(watch, struct tunnel, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == EMFILE && loop_watch(&tunnel->loop, watch, watch->fd, 0))
        timer_start(&tunnel->loop, &tunnel->pause, CROWDED_PAUSE_MS);
    struct err err;
    struct stream *stream = fd < 0 ? NULL : socket_stream(&tunnel->loop, fd, &err);
    if (!stream)
        return;
    struct guest *guest = NEW(struct guest);
    *guest = (struct guest){tunnel, stream};
    dial_start(&tunnel->loop, &tunnel->address, 1, tunnel->port, DIAL_MS, dialled, guest);
}

static void resolved(void *owner, const struct address *addresses, size_t count, const char *error)
{
    struct tunnel *tunnel = owner;
    tunnel->found = count || fail(tunnel->err, "cannot look up %s: %s", tunnel->host.name, error);
    if (count)
        tunnel->address = addresses[0];
    loop_stop(&tunnel->loop);
}

/* In a sandbox a name's address never changes. */
static bool look_up(struct tunnel *tunnel)
{
    struct resolver *resolver = resolver_new(&tunnel->loop, RESOLVER_HOSTS, RESOLVER_CONF);
    resolver_lookup(resolver, host_str(&tunnel->host), resolved, tunnel);
    loop_run(&tunnel->loop);
    resolver_free(resolver);
    return tunnel->found;
}

static bool open_port(struct tunnel *tunnel, uint16_t port, struct err *err)
{
    AUTO_CLOSE int fd = listener_open(address_from_v4(INADDR_LOOPBACK), &port);
    if (fd < 0 || !loop_watch(&tunnel->loop, &tunnel->listener, fd, EPOLLIN))
        return fail(err, "cannot listen on port %u: %s; choose another, or 0 for any", port,
                    strerror(errno));
    fd_take(&fd);
    output_line(stdout, "127.0.0.1:%u -> %s:%u", port, tunnel->host.name, tunnel->port);
    (void)fflush(stdout);
    return true;
}

static int run(struct args *args, struct err *err)
{
    struct tunnel tunnel = {.listener.ready = on_guest, .pause.fire = resume, .err = err};
    uint64_t port;
    if (!str_to_u64(str_from(args->operands[0]), UINT16_MAX, &port)) {
        err_set(err, "LOCAL_PORT is not a port; give a number up to 65535, or 0 for any");
        return EXIT_USAGE;
    }
    if (!host_parse_authority(str_from(args->operands[1]), 0, &tunnel.host, &tunnel.port, err))
        return EXIT_USAGE;
    if (!getenv("OPENSHELL_SANDBOX")) {
        err_set(err, "this command is for use inside a sandbox; to reach one from here, use "
                     "'ultari forward'");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    fd_raise_limit();
    if (loop_init(&tunnel.loop, err) && look_up(&tunnel) && open_port(&tunnel, (uint16_t)port, err))
        loop_run(&tunnel.loop);
    return EXIT_FAILURE;
}

const struct command command_tunnel = {
    .name = "tunnel",
    .summary = "Inside a sandbox: give an allowed server a local port",
    .operands = "LOCAL_PORT HOST:PORT",
    .min_operands = 2,
    .max_operands = 2,
    .offline = true,
    .example = "tunnel 5432 db.example.com:5432",
    .run = run,
};
