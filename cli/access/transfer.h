/* The host's half of an upload (docs/access.md). */
#pragma once

#include "base/err.h"
#include "base/mem.h"

struct upload {
    const char *local;
    const char *destination; /* NULL for the work directory */
    bool no_git_ignore;
};

/* Is there something to upload by that name? */
MUST_USE bool upload_check(struct arena *arena, const struct upload *upload, struct err *err);
MUST_USE bool upload_to(struct arena *arena, const char *sandbox, const struct upload *upload,
                        struct err *err);
