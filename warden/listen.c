#include "warden/listen.h"

#include "base/address.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>

/* Held only to be given up when descriptors run out. */
static int spare = -1;

static void keep_spare(int any_fd)
{
    if (spare < 0)
        spare = fcntl(any_fd, F_DUPFD_CLOEXEC, 0);
}

bool listen_on(struct loop *loop, struct watch *watch, int type, uint32_t address, uint16_t port,
               struct err *err)
{
    struct sockaddr_storage name;
    struct address local = address_from_v4(address);
    socklen_t length = address_to_socket(&local, port, &name);
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, length) < 0 ||
        (type == SOCK_STREAM && listen(fd, INT32_MAX) < 0) || !loop_watch(loop, watch, fd, EPOLLIN))
        return fail_errno(err, "cannot listen on port %u inside the fence", port);
    keep_spare(fd_take(&fd));
    return true;
}

int listen_accept(const struct watch *watch)
{
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        fd_close(&spare);
        fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
        fd_close(&fd);
        keep_spare(watch->fd);
    }
    return fd;
}
