/* --preset, --tier and --tiers. */
#pragma once

#include "cli/command.h"
#include "cli/mirrors/mirrors.h"

#define TIERS_FLAG \
    { \
        .name = "tiers", .value = "FILE", .help = "Take the tiers from this file" \
    }
#define GRANT_PRESET_FLAGS \
    {.name = "preset", \
     .value = "NAME|FILE", \
     .repeats = true, \
     .help = "Add a preset's rules (see 'preset list'); repeatable"}, \
        {.name = "tier", \
         .value = "TIER", \
         .help = "Add a set of presets: restricted, balanced or open"}, \
        TIERS_FLAG

MUST_USE bool grant_presets(struct args *args, struct policy_edit *edit, struct err *err);

/* Loads one as the user's machine completes it, and prints its warnings. */
MUST_USE bool preset_open(const struct mirrors *mirrors, const char *name_or_file,
                          struct preset *out, struct err *err);
/* For a policy that was written with built-in presets in it, as by `init`: adds the settings that
 * name their mirrors to the edit's `needs`. Its hosts stay as they are. */
void grant_mirror_settings(struct args *args, struct policy_edit *edit);
