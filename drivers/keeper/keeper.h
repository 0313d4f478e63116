/* The keeper is the process that owns one fence:
 *
 *     supervisor - keeper - bwrap - warden (PID 1) - workload
 *
 * It builds the file tree, runs bwrap on it, guards the tree, and cleans up when bwrap or the
 * supervisor is gone. It can mount in the fence, which neither of those can, and it reads nothing
 * that the workload sends. */
#pragma once

#include "drivers/fence/cgroup.h"

/* The first byte of each packet on the report socket; the rest is text. */
enum { KEEPER_NOTICE = 'N', KEEPER_FAILURE = 'F' };
/* From a remote driver's stand-in for a keeper: a word, a space and the text. */
enum { KEEPER_CONDITION = 'C', KEEPER_OVERDUE = 'O' };
/* A request is a packet of one byte. The first comes back when it has been carried out; the second
 * ends a fence whose workload wrote nothing. */
enum { KEEPER_LATE_FILES = 'L', KEEPER_END_IDLE = 'I' };
enum { KEEPER_MAX_REPORT = 8192 };

enum { KEEPER_MAX_FDS = 8, KEEPER_FIRST_FD = 16 };

/* What bwrap runs as PID 1, and on which mounts. With no arguments there is no bwrap: PID 1 exists
 * already, and the first two descriptors are a socket to its owner and a pidfd of it. */
struct keeper_program {
    const char *const *arguments; /* the end of bwrap's own; ends with NULL */
    /* It inherits these under their numbers, none of which is below KEEPER_FIRST_FD. */
    int fds[KEEPER_MAX_FDS];
    size_t fd_count;
    /* It starts while the tree is being filled, and waits at WARDEN_GATE_FD. */
    bool gated;
    /* Optional: runs once the tree is built, with the right to mount. Sets errno. */
    bool (*prepare)(const struct keeper_program *program);
};

/* Such an owner gets these (drivers/handover.h), with the spec's uid and gid. The keeper shuts the
 * socket down when the fence has ended, and waits for the owner to close it. */
enum { KEEPER_HANDED_TREE, KEEPER_HANDED_CHANNEL, KEEPER_HANDED_COMPLAINTS, KEEPER_HANDED_COUNT };

/* Kills the PID 1 behind a pidfd, and waits until all in its namespace is dead. Ignores -1. */
void keeper_kill(int process);

/* Call it in a new child. `channel` goes to the warden. The end of input on `reports`, a
 * SOCK_SEQPACKET socket, ends the fence. */
_Noreturn void keeper_run(const struct spec *spec, const char *bwrap,
                          const struct keeper_program *program, const struct cgroup *cgroup,
                          int channel, int reports);
