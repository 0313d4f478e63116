/* What the gateway and a sandbox's supervisor say to each other, and the files where they meet.
 *
 * The gateway connects to the control socket and sends GREET. The supervisor answers HELLO, then
 * sends STATE on each change. Each CONFIGURE is answered by CONFIGURED, though the answer to a
 * later one may stand for those before it. The supervisor starts no command until it has loaded
 * one. As it ends it writes its outcome to a file, so that it need not wait for a gateway.
 *
 * A supervisor can outlive an upgrade, so GREET, HELLO, STATE, STOP, BLOCK and the outcome never
 * change. Any other change to what a released supervisor says or hears raises LINK_VERSION. */
#pragma once

#include "base/channel.h"
#include "base/msg_queue.h"
#include "base/settings.h"

/* In the sandbox's folder, which a running supervisor keeps locked. */
#define SANDBOX_SOCKET "control.sock"
#define SANDBOX_OUTCOME "outcome"
#define SANDBOX_FILES "files"

enum { LINK_VERSION = 1 };

enum {
    MSG_LINK_GREET = MSG_FAMILY_LINK,
    MSG_LINK_HELLO,
    MSG_LINK_STATE,
    MSG_LINK_CONFIGURE,
    MSG_LINK_CONFIGURED,
    MSG_LINK_STOP,
    MSG_LINK_BLOCK,     /* in place of a CONFIGURE that it could not read; it ends all traffic */
    MSG_LINK_CONDITION, /* from the supervisor of a remote driver, also after each HELLO */
};

#define LINK_BLOCK_REASON \
    "the sandbox was started by another version of Ultari and cannot take changes, so its " \
    "traffic is blocked; stop and start it"

/* How long a main command has to end once it is asked to. */
enum { STOP_GRACE_MS = 5000 };

enum link_phase { LINK_BUILDING, LINK_READY, LINK_RESTARTING, LINK_STOPPING, LINK_PHASES };

struct msg_state {
    enum link_phase phase;
    uint32_t restarts;
    uint8_t code; /* of the main command's last run, if it has been restarted */
};

void msg_state_layout(struct wire *w, void *message);

/* What the fence is waiting for, or has ended of. Both are "" once all is well. */
struct msg_condition {
    const char *reason; /* one word */
    const char *message;
};

void msg_condition_layout(struct wire *w, void *message);

struct msg_hello {
    uint32_t version;
    const char *token; /* of the generation: each start has a new one */
    uint32_t pid;
    int process; /* a pidfd */
    struct msg_state state;
};

void msg_hello_layout(struct wire *w, void *message);

/* A file that was approved under a path, beside the one that the path was first pinned to. */
struct approved_pin {
    struct str path;
    struct digest digest;
};

/* All that the gateway decides for a sandbox. Each one is whole, and is sent again to a supervisor
 * that reattaches, so most of it is usually unchanged. */
struct msg_configure {
    uint64_t serial;   /* rises with each one on a link */
    struct str policy; /* the effective policy's text */
    uint64_t policy_version;
    bool policy_is_global;
    const char *policy_hash; /* of that version, for the log */
    struct settings settings;
    const struct approved_pin *pins;
    size_t pin_count;
    struct str keyring; /* from keyring_encode, or empty */
    int script_host;    /* for `sign` functions and Lua middleware; -1 if there are none */
};

void msg_configure_layout(struct wire *w, void *message);

/* The first three repeat the configuration's. */
struct msg_configured {
    uint64_t serial;
    uint64_t policy_version;
    bool policy_is_global;
    const char *error;       /* empty if it is in force */
    uint64_t active_version; /* of the sandbox's own policy; 0 if none of those is in force */
};

void msg_configured_layout(struct wire *w, void *message);

enum outcome_kind {
    OUTCOME_UNSTARTED, /* the main command never ran */
    OUTCOME_EXITED,
    OUTCOME_STOPPED,
    OUTCOME_BROKEN, /* the fence failed under it */
    OUTCOME_KINDS
};

struct sandbox_outcome {
    const char *token;
    enum outcome_kind kind;
    uint8_t code;
    const char *message; /* UNSTARTED, BROKEN: cause and remedy */
};

MUST_USE bool outcome_write(int folder, const struct sandbox_outcome *outcome);
/* False unless there is a whole one with this token. */
MUST_USE bool outcome_read(int folder, const char *token, struct arena *arena,
                           struct sandbox_outcome *out);
