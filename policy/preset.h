/* A preset: a named set of network rules that is layered over a policy. docs/presets.md has the
 * format. Everything lives in the arena that it was read into. */
#pragma once

#include "policy/edit.h"

enum { PRESET_ENDPOINTS_MAX = 1000 };

struct preset {
    struct position at;
    uint32_t version;
    struct policy_preset about;         /* the name is never empty */
    ARRAY_OF(struct policy_rule) rules; /* each has its `preset` and `file` */
    const char *file;
    bool built_in;
    struct str warnings; /* whole lines, ready for stderr */
};

/* The built-in ones, as "one|other". */
#define PRESET_NAMES "pypi|npm|cargo|go|apt|github|huggingface|brew"

/* One that does not name itself is named after the file. */
MUST_USE bool preset_parse(struct arena *arena, const char *file, struct str text,
                           struct preset *out, struct err *err);
/* A built-in name, or a file if it has a '/' or a '.'. No configured mirror is in it yet. */
MUST_USE bool preset_load(struct arena *arena, const char *name_or_file, struct preset *out,
                          struct err *err);
/* A text that preset_parse reads back. */
struct str preset_yaml(const struct preset *preset, struct arena *arena);
void preset_json(const struct preset *preset, struct json out);

/* Lets the first rule read from one more place, and with `git` fetch from it. `host` is spelled
 * like a struct host. */
void preset_add_mirror(struct arena *arena, struct preset *preset, struct str host, uint16_t port,
                       bool git);
/* Takes away all that is not known to only read. False if there was nothing to take. */
bool preset_keep_to_reading(struct arena *arena, struct preset *preset);

/* Appends the preset's rules, but for those that the draft has from it already. A key that is taken
 * gets a number. Rules that came from no preset are never changed: an endpoint that could not stand
 * beside one of theirs is left out, with a note. Fails if that leaves none. */
MUST_USE bool policy_edit_add_preset(struct policy_edit *edit, const struct preset *preset,
                                     struct err *err);
/* False if no rule came from it. */
bool policy_edit_remove_preset(struct policy_edit *edit, struct str name);
/* Removes the rules of that name, then adds these where the first of them stood. */
MUST_USE bool policy_edit_renew_preset(struct policy_edit *edit, const struct preset *preset,
                                       struct err *err);
