/* Who the fence is on the host, and the namespaces that it gets before bwrap runs. */
#pragma once

#include "base/err.h"

#include <sys/types.h>

/* An id that distributions reserve and systemd leaves unused, yet that fits the 65536 ids of a
 * container. Daemons share `nobody`, and could reach into the fence as that user. */
enum { IDENTITY_STAND_IN = 65529 };

struct identity {
    /* Set by the caller: the ids inside, which bwrap keeps. */
    uid_t uid;
    gid_t gid;
    uid_t stand_in; /* 0 for the usual */

    /* Started by root: the fence runs as a stand-in user, to whom writable folders are lent. */
    bool stands_in;
    int lender; /* the user namespace last made for that, or -1 */
    uid_t lender_uid;
    gid_t lender_gid;
};

/* Afterwards the host's mounts can be cloned. The process must have one thread. */
MUST_USE bool identity_begin(struct identity *identity, struct err *err);

/* Makes the fence the owner of what belongs to the owner of this detached mount's root. For an
 * ordinary user that is so already. */
MUST_USE bool identity_lend(struct identity *identity, int mount, const char *path,
                            struct err *err);

/* Afterwards the process has no privilege on the host, and user, mount and network namespaces of
 * its own. */
MUST_USE bool identity_finish(struct identity *identity, struct err *err);

/* In a new user namespace: shows the ids that the process had outside as the identity's. Sets
 * errno. */
MUST_USE bool identity_map(const struct identity *identity, uid_t uid, gid_t gid);
/* In a new network namespace: raises loopback, and with `low_ports` lets anyone bind those. */
MUST_USE bool identity_prepare_network(bool low_ports, struct err *err);

/* The fence's only network. Sets errno. */
MUST_USE bool identity_raise_loopback(void);

/* Says why this host refused a namespace, given what was seen, and what to do. Yields false. */
bool identity_explain_refusal(const char *symptom, struct err *err);
