/* A descriptor opened for reading still lets the file's owner change its mode and times, or open
 * it anew for writing through /proc. One on a read-only mount does not. */
#pragma once

/* Opens the same regular file again, at the same offset, through a read-only mount of it alone.
 * Returns -1 if that cannot be done, as for a deleted file. */
int readonly_reopen(int fd);
