/* An agent's request to run one command with one more path or credential group (docs/advisor.md).
 * It is a chunk of STAGE_COMMAND, whose `rule` is the request as JSON. Only a person approves it,
 * and that changes no policy: the command runs once, in a sibling sandbox. */
#pragma once

#include "gateway/queue_review.h"
#include "gateway/sandboxes_spec.h"
#include "policy/risk.h"

/* queue_command.c */

/* Checks the agent's body, and fills in what a chunk asks for. It looks at no path that the agent
 * names, so a refusal tells nothing about the host. */
MUST_USE bool command_read(struct footing *footing, const struct sandbox_spec *spec,
                           struct str body, struct chunk *out, struct err *err);
/* Adds the note that each has. False if it cannot run as things stand. */
MUST_USE bool command_assess(struct footing *footing, const struct chunk *chunk, struct risk *risk,
                             struct err *why);
/* What `ultari sandbox sibling` reads on its standard input. */
MUST_USE bool command_write_order(struct footing *footing, const struct chunk *chunk,
                                  struct buf *out, struct err *err);

/* queue_sibling.c. Output may hold secrets, so it is kept in memory only. */

MUST_USE bool sibling_has_room(const char *sandbox_id, struct err *err);
/* A failure becomes the command's result. */
void sibling_start(struct gateway *gateway, const struct chunk *chunk, struct str order);
/* Tells the supervisor how the chunk stands, with the result if there is one. */
void sibling_send(const struct chunk *chunk, uint64_t ticket);
/* Ends a sandbox's commands and forgets their results; with NULL, those of all. */
void siblings_end(const char *sandbox_id);
