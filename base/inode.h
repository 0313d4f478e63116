/* Whether two names or descriptors lead to one file. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool inode_eq(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* False if either cannot be examined. */
static inline bool inode_of_fds_eq(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && inode_eq(&first, &second);
}
