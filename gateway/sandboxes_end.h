/* What becomes of a sandbox once it has no supervisor. */
#pragma once

#include "gateway/sandboxes.h"

struct sandbox_end {
    /* Why there is none, if the caller knows; afterwards why it never got to Ready, or NULL. */
    const char *failure;
    /* NULL, or a request to delete it, which is taken on success. */
    struct request *deleter;
};

/* Stores the phase that its outcome calls for, or deletes it. Old runs are pruned. */
MUST_USE bool sandbox_end(struct gateway *gateway, struct arena *arena,
                          struct sandbox_record *record, struct sandbox_end *end, struct err *err);
