#include "cli/access/listener.h"

#include "base/file.h"

int listener_open(struct address address, uint16_t *port)
{
    struct sockaddr_storage name;
    socklen_t length = address_to_socket(&address, *port, &name);
    AUTO_CLOSE int fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&name, length) == 0 && listen(fd, INT32_MAX) == 0 &&
        getsockname(fd, (struct sockaddr *)&name, &length) == 0 &&
        address_from_socket(&name, length, &address, port))
        return fd_take(&fd);
    return -1;
}
