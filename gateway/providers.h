/* Providers as the store has them (docs/providers.md). */
#pragma once

#include "gateway/secrets.h"
#include "providers/profile.h"

enum { PROVIDER_VALUES_MAX = 32, PROVIDER_CONFIG_MAX = 64, PROVIDER_VALUE_BYTES_MAX = 64 << 10 };

struct provider_value {
    const char *key;
    struct str sealed;   /* empty until it is minted */
    uint64_t expires_ms; /* since the epoch; 0 for never */
};

struct provider {
    int64_t row; /* orders them by creation */
    const char *name, *type;
    bool global_profile;
    yyjson_val *config, *labels; /* objects of text */
    uint64_t created_ms, resource_version;
    ARRAY_OF(struct provider_value) values;
    struct profile profile; /* after provider_resolve */
};

extern const struct feature feature_providers;

/* Records live in the arena. If there is none by that name, out->name is NULL. */
MUST_USE bool provider_find(struct db *db, struct arena *arena, const char *name,
                            struct provider *out, struct err *err);
/* The first one after `row`. */
MUST_USE bool provider_next(struct db *db, struct arena *arena, int64_t row, struct provider *out,
                            struct err *err);
/* Fills in its profile. */
MUST_USE bool provider_resolve(struct gateway *gateway, struct arena *arena,
                               struct provider *provider, struct err *err);
/* Finds it and resolves it; its absence is a failure. */
MUST_USE bool provider_load(struct gateway *gateway, struct arena *arena, const char *name,
                            struct provider *out, struct err *err);
/* The same for the path's {provider}, with a refusal. */
MUST_USE bool provider_of_request(struct request *request, struct provider *out);

/* NULL if it has none under that key. */
const struct provider_value *provider_value(const struct provider *provider, const char *key);
/* Likewise, under any of the credential's variables. */
const struct provider_value *provider_value_for(const struct provider *provider,
                                                const struct profile_credential *credential);
/* NULL if its profile has none for that key. */
const struct profile_credential *provider_credential(const struct provider *provider,
                                                     const char *key);
/* The key under which a credential is stored, given one of its variables or its name. The error
 * does not quote `given`, which may be a secret typed in the wrong place. */
MUST_USE bool provider_key(const struct provider *provider, const char *given, const char **key,
                           struct err *err);
/* Adds "credentials" to a script's context, which must be in an arena that is wiped. */
MUST_USE bool provider_add_secrets(struct gateway *gateway, struct arena *arena,
                                   const struct provider *provider, struct json context,
                                   struct err *err);

/* These four belong in a transaction that ends with secrets_commit. */

/* Checks and stores the body of a POST /v1/providers, in place of any of its name. Tells nobody. */
MUST_USE bool providers_stage(struct request *request, struct fields *record, struct provider *out);
/* Inserts or replaces all but the values. */
MUST_USE bool provider_store(struct db *db, const struct provider *provider, struct err *err);
/* Sets a value; with `aliases`, also under the other variables of its credential that the record
 * has, so that none keeps the old one. */
MUST_USE bool provider_store_value(struct gateway *gateway, const struct provider *provider,
                                   const char *key, struct str value, uint64_t expires_ms,
                                   bool aliases, struct err *err);
/* For the key and its aliases. `time` ends in NUL: RFC 3339, or ms since the epoch, or 0. */
MUST_USE bool provider_store_expiry(struct db *db, const struct provider *provider, const char *key,
                                    struct str time, struct err *err);

/* Adds what the API shows of it, which is never a value. */
void provider_describe(const struct provider *provider, struct json out);
