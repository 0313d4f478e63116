/* A temporary folder with all that `doctor verify` needs: the decoy files that probe.h lists, the
 * mocks, a policy, a profile, and a state folder of its own. */
#pragma once

#include "base/mem.h"
#include "cli/verify/mocks.h"

#define PROFILE_FILE "../profile.yaml"
#define PROFILE_ID "verify"

/* Zeroed means none. */
struct stage {
    bool remote; /* set by the caller */
    const char *path;
    struct mocks mocks;
};

/* Changes to its work directory, and points this process's environment at its state and decoys.
 * Call stage_remove even if it fails. */
MUST_USE bool stage_build(struct stage *stage, struct arena *arena, struct err *err);
/* In a remote sandbox, from the targets in hexadecimal. Changes to its work directory. */
MUST_USE bool stage_build_afar(const char *hex);
MUST_USE bool stage_remove(struct stage *stage, struct err *err);
