/* What `docker login` or `podman login` has saved for a registry. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

/* All empty if there is none. */
struct login {
    struct str basic;         /* USER:PASSWORD */
    struct str refresh_token; /* in its place, for OAuth */
};

/* Runs the credential helper that the file names, if any. The arena should be wiped. */
MUST_USE bool login_find(struct arena *arena, const char *registry, struct login *out,
                         struct err *err);
