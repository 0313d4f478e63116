/* A socket call that the warden makes for a caller, from its own copy of the arguments. The warden
 * never waits: where the caller would have, the attempt is repeated on a timer. */
#pragma once

#include "base/buf.h"
#include "warden/call.h"

#include <sys/socket.h>
#include <sys/un.h>

struct socket_name {
    union {
        struct sockaddr any;
        struct sockaddr_un un;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

/* Owns its descriptors and payload, and the duty to answer the call. */
struct errand {
    struct call call;
    int socket; /* the caller's */
    struct socket_name name;
    int pinned;         /* the socket file that `name` leads to through /proc/self/fd, or -1 */
    struct buf payload; /* of a send */
    bool dont_wait;     /* even if the socket is blocking */
    /* Must not block. Returns the call's result. */
    long (*attempt)(struct errand *errand);

    struct loop *loop; /* the rest is private */
    struct timer retry;
    uint64_t deadline, delay_ms;
};

/* Takes the socket. */
struct errand *errand_new(struct loop *loop, const struct call *call, int socket,
                          const struct socket_name *name);

/* Each of these sees the call answered and frees the errand. */
void errand_run(struct errand *errand, long (*attempt)(struct errand *errand));
void errand_finish(struct errand *errand, long result);
/* Leaves the call to the kernel; see call_continue(). */
void errand_decline(struct errand *errand);

/* An attempt that connects the socket to the name. */
long errand_connect(struct errand *errand);
bool errand_may_wait(const struct errand *errand);

/* The value of an int option, or -1. */
int socket_option(int fd, int level, int option);
