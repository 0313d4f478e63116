/* The flags that open paths and credential groups for one sandbox. */
#pragma once

#include "cli/command.h"
#include "policy/edit.h"

#define GRANT_PATH_FLAGS \
    {.name = "read", \
     .value = "PATH", \
     .repeats = true, \
     .help = "Let it read this path; repeatable"}, \
    { \
        .name = "write", .value = "PATH", .repeats = true, \
        .help = "Let it change this path; repeatable" \
    }
#define GRANT_GROUP_FLAG \
    { \
        .name = "grant", .value = "GROUP", .repeats = true, \
        .help = "Let it read a group of credentials, such as ssh or aws; repeatable" \
    }

/* Apart from launch_policy_add(), since `policy explain` asks questions with flags of these names.
 * If either was given, releases *policy and puts the result in its place. */
MUST_USE bool grant_paths(struct args *args, const struct policy **policy, bool *changed,
                          struct err *err);
MUST_USE bool grant_groups(struct args *args, struct policy_edit *edit, struct err *err);
/* The path that --read or --write means; NULL if it cannot be told. */
const char *grant_absolute(struct arena *arena, const char *typed);
