/* Asks the kernel (sock_diag) which files the Unix sockets of this network namespace are bound to.
 * Paths would not do, since a workload can rename another socket into its own one's place. */
#pragma once

#include <sys/stat.h>

/* Was the socket file open as `fd` bound inside the fence? 1, 0, or -errno. */
int unix_census_has(int fd, const struct stat *file);
