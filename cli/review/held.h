/* The changes that `run --review` holds back (docs/review.md), and what the files here share.
 *
 *     store.c    the review's folder (drivers/review.h), its locks and its list
 *     survey.c   makes the list, by walking the layers and not the checkout
 *     census.c   which names the host had when the run began
 *     screen.c   what must never reach the host
 *     sides.c    one path on the host and in the layer
 *     land.c     writes to the host
 *     patch.c    a unified diff
 *
 * The list is saved once the sandbox has ended. Applying never changes a layer: it only takes what
 * has landed off the list, so it can be cut short at any moment and repeated. */
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"
#include "drivers/git/layout.h"

#include <sys/stat.h>

struct held_layer {
    const char *root;
    int host, upper; /* the former is -1 if the folder is gone */
    const char **guarded;
    size_t guarded_count;
};

struct held_denial {
    const char *folder;
    const struct glob *below;
};

/* One version of the host's file. Zeroed means absent. */
struct held_stamp {
    uint64_t mode, inode, size, modified_ns, changed_ns;
};

enum held_bar {
    BAR_NONE,
    BAR_GUARDED,
    BAR_DENIED,
    BAR_GIT,
    BAR_SPECIAL,
    BAR_COUNT,
};

struct held_change {
    const char *path; /* on the host */
    size_t layer;
    struct held_stamp before; /* the host's, when the list was made */
    mode_t mode;              /* the sandbox's; 0 for a removal */
    bool in_git;
    enum git_role role; /* if in_git */
    enum held_bar bar;
    bool raced; /* the host changed it while the sandbox ran */

    /* Not saved. */
    bool chosen, settled;
    bool may_be_removed; /* the host lacks the file, and changed its folder during the run */
};

struct held {
    struct arena *arena;
    const char *name, *path;
    int folder, claim;
    bool running; /* so the list is provisional */

    uint64_t since_ns;
    const char *workdir;
    struct held_layer *layers;
    size_t layer_count;
    struct held_denial *denials;
    size_t denial_count;

    /* What is in a folder comes after its making and before its removal. */
    struct held_change *changes;
    size_t count;
    struct map by_path;
};

/* store.c */
void held_close(struct held *held);
#define AUTO_HELD(held, in) \
    CLEANUP(held_close) struct held held = {.arena = (in), .folder = -1, .claim = -1}

/* Fails if changes wait under the name. */
MUST_USE bool held_check_free(struct arena *arena, const char *name, struct err *err);
/* For a run, which counts as running until `claim` is closed. */
MUST_USE bool held_create(struct held *held, const char *name, struct err *err);
/* Takes the lock, unless it is `running`. */
MUST_USE bool held_open(struct held *held, const char *name, struct err *err);
MUST_USE bool held_load(struct held *held, struct err *err);
/* Forgets the settled changes; with none left, it removes the review. */
MUST_USE bool held_save(struct held *held, struct err *err);
MUST_USE bool held_remove(struct held *held, struct err *err);
/* In order, then NULL. */
MUST_USE bool held_names(struct arena *arena, const char ***out, struct err *err);
/* From the work directory, if it lies there. */
const char *held_shown(const struct held *held, const struct held_change *change);

/* survey.c */
MUST_USE bool held_survey(struct held *held, struct err *err);

/* census.c. A layer does not tell a new file from one that was renamed over the host's. */
/* Before the run: records a bounded number of names, from the top down. */
MUST_USE bool census_take(const struct held *held, const char *workdir, struct err *err);
/* Sets `raced` where may_be_removed is set, unless the name is known to be new. */
void census_find_removals(struct held *held);

/* screen.c */
/* Is the folder, after any part of the changes, one that git would take for its own? */
bool screen_is_repository(int upper, int host);
/* Sets in_git, role and bar, given those of the folder that holds it. */
void screen_change(const struct held *held, const struct held_change *folder, int upper,
                   bool is_repository, struct held_change *change);
const char *screen_reason(enum held_bar bar);
/* Must it be written by way of screen_git_text? */
bool screen_is_rewritten(const struct held_change *change);
/* What the host may have in place of `trusted`; *dropped gets the names of settings left out. */
MUST_USE bool screen_git_text(enum git_role role, struct str text, struct str trusted,
                              struct buf *out, struct buf *dropped);

/* sides.c. Nothing follows a link. Calls that fail set errno. */
struct sides {
    int host, upper; /* the folders; each may be -1 */
    const char *name;
};
struct sides sides_open(const struct held *held, const struct held_change *change);
void sides_close(struct sides *sides);
#define AUTO_SIDES CLEANUP(sides_close)

struct held_stamp side_stamp(int folder, const char *name);
/* A file's bytes or a link's target; nothing for a folder, or if it is absent. */
MUST_USE bool side_read(int folder, const char *name, size_t limit, struct buf *out);
/* Has the host what the change would give it? */
bool sides_agree(const struct sides *sides, const struct held_change *change);
bool held_changed_since(const struct held *held, struct held_stamp stamp);

/* land.c */
enum held_state {
    HELD_READY,
    HELD_CONFLICT,
    HELD_BARRED,
    HELD_MOOT, /* the host has it already, or newer notes of its own git's */
};
enum held_state held_state_of(const struct held *held, const struct held_change *change);
/* Writes the chosen changes that are not barred, and marks them settled. A conflict stops it,
 * unless `force` is set. */
MUST_USE bool held_land(struct held *held, bool force, struct err *err);

/* patch.c: git's format. With `raw`, the contents are not made safe for a terminal. */
MUST_USE bool held_patch(const struct held *held, const struct held_change *change, bool raw,
                         struct buf *out, struct err *err);
