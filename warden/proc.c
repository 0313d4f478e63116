#include "warden/proc.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int proc_open(pid_t pid, const char *entry, int flags)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
    return open(path, flags | O_CLOEXEC);
}

pid_t proc_next(DIR *processes)
{
    uint64_t pid;
    for (struct dirent *entry; processes && (entry = readdir(processes));)
        if (str_to_u64(str_from(entry->d_name), INT32_MAX, &pid))
            return (pid_t)pid;
    return 0;
}

pid_t proc_newest(void)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, BUFSIZ, &text))
        return -1;
    struct str line = str_trim(buf_str(&text));
    uint64_t newest;
    if (str_to_u64(str_skip(line, str_find_last(line, ' ') + 1), INT32_MAX, &newest))
        return (pid_t)newest;
    errno = ENODATA;
    return -1;
}

long proc_number(int folder, const char *file, const char *key, int base)
{
    AUTO_CLOSE int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    char text[512];
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (got < 0)
        return -1;
    text[got] = '\0';
    /* The kernel escapes newlines in a process's name, so the name cannot forge a key. */
    char label[32];
    int length = snprintf(label, sizeof label, "\n%s:", key);
    const char *found = strstr(text, label);
    if (!found) {
        errno = ENODATA;
        return -1;
    }
    return strtol(found + length, NULL, base);
}
