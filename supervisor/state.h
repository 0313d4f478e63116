/* What the files of the supervisor's own life share: launch.c is the launcher's side, fence.c
 * builds and watches the fence, and supervisor.c runs the main command from start to outcome. */
#pragma once

#include "proxy/proxy.h"
#include "supervisor/advisor.h"
#include "supervisor/audit.h"
#include "supervisor/configuration.h"
#include "supervisor/file_trace.h"
#include "supervisor/jobs.h"
#include "supervisor/keys.h"
#include "supervisor/link.h"
#include "supervisor/network.h"
#include "supervisor/probes.h"
#include "supervisor/supervisor.h"

struct supervisor {
    const struct supervisor_config *config;
    struct arena arena;
    struct loop loop;
    struct worker worker;
    struct channel *launcher; /* until the main command has started */
    /* A copy of its socket, or -1. It waits for that to close, and so for the outcome. */
    int client;
    struct admission admission;
    struct audit audit;
    struct event_sink events;
    bool logging;

    struct trust trust;
    struct company company;
    struct ca *ca;
    struct spec spec;
    struct file_trace file_trace;
    struct sandbox box;
    bool fenced;
    struct watch reports;
    struct network network;
    const char *const *inherited_env;
    const char *const *env; /* NULL until the fence is planned */

    struct control control;
    struct gateway_link link;
    struct configuration *configuration;
    bool configured;
    struct keys keys;
    struct advisor advisor;
    struct probes probes;
    bool guided; /* the guide has been put in the fence */

    struct jobs *jobs;
    struct job *main;
    struct timer deadline; /* for the first configuration, a restart, or a stop */
    uint64_t started_ms;   /* of the main command; 0 if it never has */
    unsigned quick_ends;
    bool over;
    struct sandbox_outcome outcome;
    struct buf closing_remarks; /* lines for the client, once its command has ended */
};

/* The launcher's one message. It gets REMARKs and a REPORT of base/msg_process.h in return. */
enum { MSG_LAUNCH_ADMIT = MSG_FAMILY_LINK | 0xff };
void admission_layout(struct wire *w, void *admission);

/* The process's whole life; returns its exit code. `client` may be -1. */
int supervise(const struct supervisor_config *config, int launcher, int client);
/* One line for whoever started the sandbox. */
void supervisor_remark(struct supervisor *s, const char *text);
/* Ends the sandbox as failed. */
void supervisor_abandon(struct supervisor *s, const char *reason);
/* Answers the gateway's push; the first answer lets the main command start. */
void supervisor_configured(void *s, const struct msg_configured *answer);

/* Begins to build it, without waiting. */
MUST_USE bool fence_start(struct supervisor *s, struct err *err);
/* After admission: confines this process, and begins to talk to the warden. */
MUST_USE bool fence_open(struct supervisor *s, struct err *err);
/* With `wait`, what the warden is sent next finds them there. */
void fence_add_late_files(struct supervisor *s, bool wait);
/* Returns once the workload is dead; fence_stop must follow. */
void fence_end(struct supervisor *s);
/* False if the fence had failed by itself. Safe to repeat. */
bool fence_stop(struct supervisor *s, struct err *err);
