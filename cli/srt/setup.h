/* One settings file of srt, applied to this host and the current directory (docs/srt.md). */
#pragma once

#include "policy/srt/translate.h"
#include "supervisor/supervisor.h"

#define SRT_SETTINGS_NAME ".srt-settings.json"
#define SRT_TEMPORARY "/tmp/claude"

/* A list that grows in an arena. Zeroed means empty. */
struct names {
    struct str *items;
    size_t count;
};

struct srt_setup {
    struct arena *arena; /* holds secrets, so wipe it */
    const char *file;    /* absolute; NULL for the defaults */
    const char *cwd, *home;
    struct srt_settings settings;
    struct names hidden;   /* the paths of masked files that are denied instead */
    struct names replaced; /* NAME=VALUE for masked variables, and NAME for those to leave out */
    struct supervisor_extras extras;
    struct srt_fixed fixed;
};

/* setup.c */

/* Reads `file` or, with NULL, the user's own if there is one. Warnings go to stderr. */
MUST_USE bool srt_load(struct arena *arena, const char *file, struct srt_setup *out,
                       struct err *err);
/* The absolute form of a path in the settings, with no dot parts. */
const char *srt_absolute(const struct srt_setup *setup, struct str path);

static inline void names_add(struct arena *arena, struct names *names, struct str name)
{
    *ARENA_PUSH(arena, names->items, names->count) = name;
}

/* files.c */

/* Fills setup->fixed. `temporary` is a folder to make writable besides, or NULL. */
MUST_USE bool srt_list_files(struct srt_setup *setup, const char *temporary, struct err *err);
/* By the settings' own lists; a built-in protection may still apply. */
bool srt_denies_reading(const struct srt_setup *setup, const char *path);
bool srt_allows_writing(const struct srt_setup *setup, const char *path);

/* protected.c */

/* Adds the paths of the names that srt always keeps read-only. Those in the current directory need
 * not exist; those below it are sought to the settings' depth. */
void srt_find_protected(const struct srt_setup *setup, struct names writable, struct names *out);

/* masks.c */

/* Reads the credentials' files and variables, and fills `hidden`, `replaced` and `extras`. */
MUST_USE bool srt_mask(struct srt_setup *setup, struct err *err);

/* environment.c */

/* The workload's, ending with NULL. It then changes this process's own, for the supervisor. */
const char *const *srt_environment(const struct srt_setup *setup, const char *temporary);

/* control.c */

MUST_USE bool srt_control_check(int fd, struct err *err);
/* Forks a process that makes each line of `fd` the sandbox's network policy. Gives its id, or -1.
 * If it cannot go on while lines may still come, it kills this process, and so the sandbox. */
pid_t srt_control_start(const struct srt_setup *setup, const char *sandbox, int fd,
                        struct err *err);
void srt_control_stop(pid_t pid);
