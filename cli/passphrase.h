/* A passphrase, from the terminal or a file: never from an argument, which others can see. */
#pragma once

#include "base/buf.h"
#include "cli/command.h"

#define PASSPHRASE_FLAG \
    { \
        .name = "passphrase-file", .value = "FILE", \
        .help = "Take the passphrase from its first line, and do not ask" \
    }

/* `out` should be a secret buffer. A new passphrase must be long enough, and is asked for twice. */
MUST_USE bool passphrase_read(const struct args *args, bool is_new, struct buf *out,
                              struct err *err);
