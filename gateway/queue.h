/* The approval queue (docs/approval.md), and what its files share.
 *
 *     queue_intake.c   a supervisor's denials and proposals become chunks
 *     queue_judge.c    the mode and the hooks speak first
 *     queue.c          a verdict is carried out
 *     queue_command.c  a command that needs one more path
 *     queue_sibling.c  it runs
 *     queue_news.c     everyone hears of it
 *     queue_upkeep.c   pending chunks follow the policy, and temporary rules end
 *     queue_routes.c   the API */
#pragma once

#include "base/event.h"
#include "gateway/queue_command.h"

extern const struct feature feature_queue;

/* Takes a message of base/msg_queue.h. False if it is malformed. */
MUST_USE bool queue_on_message(struct gateway *gateway, const char *sandbox_id, uint16_t type,
                               struct wire *w);

/* A pending chunk, checked but not stored. */
MUST_USE bool queue_draft(struct footing *footing, const struct msg_denial *denial,
                          struct chunk *out, struct err *err);

/* ---- Verdicts ---- */

struct verdict {
    const char *by;        /* "user", "auto", "hook:NAME" or BY_GATEWAY */
    const char *hook_hash; /* or NULL */
    const char *reason;    /* of a rejection */

    /* Of an approval. */
    struct draft_terms terms;
    const char *token; /* of what was reviewed; NULL if that is the chunk as it was made */
    /* Unless a person speaks, the findings and notes that may be there; ends with NULL. */
    const char *const *accepted;
    const char *mode_scope; /* likewise, where the mode was set: "gateway" or "sandbox" */

    /* The outcome. */
    const char *policy_hash;
    unsigned refusal; /* after a failure, the HTTP status that fits it */
};

/* Each commits, logs and announces it, and keeps *chunk up to date. An approval spends the footing.
 */
MUST_USE bool queue_approve(struct footing *footing, struct chunk *chunk, struct verdict *verdict,
                            struct err *err);
MUST_USE bool queue_reject(struct gateway *gateway, struct chunk *chunk,
                           const struct verdict *verdict, struct err *err);
/* Checks a pending or rejected chunk again, and rejects a pending one that has become needless. */
MUST_USE bool queue_recheck(struct footing *footing, struct chunk *chunk, struct review *out,
                            struct err *err);

/* The two halves of approving a rule, so that many can make one revision. */
struct approval {
    struct chunk chunk;
    struct policy_rule rule;
    struct event event;
};
struct approvals {
    struct approval *items;
    size_t count;
};
/* The review must have passed review_check. */
struct approval queue_prepare(struct arena *arena, const struct chunk *chunk,
                              const struct verdict *verdict, const struct review *review);
/* All of them, of which there is at least one, or none. */
MUST_USE bool queue_save(struct footing *footing, struct approvals *all, struct verdict *verdict,
                         struct err *err);

/* ---- The mode and the hooks ---- */

/* Might they now say something else of it than they have? */
MUST_USE bool judge_is_news(struct db *db, const struct chunk *chunk, bool *news, struct err *err);
/* Hears the sandbox's chunks that were saved with `deciding`. */
void judge_wake(struct gateway *gateway, const char *sandbox_id);
MUST_USE bool judges_start(struct gateway *gateway, struct err *err);
void judges_stop(void);

/* ---- News ---- */

/* Tells those who watch, and unless it is "created" or "updated", the supervisor. */
void news_announce(const struct chunk *chunk, const char *event);
/* Answers a supervisor, or with ticket 0 tells it. */
void news_send(const struct chunk *chunk, uint64_t ticket);
/* Turns the request into a stream. A NULL id watches every sandbox. */
MUST_USE bool news_watch(struct request *request, const char *sandbox_id);
void news_end_watches(const char *sandbox_id);

/* ---- Upkeep ---- */

/* The policy or settings have changed: of one sandbox or, with NULL, of all. */
void upkeep_due(struct gateway *gateway, const char *sandbox_id);
/* Does now some of the checking that is due, newest first. */
void upkeep_catch_up(struct gateway *gateway);
void upkeep_start(struct gateway *gateway);
void upkeep_stop(struct gateway *gateway);
