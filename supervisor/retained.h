/* A sandbox's main command, when the supervisor itself runs it rather than a client. */
#pragma once

#include "supervisor/control.h"
#include "supervisor/jobs.h"

struct retained;

/* Copied by retained_new, but what it points to is borrowed. */
struct retained_config {
    struct loop *loop;
    struct jobs *jobs;
    struct control *control;
    const char *const *argv; /* empty for a shell */
    bool tty;
    /* The socket of a command that waits to be attached from the first byte on, or -1. Taken. */
    int first_client;
};

/* Called before the supervisor confines itself. Gives NULL on failure. */
MUST_USE struct retained *retained_new(const struct retained_config *config, struct err *err);
/* Asks for one run of the command, once the run before has ended. The owner of `jobs` hears of
 * that job like of any other. */
MUST_USE struct job *retained_start(struct retained *retained, struct err *err);
/* The sandbox is over, and the loop does not run again but for this call. Takes NULL. */
void retained_free(struct retained *retained);
