#include "base/passed_fds.h"

#include "base/file.h"

#include <errno.h>
#include <sys/socket.h>

#ifndef SCM_PIDFD
#define SCM_PIDFD 4
#endif

/* With room for the credentials and time stamps that a socket's other holder may have asked for. */
union control {
    char bytes[CMSG_SPACE(sizeof(int) * PASSED_FDS_MAX) + 256];
    struct cmsghdr head;
};

ssize_t passed_fds_send(int socket, struct str bytes, const int *fds, size_t count)
{
    if (count > PASSED_FDS_MAX) {
        errno = EINVAL;
        return -1;
    }
    union control control = {{0}};
    struct iovec data = {(void *)bytes.ptr, bytes.len};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (count) {
        socklen_t size = (socklen_t)(count * sizeof *fds);
        control.head.cmsg_level = SOL_SOCKET;
        control.head.cmsg_type = SCM_RIGHTS;
        control.head.cmsg_len = (socklen_t)CMSG_LEN(size);
        memcpy(control.bytes + CMSG_LEN(0), fds, size);
        message.msg_control = &control;
        message.msg_controllen = (socklen_t)CMSG_SPACE(size);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_fds(struct passed_fds *passed, int type, struct str data)
{
    if (type != SCM_RIGHTS && type != SCM_PIDFD)
        return;
    for (int fd; data.len >= sizeof fd; data = str_skip(data, sizeof fd)) {
        memcpy(&fd, data.ptr, sizeof fd);
        if (type == SCM_RIGHTS && passed->count < PASSED_FDS_MAX)
            passed->fds[passed->count++] = fd;
        else
            fd_close(&fd);
    }
}

ssize_t passed_fds_receive(int socket, void *bytes, size_t size, struct passed_fds *passed)
{
    union control control = {{0}};
    struct iovec data = {bytes, size};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    passed->count = 0;
    passed->lost = got >= 0 && (message.msg_flags & MSG_CTRUNC);

    struct str rest = {control.bytes, got < 0 ? 0 : message.msg_controllen};
    for (struct cmsghdr head; rest.len >= sizeof head;
         rest = str_skip(rest, CMSG_ALIGN((size_t)head.cmsg_len))) {
        memcpy(&head, rest.ptr, sizeof head);
        if (head.cmsg_level == SOL_SOCKET)
            take_fds(passed, head.cmsg_type, str_skip(str_head(rest, head.cmsg_len), sizeof head));
    }
    return got;
}

void passed_fds_close(struct passed_fds *passed)
{
    for (size_t i = 0; i < passed->count; i++)
        fd_close(&passed->fds[i]);
    passed->count = 0;
}
