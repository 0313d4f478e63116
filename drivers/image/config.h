/* What an image asks of its sandbox, read in one way whoever holds the image. All of it is a
 * stranger's text. Results live in the arena. */
#pragma once

#include "base/json.h"

#define IMAGE_POLICY_FILE "/etc/openshell/policy.yaml"

enum { IMAGE_TEXT_MAX = 4 << 20 }; /* of a manifest, a configuration or a file read here */

/* How to read the image's own files. */
struct image_files {
    /* Appends a regular file of at most IMAGE_TEXT_MAX bytes, following links within the image.
     * That it is absent is no failure. */
    bool (*read)(const struct image_files *files, const char *path, struct buf *out, bool *found,
                 struct err *err);
};

struct image_config {
    uint32_t uid, gid;      /* of its USER; 0 for root or none */
    const char *user;       /* that user's name; NULL if it has none that is plain */
    const char *const *env; /* its ENV, without reserved names; ends with NULL */
};

/* `config` has the members User and Env, as in an OCI configuration and in the Engine API; it may
 * be NULL. Fails if USER names someone whom the image's /etc/passwd or /etc/group lacks. */
MUST_USE bool image_config_read(struct arena *arena, yyjson_val *config,
                                const struct image_files *files, struct image_config *out,
                                struct err *err);

/* The image's policy as YAML with every rule marked public_only; empty if it has none. Fails if it
 * is invalid, cannot be enforced, steers a key or has Lua. Call it only if no other policy takes
 * precedence. */
MUST_USE bool image_policy(struct arena *arena, const struct image_files *files, struct str *yaml,
                           struct err *err);
