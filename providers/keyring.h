/* The credentials of one sandbox. The gateway encodes them from the attached providers; the
 * supervisor decodes them into a keyring, which never changes and is replaced whole. */
#pragma once

#include "base/wire.h"
#include "providers/profile.h"

/* ---- In the gateway ---- */

struct keyring_value {
    struct str key; /* one of the profile's variables, or the name of a credential that has none */
    struct str value;    /* empty if it is yet to be minted: it has its placeholder all the same */
    uint64_t expires_ms; /* since the epoch; 0 for never */
};

struct keyring_source {
    struct str name; /* the provider's */
    /* Random, and made anew each time that the provider is attached to a sandbox. Placeholders
     * depend on this and on no value, so they outlive rotation but not a detach. */
    struct str attachment;
    const struct profile *profile; /* resolved */
    struct str config;             /* a JSON object, or empty */
    ARRAY_OF(struct keyring_value) values;
};

/* Appends what keyring_decode reads; make `out` a secret buffer. A profile without endpoints is
 * bound where the effective `policy` has a credential_binding to it, and otherwise gives no
 * placeholders. */
void keyring_encode(struct buf *out, const struct keyring_source *sources, size_t count,
                    const struct policy *policy);

/* ---- In the supervisor ---- */

struct keyring_binding {
    struct policy_pattern host, path;
    uint16_t port; /* 0 for any */
};

struct keyring_provider {
    struct str name;
    ARRAY_OF(struct profile_pair) env;   /* placeholders, the profile's own, and files' paths */
    ARRAY_OF(struct profile_pair) files; /* by path under SETUP_FILES_FOLDER */
    /* If it has a `sign` function, which needs a script host. */
    struct str script, script_file;
    struct str context; /* as JSON: see profile_context */
    bool sign_body;
};

struct keyring_key {
    uint32_t provider; /* its place in keyring.providers */
    struct str name, variable, placeholder, value;
    uint64_t expires_ms;
    enum profile_auth auth_style;
    struct str place; /* the header's name, the query parameter or the path template */
    ARRAY_OF(struct keyring_binding) bindings;
};

struct keyring {
    ARRAY_OF(struct keyring_provider) providers;
    ARRAY_OF(struct keyring_key) keys;
    /* Rotated or detached, and never sent again; but a server may still echo them. Newest first. */
    ARRAY_OF(struct keyring_key) retired;
    uint64_t generation; /* one more than that of the keyring before it */
    struct arena arena;
};

wire_layout keyring_layout;

/* Copies all it needs. Empty input gives an empty keyring. `previous` may be NULL. */
MUST_USE bool keyring_decode(struct str encoded, const struct keyring *previous,
                             struct keyring **out, struct err *err);
/* Appends one encoded keyring that has the providers and keys of both. False if either is unsound.
 */
MUST_USE bool keyring_join(struct buf *out, struct str first, struct str second);
/* Wipes it. NULL is ignored. */
void keyring_free(struct keyring *keyring);

/* The attached key with this placeholder, or NULL. */
const struct keyring_key *keyring_find(const struct keyring *keyring, struct str placeholder);

enum keyring_reach {
    KEY_UNBOUND,
    KEY_BOUND_BY_WILDCARD,
    KEY_BOUND_BY_NAME,
};

/* `path` is canonical; an empty one stands for any. */
enum keyring_reach keyring_reach(const struct keyring_key *key, const struct host *host,
                                 uint16_t port, struct str path);

/* Is any attached key bound to this host and port? */
bool keyring_covers(const struct keyring *keyring, const struct host *host, uint16_t port);

static inline bool keyring_is_mask(const struct keyring_key *key)
{
    return key->auth_style >= AUTH_MASK;
}

/* Has it a value that has not expired? */
bool keyring_is_live(const struct keyring_key *key);
