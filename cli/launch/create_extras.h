/* What `sandbox create` takes for limits, uploads and forwards (docs/access.md). */
#pragma once

#include "cli/command.h"
#include "drivers/spec.h"

/* Reads --cpu and --memory, and checks the form of the rest. A failure is a usage error. */
MUST_USE bool create_extras_read(const struct args *args, struct spec_limits *limits,
                                 struct err *err);
/* Before the sandbox is made: can each --upload be read, and --forward be listened on? */
MUST_USE bool create_extras_check(struct args *args, struct err *err);
/* Once it is Ready: carries out --upload (with --no-git-ignore) and --forward. */
MUST_USE bool create_extras_apply(struct args *args, const char *sandbox, struct err *err);
