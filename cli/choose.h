/* What a command line leaves unsaid: which sandbox, and whether the user is sure. */
#pragma once

#include "cli/command.h"

/* `given` unless it is NULL; else the sandbox used last, which is announced on stderr. */
MUST_USE bool choose_sandbox(struct arena *arena, const char *given, const char **name,
                             struct err *err);
/* Makes it the one used last: on creating it, connecting to it, or running a command in it. */
void choose_remember(const char *name);
/* If it is the one used last, then none is. */
void choose_forget(const char *name);

/* For a command with the operand [NAME] and the switch --global, which gives NULL. Returns an exit
 * code, 0 to go on. */
MUST_USE int choose_scope(struct args *args, const char **name, struct err *err);

/* For a command that takes one policy, as its operand or with --policy. */
MUST_USE bool choose_policy_file(const struct args *args, const char **file, struct err *err);

/* Is there a terminal to ask on? */
bool choose_can_ask(void);
/* Asks there, on one line. An empty answer means `usually`, and the end of input no. */
bool choose_ask(const char *question, bool usually);

/* True with --yes, or if the user agrees at the terminal. `action` reads like "delete the global
 * policy". */
MUST_USE bool choose_confirm(const struct args *args, const char *action, struct err *err);
