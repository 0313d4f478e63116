/* The kernel's random bytes. */
#pragma once

#include <stdlib.h>
#include <sys/random.h>

/* At most 256 bytes, which the kernel never cuts short. */
static inline void random_fill(void *bytes, size_t len)
{
    if (getrandom(bytes, len, 0) != (ssize_t)len)
        abort();
}
