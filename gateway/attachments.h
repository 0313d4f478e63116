/* The providers that are attached to sandboxes, and what those get from them. Every change to a
 * policy, provider or profile is checked here before it is committed, so what is stored composes.
 */
#pragma once

#include "base/msg_link.h"
#include "gateway/providers.h"

enum { ATTACHMENTS_MAX = 32 };

extern const struct feature feature_attachments;

/* Both lists end with NULL. Providers are in the order of their attaching. */
MUST_USE bool attachments_providers(struct db *db, struct arena *arena, const char *sandbox_id,
                                    const char *const **names, struct err *err);
/* The sandboxes that use a provider. Runs that have ended do not. */
struct provider_user {
    const char *id, *name;
};
MUST_USE bool attachments_users(struct db *db, struct arena *arena, const char *provider,
                                const struct provider_user **users, struct err *err);

/* Inside a transaction. Attaching one again changes nothing. */
MUST_USE bool attachments_add(struct db *db, const char *sandbox_id, const char *const *names,
                              struct err *err);

/* Do these providers exist, and fit the policy (see compose_check)? */
MUST_USE bool attachments_check(struct gateway *gateway, const char *const *names,
                                const struct policy *own, struct err *err);
/* The same for a sandbox's, and its saved policy if `own` is NULL. */
MUST_USE bool attachments_check_sandbox(struct gateway *gateway, const char *sandbox_id,
                                        const struct policy *own, struct err *err);
/* The same for each sandbox that uses this provider. */
MUST_USE bool attachments_check_users(struct gateway *gateway, const char *provider,
                                      struct err *err);
/* The same for each provider of this type, whose profile has changed. */
MUST_USE bool attachments_check_type(struct gateway *gateway, const char *type, struct err *err);
/* Can their values be read? Ask before a sandbox comes to depend on them. */
MUST_USE bool attachments_check_values(struct gateway *gateway, const char *const *names,
                                       struct err *err);

/* Appends the rules of the sandbox's providers to *policy, its own. */
MUST_USE bool attachments_add_rules(struct gateway *gateway, struct arena *arena,
                                    const char *sandbox_id, struct str *policy, struct err *err);

/* Sets the keyring and the script host of a message that has its policy. The caller wipes the
 * arena and closes the host. A value that cannot be read is left out, and logged. */
MUST_USE bool attachments_configure(struct gateway *gateway, struct arena *arena,
                                    const char *sandbox_id, struct msg_configure *message,
                                    struct err *err);

/* Pushes to each sandbox that uses the provider, and logs `what` there. `failure` may be NULL. */
void attachments_announce(struct gateway *gateway, const char *provider, const char *what,
                          const char *failure);
