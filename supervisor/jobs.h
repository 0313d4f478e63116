/* The supervisor's jobs: each client channel asks for one command (base/msg_process.h), and this
 * module carries its messages to and from the warden. A job whose client is lost is killed. */
#pragma once

#include "base/event.h"
#include "base/msg_process.h"

struct jobs;
struct job;

struct jobs_config {
    struct loop *loop;
    struct event_sink *events;
    /* Called once for each adopted client: when its command has ended or failed to start, or the
     * client is lost. The client already has `code`, but waits until this returns, so a closing
     * job_notice() still reaches it. The job is then freed. Do not call jobs_free from here. */
    void (*ended)(void *owner, struct job *job, int code);
    void *owner;
};

ALLOCATES struct jobs *jobs_new(const struct jobs_config *config);
/* Drops the clients that are left, without calling `ended`. Takes NULL. */
void jobs_free(struct jobs *jobs);

/* Takes the client's socket, also on failure, which gives NULL. */
MUST_USE struct job *jobs_adopt(struct jobs *jobs, int fd, struct err *err);

/* The fence takes commands from now on; until this call, requests wait. Commands start in
 * `directory` unless they name one, with `env` (KEY=VALUE, ending with NULL) under their own
 * variables. All three are borrowed until jobs_fail or jobs_free. */
void jobs_ready(struct jobs *jobs, struct channel *warden, const char *const *env,
                const char *directory);
/* Handles a MSG_FAMILY_PROCESS message from the warden. False if it is malformed. */
MUST_USE bool jobs_from_warden(struct jobs *jobs, uint16_t type, struct wire *w);
/* The fence has gone or could not be built: ends every job. Clients print `reason` and exit 1. */
void jobs_fail(struct jobs *jobs, const char *reason);

/* Has the client print one line on its stderr, as report() would. */
PRINTF(2, 3) void job_notice(struct job *job, const char *format, ...);
