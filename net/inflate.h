/* zlib's decoder, with its state in an arena, where it can be wiped. */
#pragma once

#include "base/mem.h"

#include <zlib.h>

/* `z` must be zeroed, and needs no inflateEnd. `window_bits` is as for inflateInit2. */
void inflate_start(z_stream *z, struct arena *arena, int window_bits);
