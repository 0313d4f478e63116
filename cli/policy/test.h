/* What the files of `policy test` share. */
#pragma once

#include "cli/policy/subject.h"
#include "policy/predict.h"

struct trial {
    const struct prediction *row;
    struct answer offline;
    struct result result;
    const char *fault;  /* NULL if it passed */
    const char *remark; /* on the connection, if it was live; else NULL */
    bool judged;        /* `result` is set */
};

/* Replaces the result by that of a connection through the running sandbox's proxy. */
MUST_USE bool trial_go_live(struct subject *subject, struct trial *trial, bool sends_writes,
                            struct err *err);
