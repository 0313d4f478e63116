#include "cli/access/feedback.h"

#include "base/file.h"
#include "base/inode.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

static bool leads_to(int folder, const char *name, const struct stat *wanted)
{
    struct stat found;
    return fstatat(folder, name, &found, 0) == 0 && inode_eq(&found, wanted);
}

static bool feeds_back(const char *process, const struct stat *pipe, const struct stat *file)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%.32s/fd", process);
    DIR *fds = opendir(path);
    if (!fds)
        return false;
    bool found = false;
    if (leads_to(dirfd(fds), "1", pipe))
        for (const struct dirent *fd; !found && (fd = readdir(fds));)
            found = leads_to(dirfd(fds), fd->d_name, file);
    closedir(fds);
    return found;
}

bool feedback_exists(int pipe, int file)
{
    struct stat from, to;
    DIR *processes = fstat(pipe, &from) == 0 && fstat(file, &to) == 0 ? opendir("/proc") : NULL;
    if (!processes)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(processes));)
        found = ascii_is_digit(entry->d_name[0]) && feeds_back(entry->d_name, &from, &to);
    closedir(processes);
    return found;
}
