/* The bytes of an archive, plain or compressed with gzip or zstd, and the digests of both forms.
 * It reads forward only, so the source may be a pipe. */
#pragma once

#include "base/err.h"
#include "base/str.h"
#include "drivers/image/content_id.h"

struct unpacker;

/* Borrows the descriptor. */
struct unpacker *unpacker_new(int fd);
void unpacker_free(struct unpacker **unpacker);
#define AUTO_UNPACKER CLEANUP(unpacker_free)

/* The next piece, which lasts until the next call; empty at the end. */
MUST_USE bool unpacker_next(struct unpacker *unpacker, struct str *piece, struct err *err);

/* Once the end has been seen: of the source as it is, and of what came out. */
void unpacker_digests(struct unpacker *unpacker, struct content_id *packed,
                      struct content_id *plain);
