/* Secrets as the store holds them: sealed, each for one provider and key. The key file is read for
 * each use, so the gateway does not keep it in memory. */
#pragma once

#include "gateway/gateway.h"

/* In the state folder. */
#define SECRETS_KEY_FILE "credentials.key"

struct secret_name {
    enum { SECRET_VALUE, SECRET_MATERIAL } kind;
    const char *provider, *key;
};

/* Refuses a key other than that of the secrets already stored. With none, it makes a missing one.
 */
MUST_USE bool secret_seal(struct gateway *gateway, struct arena *arena, struct secret_name name,
                          struct str plain, struct str *sealed, struct err *err);
/* Wipe the arena afterwards. An empty `sealed` gives an empty secret, and needs no key. */
MUST_USE bool secret_open(struct gateway *gateway, struct arena *arena, struct secret_name name,
                          struct str sealed, struct str *plain, struct err *err);

/* Commits a change that may have replaced or deleted secrets, and leaves no trace of those. */
MUST_USE bool secrets_commit(struct db_transaction *change, struct err *err);
/* Its second half, after a commit that was another's to make. */
void secrets_forget_replaced(struct db *db);
