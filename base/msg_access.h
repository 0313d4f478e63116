/* Messages of the clients that reach into a running sandbox without starting a job. */
#pragma once

#include "base/address.h"
#include "base/msg_process.h"

enum {
    /* A viewer of the main command sends ATTACH, then INPUT and CONTROL. It gets ROLE, OUTPUT and
     * BACKLOG, then the job's last REPORT. Each INPUT, OUTPUT and BACKLOG waits for the TAKEN that
     * answers the one before, except those that go just ahead of that REPORT. */
    MSG_ACCESS_ATTACH = MSG_PROCESS_END,
    MSG_ACCESS_ROLE,
    MSG_ACCESS_INPUT,
    MSG_ACCESS_OUTPUT,
    MSG_ACCESS_BACKLOG,
    MSG_ACCESS_TAKEN,
    /* A forwarder sends FORWARD, which has no fields, then DIALs. Each goes to the warden and
     * comes back with its result. */
    MSG_ACCESS_FORWARD,
    MSG_ACCESS_DIAL,
    MSG_ACCESS_LEFTOVERS,
};

struct msg_attach {
    bool may_skip; /* a screen: being up to date matters more than missing nothing */
};

struct msg_role {
    bool tty;
    bool owns_input;
};

enum { PIECE_MAX = 32 << 10 };

/* INPUT, where no bytes mean the end, and OUTPUT. */
struct msg_piece {
    bool is_stderr;
    struct str bytes;
};

/* A file of output: each piece follows one of these. */
struct backlog_head {
    uint32_t is_stderr, len;
};

struct msg_backlog {
    int file;
};

struct msg_dial {
    uint32_t client; /* the supervisor's */
    uint64_t id;     /* the forwarder's */
    struct address address;
    uint16_t port;
    int socket; /* in the answer: connected or connecting, or -1 */
};

/* The output of processes that a finished job left running, to be read and thrown away. */
struct msg_leftovers {
    int fds[STDIO_COUNT];
};

wire_layout msg_attach_layout, msg_role_layout, msg_piece_layout, msg_backlog_layout,
    msg_dial_layout, msg_leftovers_layout;
