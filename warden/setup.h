/* The warden's side of the setup messages: the workload's Landlock rules, and how paths resolve
 * inside the fence. */
#pragma once

#include "base/msg_setup.h"

struct setup;

/* Opens each rule's path, once, before any workload can move it, and proves that a ruleset can
 * be built. The result borrows nothing and lives as long as the process; NULL on failure. */
MUST_USE struct setup *setup_open(const struct msg_setup *message, struct err *err);

/* A close-on-exec ruleset for landlock_enforce(), which the caller owns; -1 on failure. Those of
 * the job's standard streams that are regular files may be opened again, as /dev/stdout does, in
 * the mode they have. It uses the descriptors from setup_open: call it before closing them. */
MUST_USE int setup_ruleset(const struct setup *setup, const int stdio[3], struct err *err);

/* Answers a MSG_SETUP_RESOLVE on the channel. False if it is malformed. */
MUST_USE bool setup_resolve(struct channel *channel, struct wire *w);

/* What setup_resolve says of one path. The strings live in the arena. */
struct resolved_path setup_resolve_path(struct arena *arena, const char *path);
