/* Keeps the workload from Unix sockets that were bound outside the fence but show in a shared
 * folder. (Abstract ones belong to a network namespace, and never show.) From ABI 9 Landlock
 * enforces this. Before that, the warden makes every connection itself, to the very file that it
 * checked. */
#pragma once

#include "base/msg_setup.h"
#include "warden/errand.h"
#include "warden/notice.h"

enum { UNIX_GUARD_RECENT = 16 };

/* A socket file that may be connected to. It is held open, so that its number is not reused. */
struct cleared_socket {
    int fd;
    dev_t device;
    ino_t inode;
};

/* Zeroed but for `notices` means ready. */
struct unix_guard {
    struct notices *notices;
    bool by_kernel; /* Landlock keeps the host's sockets closed, or this kernel has none */
    struct cleared_socket *granted;
    size_t granted_count;
    /* The latest found inside, which spares a census: a file is bound only once. */
    struct cleared_socket recent[UNIX_GUARD_RECENT];
    size_t found_count;
};

/* Grants those of `paths` that are sockets. Where Landlock serves, it restricts the warden itself,
 * so that all jobs share one domain and reach each other's sockets. */
MUST_USE bool unix_guard_start(struct unix_guard *guard, const struct msg_setup *setup,
                               struct err *err);

/* If the errand's name is a path, resolves it as the caller would, checks the socket there, and
 * rewrites the name so that it can lead nowhere else. Returns 0 or -errno; -EACCES for a socket
 * from outside, which is also logged. */
MUST_USE int unix_guard_pin(struct unix_guard *guard, struct errand *errand);
