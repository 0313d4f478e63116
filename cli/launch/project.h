/* What Ultari keeps for a folder that runs start in: its private home, the policy that the user has
 * trusted there, and the provider chosen for each agent (docs/laptop.md). All of it is in the state
 * folder, where no sandbox reaches. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

#define PROJECT_HOME "home"
#define PROJECT_PATH_NOTE "path"

struct project {
    struct arena *arena;
    const char *path;  /* the real path of the project's own folder */
    const char *store; /* what is kept for it; may not exist yet */
};

/* The folder that holds every project's store. */
MUST_USE bool project_stores(struct arena *arena, const char **out, struct err *err);
/* `folder` need not exist any more; NULL is the current one. Creates nothing. */
MUST_USE bool project_find(struct arena *arena, const char *folder, struct project *out,
                           struct err *err);

/* Makes the home if it is new. Gives a descriptor that keeps it from being cleared, or -1. */
MUST_USE int project_hold_home(const struct project *project, const char **home, struct err *err);
/* After a run that failed, perhaps before it began: removes a home that is empty and unused. */
void project_drop_empty_home(int hold);
/* Refused while a run holds it. */
MUST_USE bool project_clear_home(const struct project *project, struct err *err);

/* A note is a short text under a name, read and replaced in one step. "" if there is none. */
const char *project_note(const struct project *project, const char *name);
/* NULL removes it. */
MUST_USE bool project_set_note(const struct project *project, const char *name, const char *text,
                               struct err *err);
