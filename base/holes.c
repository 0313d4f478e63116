#include "base/holes.h"

#include <errno.h>
#include <unistd.h>

bool holes_skip(int fd, off_t size, off_t *start, off_t *end)
{
    off_t data = lseek(fd, *start, SEEK_DATA);
    if (data < 0 && errno == ENXIO)
        return false;
    *start = data < 0 ? *start : data;
    off_t hole = lseek(fd, *start, SEEK_HOLE);
    *end = hole > *start && hole < size ? hole : size;
    return *start < size;
}

uint64_t holes_size(int fd, const struct stat *status)
{
    if (!holes_are_possible(status))
        return 0;
    off_t offset = lseek(fd, 0, SEEK_CUR), left = status->st_size;
    for (off_t at = 0, end; holes_skip(fd, status->st_size, &at, &end); at = end)
        left -= end - at;
    lseek(fd, offset, SEEK_SET);
    return (uint64_t)left;
}
