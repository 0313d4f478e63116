/* Mints credentials and renews them ahead of their expiry, while the gateway runs. */
#pragma once

#include "gateway/providers.h"
#include "providers/profile_call.h"

extern const struct feature feature_refresh;

/* OAuth2's two, and a profile's function. */
bool refresh_supports(enum profile_strategy strategy);

/* The next three belong in a transaction that ends with secrets_commit, then refresh_review. */

/* For a new provider: reserves placeholders for what is yet to be minted, and starts the functions
 * that need no material. */
MUST_USE bool refresh_begin(struct gateway *gateway, const struct provider *provider,
                            struct err *err);
/* `material` is an object of text that has passed mint_check_material. It is due at once. */
MUST_USE bool refresh_configure(struct gateway *gateway, const struct provider *provider,
                                const char *key, yyjson_val *material, struct err *err);
/* After a change of its values, expiries or config. */
MUST_USE bool refresh_reschedule(struct gateway *gateway, const struct provider *provider,
                                 struct err *err);

/* Brings what is under way into line with the store. */
void refresh_review(struct gateway *gateway);

/* Is a value that this sandbox needs, and lacks, being minted? A push follows when that is over. */
bool refresh_holds_up(struct db *db, const char *sandbox_id);

/* ---- For the routes ---- */

MUST_USE bool refresh_start(struct gateway *gateway, struct err *err);
void refresh_stop(struct gateway *gateway);
/* As profile_call_start, with the provider's values added to the context. NULL on failure. */
struct profile_run *refresh_call(struct gateway *gateway, struct arena *arena,
                                 const struct provider *provider, enum profile_function function,
                                 struct json context, profile_done *done, void *owner,
                                 struct err *err);
/* Mints now, unless that is under way, and answers the request with refresh_describe or a 502. */
void refresh_rotate(struct request *request, const char *provider, const char *key);
/* Adds "credentials": the state of each, or of this key alone unless it is NULL. */
MUST_USE bool refresh_describe(struct request *request, const char *provider, const char *key);
