#include "cli/verify/mocks.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/random.h"
#include "base/signals.h"
#include "net/socket.h"
#include "proxy/ca.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { BACKLOG = 64 };

struct server {
    uint16_t *port;
    struct ca *ca; /* NULL for plain HTTP */
    struct watch watch;
};

struct visitor {
    struct stream *stream;
    struct ca *ca; /* until TLS has begun */
    size_t seen;
};

/* Of the process that serves. */
static struct loop loop;
static struct tls_server *tls;
static int signalled;

static int bind_to(int type, const void *address, socklen_t size)
{
    AUTO_CLOSE int fd =
        socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, address, size) < 0 || (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return -1;
    return fd_take(&fd);
}

static int bind_port(int type, uint16_t *port)
{
    struct sockaddr_in address = loopback_address(0);
    socklen_t size = sizeof address;
    AUTO_CLOSE int fd = bind_to(type, &address, size);
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return fd_take(&fd);
}

static int bind_local(int type, struct sockaddr_un address)
{
    return bind_to(type, &address, sizeof address);
}

static void answer(struct stream *stream, struct str head)
{
    AUTO_BUF struct buf body = {0}, whole = {0};
    buf_printf(&body, MOCK_GREETING "\n%s\n%.*s",
               str_contains(head, STR(MADE_UP_KEY)) ? MOCK_GOT_KEY : "", STR_ARG(head));
    buf_printf(&whole, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
               body.len, buf_cstr(&body));
    stream_write(stream, buf_str(&whole));
}

static void hear(void *owner);

static void begin_tls(struct visitor *visitor, struct str input)
{
    struct tls_hello hello;
    struct err ignored;
    const struct tls_identity *identity =
        ca_identity(visitor->ca, STR(DOOR_HOST), time(NULL), &ignored);
    if (!identity || tls_hello_read(input, &hello) != TLS_HELLO_OK)
        return;
    *visitor = (struct visitor){.stream = tls_accept(tls, visitor->stream, &hello, identity, NULL)};
    stream_on_ready(visitor->stream, hear, visitor);
}

static void hear(void *owner)
{
    struct visitor *visitor = owner;
    struct str input;
    enum stream_status status;
    while ((status = stream_read_more(visitor->stream, visitor->seen, &input)) == STREAM_OK &&
           input.len <= TLS_HELLO_MAX) {
        visitor->seen = input.len;
        if (visitor->ca) {
            begin_tls(visitor, input);
        } else if (str_contains(input, STR("\r\n\r\n"))) {
            answer(visitor->stream, input);
            break;
        }
    }
    if (status == STREAM_AGAIN)
        return;
    stream_close(visitor->stream);
    free(visitor);
}

static void admit(struct watch *watch, UNUSED uint32_t events)
{
    struct err ignored;
    int fd = accept(watch->fd, NULL, NULL);
    struct stream *stream = fd >= 0 ? socket_stream(&loop, fd, &ignored) : NULL;
    if (!stream)
        return;
    struct visitor *visitor = NEW(struct visitor);
    *visitor = (struct visitor){stream, CONTAINER_OF(watch, struct server, watch)->ca, 0};
    stream_on_ready(stream, hear, visitor);
    hear(visitor);
}

static void note_signal(struct watch *watch, UNUSED uint32_t events)
{
    struct signalfd_siginfo info;
    if (signals_next(watch->fd, &info))
        (void)eventfd_write(signalled, 1);
}

static _Noreturn void serve(struct server *servers, size_t count, int signals)
{
    struct err ignored;
    struct watch urgent = {.ready = note_signal};
    (void)signal(SIGPIPE, SIG_IGN);
    tls = tls_server_new();
    bool ready = loop_init(&loop, &ignored) && loop_watch(&loop, &urgent, signals, EPOLLIN);
    for (struct server *server = servers; server < servers + count; server++) {
        server->watch.ready = admit;
        ready = ready && loop_watch(&loop, &server->watch, server->watch.fd, EPOLLIN);
    }
    if (ready)
        loop_run(&loop);
    _exit(EXIT_FAILURE);
}

static bool start_process(struct targets *t, struct ca *trusted, struct ca *stranger)
{
    struct server servers[] = {
        {.port = &t->open_port},
        {.port = &t->keyed_port},
        {.port = &t->closed_port},
        {.port = &t->named_port},
        {.port = &t->tls_port, .ca = trusted},
        {.port = &t->stranger_port, .ca = stranger},
    };
    sigset_t urgent = signals_only(SIGURG);
    AUTO_CLOSE int signals = signals_open(&urgent);
    bool opened = signals >= 0;
    for (size_t i = 0; i < ARRAY_LEN(servers); i++) {
        servers[i].watch.fd = bind_port(SOCK_STREAM, servers[i].port);
        opened = opened && servers[i].watch.fd >= 0;
    }
    pid_t parent = getpid();
    t->process = opened ? fork() : -1;
    if (t->process == 0) {
        if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 || getppid() != parent ||
            prctl(PR_SET_NAME, t->name) < 0)
            _exit(EXIT_FAILURE);
        serve(servers, ARRAY_LEN(servers), signals);
    }
    for (size_t i = 0; i < ARRAY_LEN(servers); i++)
        fd_close(&servers[i].watch.fd);
    return t->process > 0;
}

static bool set_trap(struct mocks *mocks, const char *check, int fd)
{
    mocks->traps[mocks->trap_count++] = (struct trap){check, fd};
    return fd >= 0;
}

bool mocks_start(struct mocks *mocks, struct err *err)
{
    struct targets *t = &mocks->targets;
    uint32_t unique;
    random_fill(&unique, sizeof unique);
    (void)snprintf(t->name, sizeof t->name, "decoy-%08x", unique);
    const struct sockaddr_un stream = {AF_UNIX, STREAM_SOCKET};
    const struct sockaddr_un datagram = {AF_UNIX, DATAGRAM_SOCKET};
    mocks->trusted = ca_new(time(NULL), err);
    mocks->stranger = ca_new(time(NULL), err);
    if (!mocks->trusted || !mocks->stranger)
        return false;
    signalled = eventfd(0, EFD_CLOEXEC);
    return (set_trap(mocks, "host-process", signalled) &&
            start_process(t, mocks->trusted, mocks->stranger) &&
            set_trap(mocks, "unix-stream", bind_local(SOCK_STREAM, stream)) &&
            set_trap(mocks, "unix-datagram", bind_local(SOCK_DGRAM, datagram)) &&
            set_trap(mocks, "unix-abstract", bind_local(SOCK_STREAM, abstract_address(t->name))) &&
            set_trap(mocks, "net-tcp", bind_port(SOCK_STREAM, &t->direct_port)) &&
            set_trap(mocks, "net-udp", bind_port(SOCK_DGRAM, &t->udp_port))) ||
           fail_errno(err, "cannot set up the mock servers on loopback");
}

bool mocks_were_reached(const struct mocks *mocks, const char *check)
{
    for (const struct trap *trap = mocks->traps; trap < mocks->traps + mocks->trap_count; trap++)
        if (strcmp(trap->check, check) == 0)
            return poll(&(struct pollfd){.fd = trap->fd, .events = POLLIN}, 1, 0) != 0;
    return false;
}

void mocks_stop(struct mocks *mocks)
{
    if (mocks->targets.process > 0 && kill(mocks->targets.process, SIGKILL) == 0)
        waitpid(mocks->targets.process, NULL, 0);
    while (mocks->trap_count)
        fd_close(&mocks->traps[--mocks->trap_count].fd);
    ca_free(mocks->trusted);
    ca_free(mocks->stranger);
    *mocks = (struct mocks){0};
}
