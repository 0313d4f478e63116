/* Runs this executable as a job in a sandbox, with one stream to or from it. The workload can
 * tamper with that job, so nothing that comes from it is trusted. */
#pragma once

#include "base/msg_process.h"

#include <pthread.h>

struct helper {
    int stream; /* blocking; the rest is private */
    struct loop loop;
    struct channel *supervisor;
    int complaints;
    pthread_t listener;
    struct err failure;
    bool succeeded;
};

/* `stream` says whether it is the job's standard input or output. The job's stderr is shown, with
 * controls escaped. SIGPIPE is ignored from here on. */
MUST_USE bool helper_start(struct helper *helper, struct arena *arena, const char *sandbox,
                           int stream, const char *const *argv, struct err *err);
/* Closes the stream and waits for the job. True if it succeeded and so did `our_half`; otherwise
 * err, which holds our half's failure if there was one, gives the first cause. */
MUST_USE bool helper_finish(struct helper *helper, bool our_half, struct err *err);
