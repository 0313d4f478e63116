/* Descriptors, whole files and paths. These calls block. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

/* Closes *fd unless it is negative, and sets it to -1. Preserves errno. */
void fd_close(int *fd);
#define AUTO_CLOSE CLEANUP(fd_close)

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* The name under /proc that opens the descriptor's file anew. */
struct fd_name {
    char text[32];
};
struct fd_name fd_name(int fd);

/* How many bytes wait in a pipe or socket; 0 if it cannot say. */
size_t fd_unread(int fd);

/* These set errno when they fail. */
MUST_USE bool fd_set_nonblocking(int fd);
/* Waits even if fd is non-blocking. */
MUST_USE bool fd_write_all(int fd, struct str bytes);
/* Appends up to the end of input; EFBIG past `limit` bytes. */
MUST_USE bool fd_read_all(int fd, size_t limit, struct buf *out);
/* Closes every descriptor from `first` up, except the `count` in `keep`. */
void fd_close_others(int first, const int *keep, size_t count);
/* Starts a session, with /dev/null as its standard streams and no other descriptor but those kept.
 */
MUST_USE bool process_detach(const int *keep, size_t count);
/* Lets this process, and those it starts, open as many as the hard limit allows. */
void fd_raise_limit(void);

/* Appends the file's contents. On failure errno is set too. */
MUST_USE bool file_read(const char *path, size_t limit, struct buf *out, struct err *err);
/* Makes the folder and its missing parents. */
MUST_USE bool dir_create(const char *path, mode_t mode, struct err *err);

/* Is path the folder itself or below it? Compares absolute, normalised names only. */
bool path_within(struct str path, struct str folder);
