/* Reads the ref updates that start a request to git-receive-pack (gitprotocol-pack(5)), and writes
 * the answer that turns them down. No I/O. */
#pragma once

#include "proxy/inspect/strict.h"

enum { GIT_UPDATES_MAX = 4 << 20 }; /* bytes before the pack: some 30,000 refs */

/* How the client wants to be answered. */
struct git_reply {
    bool has_report, has_bands;
};

enum git_status { GIT_READ, GIT_PARTIAL, GIT_INVALID };

/* Takes the start of the decoded body, and adds one content for each update. The request by which
 * git probes a server has none. */
MUST_USE enum git_status git_read_updates(struct arena *arena, struct str start,
                                          struct contents *out, struct git_reply *reply,
                                          struct err *err);

/* Append one line for each update, then finish: the lines become the response's body. */
void git_reject_ref(struct buf *lines, struct str ref, const char *reason);
void git_finish_report(const struct git_reply *reply, struct str lines, struct buf *out);
