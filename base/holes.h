/* The holes of a sparse file, which cost its maker nothing and its reader all their size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Moves *start to the next data before `size`, and sets *end to where that stops. False if there
 * is none. Changes the file's offset. */
bool holes_skip(int fd, off_t size, off_t *start, off_t *end);

/* False for most files, at no cost. Also true of one that the file system has compressed. */
static inline bool holes_are_possible(const struct stat *status)
{
    return status->st_blocks < status->st_size / 512;
}

/* Their size together. Keeps the file's offset. */
uint64_t holes_size(int fd, const struct stat *status);
