/* Reads a package client's own configuration, if no workload can have written it. */
#pragma once

#include "base/buf.h"
#include "cli/mirrors/mirrors.h"

/* False, with a note, if the path or a link on the way to it is where the workload can write. */
bool config_is_trusted(const struct mirrors *mirrors, const char *path);
/* False if it is missing; with a note, if it is not trusted or cannot be read. */
bool config_read(const struct mirrors *mirrors, const char *path, struct buf *text);
/* Runs a client for what it prints: from /, and by trusted folders of PATH alone. */
bool config_ask(const struct mirrors *mirrors, const char *const *command, struct buf *answer);

enum config_syntax {
    CONFIG_LINES, /* KEY=VALUE */
    CONFIG_INI,   /* also KEY: VALUE, and an indented line goes on with the value */
    CONFIG_TOML,
};

struct config_setting {
    struct str section; /* its heading, with the brackets; empty before the first */
    size_t instance;    /* tells apart the tables of a [[list]]; else 0 */
    struct str key;     /* dotted, for a member of an inline table */
    struct str value;   /* as written, without comments */
};

/* Calls `take` for each setting, which lives in the arena. What it does not understand is passed
 * over. */
void config_parse(struct arena *arena, struct str text, enum config_syntax syntax,
                  void (*take)(void *context, const struct config_setting *setting), void *context);
