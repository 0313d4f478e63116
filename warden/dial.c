#include "warden/dial.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "base/msg_network.h"

#include <errno.h>

static int start_connecting(const struct msg_dial *dial)
{
    /* The proxy serves the workload alone. */
    if (!address_is_loopback(&dial->address) || dial->port == CAPTURE_PROXY_PORT)
        return -1;
    struct sockaddr_storage name;
    socklen_t length = address_to_socket(&dial->address, dial->port, &name);
    AUTO_CLOSE int fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&name, length) < 0 && errno != EINPROGRESS))
        return -1;
    return fd_take(&fd);
}

bool dial_inside(struct channel *supervisor, struct wire *w)
{
    struct msg_dial dial = {0};
    if (!wire_decode(w, msg_dial_layout, &dial))
        return false;
    fd_close(&dial.socket);
    dial.socket = start_connecting(&dial);
    channel_send(supervisor, MSG_ACCESS_DIAL, msg_dial_layout, &dial);
    fd_close(&dial.socket);
    return true;
}
