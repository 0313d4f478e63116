#include "base/executable.h"

#include "base/file.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <unistd.h>

bool executable_is_gone(void)
{
    char path[PATH_MAX];
    ssize_t len = readlink(OWN_EXECUTABLE, path, sizeof path);
    return len > 0 && str_ends((struct str){path, (size_t)len}, STR(" (deleted)"));
}

size_t executable_loaded_size(void)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives it as a number
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    size_t size = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
        size = size_max(size, segments[i].p_offset + segments[i].p_filesz);
    return size;
}

bool executable_copy(int to)
{
    AUTO_CLOSE int from = open(OWN_EXECUTABLE, O_RDONLY | O_CLOEXEC);
    ssize_t count = from < 0 ? -1 : 1;
    for (size_t left = executable_loaded_size(); left && count > 0; left -= (size_t)count)
        count = sendfile(to, from, NULL, left);
    return count > 0;
}
