/* Reads the fence's /proc. These return -1 with errno set; descriptors close on exec. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

/* Opens /proc/PID/entry; an empty entry gives the folder. */
int proc_open(pid_t pid, const char *entry, int flags);

/* The next process in an open /proc, or 0 at the end and for NULL. */
pid_t proc_next(DIR *processes);

/* The process or thread that was started last, which may be gone. */
pid_t proc_newest(void);

/* The number after "\nKey:" near the start of a file like status or fdinfo/N, below `folder`. */
long proc_number(int folder, const char *file, const char *key, int base);
