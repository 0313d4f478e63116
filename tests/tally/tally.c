#include "tests/tally/tally.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

void *tally_map(void *place, size_t len)
{
    const char *path = getenv("ULTARI_TALLY");
    AUTO_CLOSE int fd = open(path ? path : TALLY_PATH, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    int flags = place ? MAP_SHARED | MAP_FIXED : MAP_SHARED;
    void *mapped = mmap(place, len, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (mapped == MAP_FAILED && place)
        abort(); /* what was there may be gone */
    return mapped == MAP_FAILED ? NULL : mapped;
}
