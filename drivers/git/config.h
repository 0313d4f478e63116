/* Reads and edits git's configuration format, as git-config(1) describes it. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/mem.h"

enum { GIT_CONFIG_MAX = 4 << 20 };

struct git_setting {
    /* As `git config --list` shows it: only a subsection keeps its case. For a section's header it
     * ends with the last dot. */
    struct str key;
    struct str name;   /* the key's last part, as it is spelled */
    const char *value; /* NULL for a header, and for a key with no "=" */
    size_t start, end; /* in the text */
};

/* Zeroed means empty. */
struct git_config {
    struct str text; /* borrowed */
    struct git_setting *items;
    size_t count;
};

/* False if git would refuse the text, or if its versions could differ on what it says. */
MUST_USE bool git_config_parse(struct arena *arena, struct str text, struct git_config *out);
/* The last value, or NULL. */
const char *git_config_get(const struct git_config *config, const char *key);

struct git_config_judge {
    /* May the key have this value, or lose it? */
    bool (*allows)(void *context, const struct git_setting *setting, bool removed);
    void (*refused)(void *context, struct str key);
    void *context;
};

/* Appends `onto` with each change from `before` to `after` that the judge allows. All else in it
 * stays, comments too, and no byte of `after` is copied unquoted. */
void git_config_merge(const struct git_config *before, const struct git_config *after,
                      const struct git_config *onto, const struct git_config_judge *judge,
                      struct buf *out);
