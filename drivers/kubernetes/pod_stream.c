#include "drivers/kubernetes/pod_stream.h"

#include "base/acceptor.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/passed_fds.h"
#include "drivers/carrier/tether.h"
#include "net/pipes.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "\0ultari/attach"

enum { BACKLOG = 16, MAX_CALLERS = 16, RETRY_MS = 20, LISTENER_WAIT_MS = 10000 };

static const struct sockaddr_un address = {AF_UNIX, SOCKET_NAME};
static const socklen_t address_size =
    offsetof(struct sockaddr_un, sun_path) + sizeof SOCKET_NAME - 1;

/* A pod-attach that has connected, and has yet to send its descriptors. */
struct caller_slot {
    struct watch socket;
    struct pod_stream *stream;
};

struct pod_stream {
    struct pod_stream_config config;
    struct tether *tether;
    struct acceptor acceptor;
    struct caller_slot callers[MAX_CALLERS];
    size_t next_caller;
};

/* pod-attach */

/* The container counts as running a moment before the bridge listens. */
static int connect_to_bridge(void)
{
    for (int waited = 0;; waited += RETRY_MS) {
        AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, address_size) == 0)
            return fd_take(&fd);
        if (errno != ECONNREFUSED || waited >= LISTENER_WAIT_MS)
            return -1;
        usleep(RETRY_MS * 1000);
    }
}

int pod_attach_main(void)
{
    const int stdio[] = {STDIN_FILENO, STDOUT_FILENO};
    AUTO_CLOSE int bridge = connect_to_bridge();
    if (bridge < 0 || passed_fds_send(bridge, STR("+"), stdio, ARRAY_LEN(stdio)) < 0) {
        report("cannot reach the sandbox's bridge: %s; '" POD_ATTACH_ROLE
               "' is for the kubernetes driver's own use",
               strerror(errno));
        return EXIT_FAILURE;
    }
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    (void)!read(bridge, &(char){0}, 1);
    return EXIT_SUCCESS;
}

/* The bridge */

static void on_caller(struct watch *watch, UNUSED uint32_t events)
{
    struct pod_stream *stream = CONTAINER_OF(watch, struct caller_slot, socket)->stream;
    struct passed_fds passed = {0};
    if (passed_fds_receive(watch->fd, &(char){0}, 1, &passed) < 0 && errno == EAGAIN)
        return;
    if (passed.count != 2) {
        passed_fds_close(&passed);
        loop_close(stream->config.loop, watch);
        return;
    }
    struct pipes pipes = {passed.fds[0], passed.fds[1], .companion = watch->fd};
    loop_unwatch(stream->config.loop, watch);
    struct stream *carrier = pipes_stream(stream->config.loop, pipes, &(struct err){0});
    if (carrier)
        tether_attach(stream->tether, carrier);
}

static void on_arrival(struct acceptor *acceptor, int fd)
{
    struct pod_stream *stream = CONTAINER_OF(acceptor, struct pod_stream, acceptor);
    struct caller_slot *slot = &stream->callers[stream->next_caller++ % MAX_CALLERS];
    loop_close(stream->config.loop, &slot->socket);
    *slot = (struct caller_slot){{.ready = on_caller}, stream};
    if (!loop_watch(stream->config.loop, &slot->socket, fd, EPOLLIN))
        close(fd);
}

static bool start_listening(struct acceptor *acceptor, struct err *err)
{
    int fd = acceptor->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (fd >= 0 && bind(fd, (const struct sockaddr *)&address, address_size) == 0 &&
            listen(fd, BACKLOG) == 0 && acceptor_start(acceptor)) ||
           fail_errno(err, "cannot listen for the sandbox's supervisor");
}

static void disconnect(struct pod_stream *stream)
{
    struct loop *loop = stream->config.loop;
    acceptor_stop(&stream->acceptor);
    fd_close(&stream->acceptor.listener);
    for (size_t i = 0; i < MAX_CALLERS; i++)
        loop_close(loop, &stream->callers[i].socket);
    tether_free(stream->tether);
    stream->tether = NULL;
}

static void on_attached(void *owner)
{
    const struct pod_stream *stream = owner;
    stream->config.freeze(stream->config.owner, false);
}

static void on_broken(void *owner, UNUSED const char *why)
{
    const struct pod_stream *stream = owner;
    stream->config.freeze(stream->config.owner, true);
}

static void on_ended(void *owner, enum tether_end how)
{
    static const char *const failures[] = {
        [TETHER_FINISHED] = NULL,
        [TETHER_EXPIRED] = "the link to the sandbox's supervisor did not return in time; the "
                           "setting reattach_grace says how long a pod waits",
        [TETHER_VIOLATED] = "the stream from the sandbox's supervisor was corrupt",
    };
    struct pod_stream *stream = owner;
    disconnect(stream);
    stream->config.ended(stream->config.owner, failures[how]);
}

struct pod_stream *pod_stream_open(const struct pod_stream_config *config, struct err *err)
{
    static const struct tether_handler handler = {on_attached, on_broken, on_ended};
    struct pod_stream *stream = NEW(struct pod_stream);
    *stream = (struct pod_stream){.config = *config,
                                  .acceptor = {on_arrival, config->loop, .listener = -1}};
    stream->tether = tether_open(&(struct tether_config){.loop = config->loop,
                                                         .local = config->local,
                                                         .token_digest = config->token_digest,
                                                         .grace_ms = config->grace_ms,
                                                         .first_extra_ms = config->first_extra_ms,
                                                         .handler = &handler,
                                                         .owner = stream},
                                 err);
    if (stream->tether && start_listening(&stream->acceptor, err))
        return stream;
    pod_stream_free(stream);
    return NULL;
}

void pod_stream_free(struct pod_stream *stream)
{
    if (!stream)
        return;
    disconnect(stream);
    free(stream);
}
