/* What holds on every command line: the flags that may stand anywhere, and the flags and commands
 * of OpenShell that are left out. A command's own flag or subcommand of the same name wins. */
#pragma once

#include "cli/command.h"

/* Also lists the refused flags. */
extern const struct flag global_flags[];

/* Why this word is refused after the command of this name; NULL if it is merely unknown. */
const char *globals_refusal(const char *parent, const char *word);

/* Refuses flags, and failing those OPENSHELL_* variables, that mean another gateway or workspace:
 * going on would act on the wrong sandboxes. */
MUST_USE bool globals_check(const struct args *args, struct err *err);
MUST_USE bool globals_check_gateway(const char *name, struct err *err);
