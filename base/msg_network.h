/* The channel's messages about the workload's connections. */
#pragma once

#include "base/address.h"
#include "base/caller.h"
#include "base/channel.h"

/* Where HTTPS_PROXY and its kin point. */
#define CAPTURE_PROXY_PORT 3128
#define CAPTURE_PROXY_URL "http://127.0.0.1:3128"

enum {
    MSG_NETWORK_ASK = MSG_FAMILY_NETWORK, /* to the supervisor */
    MSG_NETWORK_VERDICT,                  /* to the warden */
    MSG_NETWORK_OPEN,                     /* to the supervisor */
    MSG_NETWORK_NOTICE,                   /* to the supervisor */
};

/* Where a connect() was aimed. */
struct msg_target {
    struct str host; /* the name behind a synthetic address, else the address as text */
    uint16_t port;
};

/* May this connect() succeed? The call waits, so the verdict must follow at once. */
struct msg_ask {
    uint32_t id;
    struct caller caller; /* travels without descriptors */
    struct msg_target target;
};

/* Allowing is no promise: the OPEN that follows is judged in full. */
struct msg_verdict {
    uint32_t id;
    bool allowed;
};

struct msg_open {
    int socket; /* the accepted end */
    struct caller caller;
    bool captured; /* else the client speaks to a proxy, and target is empty */
    struct msg_target target;
};

/* What the warden refused by itself. */
enum notice_kind {
    NOTICE_NAMESPACE,
    NOTICE_UNIX_SOCKET, /* target.host is the path */
    NOTICE_UDP,
    NOTICE_NAMES_FULL, /* no caller; target.host is the name that got no address */
    NOTICE_UNREADABLE, /* the kernel keeps the warden out of the caller of a connect() */
    NOTICE_KINDS,
};

struct msg_notice {
    enum notice_kind kind;
    struct caller caller; /* travels without descriptors */
    struct msg_target target;
    uint32_t left_out; /* notices of this kind that the rate limit dropped since the last */
};

wire_layout msg_ask_layout, msg_verdict_layout, msg_open_layout, msg_notice_layout;

/* Closes the executables' descriptors. */
void msg_caller_close(struct caller *caller);
