/* The gateway's link to the supervisor of each running sandbox. It keeps the stored phase true,
 * and pushes the configuration on attaching and on each gateway_reconfigure. Other features hear
 * of it through `configured` and `phase_changed` in their struct feature. */
#pragma once

#include "gateway/sandboxes.h"

/* Is the sandbox running, or being launched? If so, it will answer a change of configuration or
 * change its phase. */
bool link_exists(const char *sandbox_id);
/* The supervisor's process id as it sees it; 0 if none is attached. */
uint32_t link_supervisor(const char *sandbox_id);

enum link_sync { SYNC_NOT_RUNNING, SYNC_PENDING, SYNC_LOADED, SYNC_FAILED };
/* How it stands with the latest configuration. *error is empty but for SYNC_FAILED. */
enum link_sync link_sync(const char *sandbox_id, const char **error);

/* The serial of the next configuration that it is sent; 0 if it is not running. */
uint64_t link_next_serial(const char *sandbox_id);
/* What the queue notes of a sandbox's floods. Both are times of the loop, and start at 0. */
struct link_pace {
    uint64_t paced_until; /* its proposals */
    uint64_t quiet_until; /* the log's notices of dropped drafts */
};
/* Needs a link to exist. */
struct link_pace *link_pace(const char *sandbox_id);
/* Dropped if no supervisor is attached. */
void link_send(const char *sandbox_id, uint16_t type, wire_layout *layout, const void *message);
/* Is so much unsent that a large message should wait, if it can? */
bool link_is_congested(const char *sandbox_id);

/* Attaches to each sandbox that the store calls running, and records the end of those that are not.
 */
MUST_USE bool links_start(struct gateway *gateway, struct err *err);
/* Sandboxes keep running. */
void links_stop(void);
/* With NULL, to all. */
void links_push(struct gateway *gateway, const char *sandbox_id);

/* A supervisor is about to be launched for the record's generation. */
void link_expect(struct gateway *gateway, const struct sandbox_record *record);
/* The launcher has finished or died, so the supervisor listens or never will. `failure` is what
 * the launcher said, or NULL. */
void link_launched(const char *sandbox_id, const char *token, const char *failure);
/* Records the end of a supervisor that has gone, if the news is still on its way. */
void link_refresh(const char *sandbox_id);

/* The rest need a link to exist. */

/* Asks the supervisor to end, and kills it if it does not. The phase says what is to follow. */
void link_stop(const char *sandbox_id);

enum link_goal { LINK_UNTIL_READY, LINK_UNTIL_ENDED, LINK_UNTIL_DELETED };
/* Defers the request. The first two goals are answered with the sandbox. */
void link_await(const char *sandbox_id, struct request *request, enum link_goal goal);
