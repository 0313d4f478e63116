#include "base/caller.h"

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

struct file_identity file_identity_of(const struct stat *file)
{
    return (struct file_identity){file->st_dev, file->st_ino, (uint64_t)file->st_size,
                                  nanoseconds(file->st_mtim), nanoseconds(file->st_ctim)};
}

bool file_has_identity(int fd, const struct file_identity *identity)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    struct file_identity now = file_identity_of(&status);
    return str_eq(file_identity_str(&now), file_identity_str(identity));
}
