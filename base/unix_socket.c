#include "base/unix_socket.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 4096, CONNECT_SECONDS = 10 };

static bool address_of(int folder, const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t room = sizeof address->sun_path;
    if ((size_t)snprintf(address->sun_path, room, "%s/%s", fd_name(folder).text, name) < room)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static bool peer_is_us(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
        return true;
    errno = EPERM;
    return false;
}

int unix_listen(int folder, const char *name)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || !address_of(folder, name, &address))
        return -1;
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return -1;
    /* The file takes its mode from the socket, so it is never open to others. */
    if (fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, BACKLOG) < 0)
        return -1;
    return fd_take(&fd);
}

static bool limit_sending(int fd, time_t seconds)
{
    struct timeval limit = {.tv_sec = seconds};
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0;
}

int unix_connect(int folder, const char *name)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !address_of(folder, name, &address) || !limit_sending(fd, CONNECT_SECONDS))
        return -1;
    while (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        if (errno != EINTR)
            return -1;
    return limit_sending(fd, 0) && peer_is_us(fd) ? fd_take(&fd) : -1;
}

int unix_accept(int listener)
{
    for (;;) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 || peer_is_us(fd))
            return fd;
        close(fd);
    }
}
