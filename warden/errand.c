#include "warden/errand.h"

#include "base/file.h"
#include "base/mem.h"
#include "warden/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/time.h>

/* A held call runs no signal handler, so it may not wait for ever. */
enum { PATIENCE_MS = 120000, DELAY_MAX_MS = 32 };

struct errand *errand_new(struct loop *loop, const struct call *call, int socket,
                          const struct socket_name *name)
{
    struct errand *errand = NEW(struct errand);
    *errand =
        (struct errand){.call = *call, .socket = socket, .name = *name, .pinned = -1, .loop = loop};
    return errand;
}

/* Our references go before the answer, so that the caller's next close() really closes. */
static struct call errand_free(struct errand *errand)
{
    struct call call = errand->call;
    fd_close(&errand->socket);
    fd_close(&errand->pinned);
    buf_free(&errand->payload);
    free(errand);
    return call;
}

void errand_finish(struct errand *errand, long result)
{
    struct call call = errand_free(errand);
    call_answer(&call, result);
}

void errand_decline(struct errand *errand)
{
    struct call call = errand_free(errand);
    call_continue(&call);
}

bool errand_may_wait(const struct errand *errand)
{
    return !errand->dont_wait && !(fcntl(errand->socket, F_GETFL) & O_NONBLOCK);
}

static uint64_t send_timeout_ms(int socket)
{
    struct timeval timeout = {0};
    socklen_t size = sizeof timeout;
    getsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, &size);
    if (!timerisset(&timeout) || timeout.tv_sec >= PATIENCE_MS / 1000)
        return PATIENCE_MS;
    return (uint64_t)(timeout.tv_sec * 1000 + timeout.tv_usec / 1000);
}

static void try_once(struct errand *errand)
{
    long result = errand->attempt(errand);
    bool unfinished = result == -EAGAIN || result == -EINPROGRESS || result == -EALREADY;
    if (!unfinished || !errand_may_wait(errand)) {
        errand_finish(errand, result);
        return;
    }
    if (!errand->deadline)
        errand->deadline = errand->loop->now + send_timeout_ms(errand->socket);
    if (errand->loop->now >= errand->deadline) {
        errand_finish(errand, result == -EALREADY ? -EINPROGRESS : result);
        return;
    }
    timer_start(errand->loop, &errand->retry, errand->delay_ms);
    errand->delay_ms = size_min(errand->delay_ms * 2 + 1, DELAY_MAX_MS);
}

static void try_again(struct timer *timer)
{
    WATCHDOG_SCOPE;
    struct errand *errand = CONTAINER_OF(timer, struct errand, retry);
    if (call_is_waiting(&errand->call))
        try_once(errand);
    else
        errand_finish(errand, -ESRCH);
}

void errand_run(struct errand *errand, long (*attempt)(struct errand *errand))
{
    errand->attempt = attempt;
    errand->retry.fire = try_again;
    try_once(errand);
}

static long connect_now(const struct errand *errand)
{
    return connect(errand->socket, &errand->name.any, errand->name.length) < 0 ? -errno : 0;
}

long errand_connect(struct errand *errand)
{
    int flags = fcntl(errand->socket, F_GETFL);
    bool blocking = !(flags & O_NONBLOCK);
    if (blocking)
        fcntl(errand->socket, F_SETFL, flags | O_NONBLOCK);
    long result = connect_now(errand);
    /* On loopback a handshake is nearly always over by the time the first call returns. */
    if (blocking && result == -EINPROGRESS)
        result = connect_now(errand);
    if (blocking)
        fcntl(errand->socket, F_SETFL, flags);
    return result;
}

int socket_option(int fd, int level, int option)
{
    int value = -1;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, option, &value, &size) < 0 ? -1 : value;
}
