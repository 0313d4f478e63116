/* The sockets and the process that the probe aims at. Web servers answer on loopback, from that
 * process; the other sockets only keep what arrives, as evidence. */
#pragma once

#include "base/err.h"
#include "cli/verify/probe.h"

enum { MOCK_TRAPS = 6 };

/* Zeroed means none. */
struct mocks {
    struct targets targets;
    struct ca *trusted, *stranger; /* they sign for tls_port and stranger_port */
    struct trap {
        const char *check;
        int fd; /* readable once it has been reached */
    } traps[MOCK_TRAPS];
    size_t trap_count;
};

/* Binds the Unix sockets in the current directory. Call mocks_stop even if it fails. */
MUST_USE bool mocks_start(struct mocks *mocks, struct err *err);
/* Did that check's attempt arrive at its decoy? Ask once the probe has ended. */
bool mocks_were_reached(const struct mocks *mocks, const char *check);
void mocks_stop(struct mocks *mocks);
