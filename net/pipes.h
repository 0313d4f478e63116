/* A stream over two descriptors, such as a process's stdin and stdout. SIGPIPE must be ignored. */
#pragma once

#include "base/loop.h"
#include "net/stream.h"

struct pipes {
    int input, output; /* pipes or sockets, which become non-blocking */
    int companion;     /* -1, or a descriptor that is closed with the stream */
};

/* Takes all three, even on failure (NULL). */
struct stream *pipes_stream(struct loop *loop, struct pipes pipes, struct err *err);
