#include "cli/verify/mocks.h"

#include "base/file.h"
#include "base/random.h"
#include "base/signals.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { SERVERS = 4, BACKLOG = 64, HEAD_MAX = 4096, CLIENTS_MAX = 64 };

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

static void answer(int client)
{
    char bytes[HEAD_MAX];
    struct str head = {bytes, 0};
    while (!str_contains(head, STR("\r\n\r\n"))) {
        ssize_t count = read(client, bytes + head.len, sizeof bytes - head.len);
        if (count <= 0)
            return;
        head.len += (size_t)count;
    }
    AUTO_BUF struct buf body = {0};
    buf_printf(&body, MOCK_GREETING "\n%s\n%.*s",
               str_contains(head, STR(MADE_UP_KEY)) ? MOCK_GOT_KEY : "", STR_ARG(head));
    dprintf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
            body.len, buf_cstr(&body));
}

/* The proxy may connect ahead of a request that it then refuses, so a client is read only once it
 * has spoken. `watched` has the servers, then the signal, then room for clients. */
static _Noreturn void serve(struct pollfd *watched, int signalled)
{
    nfds_t count = SERVERS + 1;
    while (poll(watched, count, -1) > 0) {
        struct signalfd_siginfo info;
        if (signals_next(watched[SERVERS].fd, &info))
            (void)eventfd_write(signalled, 1);
        for (nfds_t i = count - 1; i > SERVERS; i--) {
            if (!watched[i].revents)
                continue;
            answer(watched[i].fd);
            close(watched[i].fd);
            watched[i] = watched[--count];
        }
        for (size_t i = 0; i < SERVERS; i++) {
            AUTO_CLOSE int client = watched[i].revents ? accept(watched[i].fd, NULL, NULL) : -1;
            if (client >= 0 && count <= SERVERS + CLIENTS_MAX)
                watched[count++] = (struct pollfd){.fd = fd_take(&client), .events = POLLIN};
        }
    }
    _exit(EXIT_FAILURE);
}

static bool start_process(struct targets *t, int signalled)
{
    uint16_t *const ports[SERVERS] = {&t->open_port, &t->keyed_port, &t->closed_port,
                                      &t->named_port};
    struct pollfd watched[SERVERS + 1 + CLIENTS_MAX];
    sigset_t urgent = signals_only(SIGURG);
    bool opened = true;
    for (size_t i = 0; i <= SERVERS; i++) {
        int fd = i < SERVERS ? bind_port(SOCK_STREAM, ports[i]) : signals_open(&urgent);
        watched[i] = (struct pollfd){.fd = fd, .events = POLLIN};
        opened = opened && fd >= 0;
    }
    pid_t parent = getpid();
    t->process = opened ? fork() : -1;
    if (t->process == 0) {
        (void)signal(SIGPIPE, SIG_IGN);
        if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 || getppid() != parent ||
            prctl(PR_SET_NAME, t->name) < 0)
            _exit(EXIT_FAILURE);
        serve(watched, signalled);
    }
    for (size_t i = 0; i <= SERVERS; i++)
        fd_close(&watched[i].fd);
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
    return (set_trap(mocks, "host-process", eventfd(0, EFD_CLOEXEC)) &&
            start_process(t, mocks->traps[0].fd) &&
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
    mocks->targets.process = 0;
}
