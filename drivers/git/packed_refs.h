/* Joins two changes to one packed-refs file. No I/O. */
#pragma once

#include "base/buf.h"

/* Where both sides gave a ref a new value, the sandbox's is kept under this prefix. */
#define GIT_RESCUED "refs/rescued/"

/* Appends `host` with the changes from `base` to `inner`. Returns how many refs were rescued. */
size_t git_merge_packed_refs(struct str base, struct str inner, struct str host, struct buf *out);
