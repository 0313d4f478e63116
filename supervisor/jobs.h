/* The supervisor's jobs: each client channel asks for one command (base/msg_process.h), and this
 * module carries its messages to and from the warden. A job whose client is lost is killed. */
#pragma once

#include "base/event.h"
#include "base/msg_process.h"
#include "supervisor/control.h"

#define JOBS_OUT_OF_MEMORY \
    "the sandbox ran out of memory, and the kernel killed a process; create it with a larger " \
    "--memory"

struct jobs;
struct job;

struct jobs_config {
    struct loop *loop;
    struct event_sink *events;
    /* Called once for each adopted client: when its command has ended or failed to start, or the
     * client is lost. The client already has `report`, but waits until this returns, so a closing
     * job_notice() still reaches it. The job is then freed. */
    void (*ended)(void *owner, struct job *job, const struct msg_report *report);
    void *owner;
    /* Optional: the command of an adopted client, or the main command, is running. */
    void (*started)(void *owner, struct job *job);
    /* Optional. How many processes the kernel has killed for the memory limit. */
    uint64_t (*memory_kills)(void *owner);
    const int *folder; /* the sandbox's, for output that a client is slow to take; optional */
};

/* A main command gets the umask and limits that this process has now. Lasts as long as the
 * process. */
ALLOCATES struct jobs *jobs_new(const struct jobs_config *config);

/* Takes the client's socket, also on failure, which gives NULL. */
MUST_USE struct job *jobs_adopt(struct jobs *jobs, int fd, struct err *err);

/* Serves `exec`, `connect`, transfers and forwards on the control socket. `started` and `ended`
 * are not called for these. */
void jobs_offer(struct jobs *jobs, struct control *control);

/* A main command that outlives its clients (supervisor/console.h). */
struct main_command {
    const char *const *argv; /* empty or NULL for a login shell */
    const char *const *env;  /* may be NULL */
    bool tty;                /* else pipes */
    struct winsize size;     /* zeroed for the usual */
};

/* Copies the command and starts it once the fence is ready. `ended` is called for it, after those
 * attached have its output and exit code; it may then be started again. */
struct job *jobs_start_main(struct jobs *jobs, const struct main_command *command);
/* Attaches the socket, which it takes, to the main command, so that nothing is missed however
 * soon that ends. Its other end is for connect_main() of cli/access/connect.h. */
MUST_USE bool jobs_adopt_viewer(struct jobs *jobs, int fd, struct err *err);
/* Has there been one job only, which is known to have written nothing? False for NULL. */
bool jobs_were_idle(const struct jobs *jobs);
/* For `ended`: did the command fail after the kernel killed a process for the memory limit? */
bool job_ran_out_of_memory(const struct job *job);

/* The fence takes commands from now on; until this call, requests wait. Commands start in
 * `directory` unless they name one, with `env` (KEY=VALUE, ending with NULL) under their own
 * variables. All three are borrowed until jobs_fail. */
void jobs_ready(struct jobs *jobs, struct channel *warden, const char *const *env,
                const char *directory);
/* The providers' variables, for later jobs, under all others. Borrowed until the next call. */
void jobs_set_provided(struct jobs *jobs, const char *const *env);
/* Handles a MSG_FAMILY_PROCESS message from the warden. False if it is malformed. */
MUST_USE bool jobs_from_warden(struct jobs *jobs, uint16_t type, struct wire *w);
/* The fence has gone or could not be built: ends every job. Clients print `reason` and exit 1. */
void jobs_fail(struct jobs *jobs, const char *reason);

/* A job that has not been sent to the fence yet ends at once, if the signal would have ended it. */
void job_signal(struct job *job, enum job_action action, int signal);

/* Has the client print one line on its stderr, as report() would. */
PRINTF(2, 3) void job_notice(struct job *job, const char *format, ...);
