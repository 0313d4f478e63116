#include "drivers/home_links.h"

#include "base/buf.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>

static int lock(const char *home, int how)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "%s.links", home);
    AUTO_CLOSE int fd = open(buf_cstr(&path), O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && flock(fd, how) == 0 ? fd_take(&fd) : -1;
}

int home_links_keep(const char *home)
{
    return lock(home, LOCK_SH);
}

int home_links_claim(const char *home)
{
    return lock(home, LOCK_EX | LOCK_NB);
}
