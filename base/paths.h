/* Where the user's home and Ultari's state are. Nothing here creates a folder. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

/* $HOME if it is absolute, else the account's home folder, else NULL. */
const char *paths_user_home(void);

/* The absolute path of the state folder: $ULTARI_HOME, else $XDG_STATE_HOME/ultari, else
 * ~/.local/state/ultari. Links in it are not resolved. */
MUST_USE bool paths_state(struct arena *arena, const char **out, struct err *err);

/* The folder that holds each sandbox's own. */
MUST_USE bool paths_sandboxes(struct arena *arena, const char **out, struct err *err);

/* The folder of one sandbox's log and files. The name must be a lower-case DNS label. */
MUST_USE bool paths_sandbox(struct arena *arena, const char *name, const char **out,
                            struct err *err);
/* A descriptor of that folder, or -1 with errno too. */
int paths_open_sandbox(const char *name, struct err *err);
