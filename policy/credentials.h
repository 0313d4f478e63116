/* Where tools keep credentials, by group, and the files that programs on the host obey. Each place
 * is named from a home folder. One in .config, .local/share or .cache moves with its XDG variable
 * as well. */
#pragma once

#include "base/mem.h"

/* The logins of the agents that run outside. */
#define AGENTS_GROUP "agents"

struct credential_place {
    const char *group;
    const char *name;
    bool folder;
    /* Optional: a variable that moves it. The place is then its value, or `below` that. */
    const char *variable, *below;
};

/* Those of one group are next to each other. Ends with a NULL group. */
extern const struct credential_place credential_places[];
/* Their `group` is "". */
extern const struct credential_place startup_places[];

bool credential_group_exists(struct str name);
/* "ssh, aws, ...". */
const char *credential_group_names(struct arena *arena);
