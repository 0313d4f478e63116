#include "drivers/handover.h"

#include "base/passed_fds.h"

#include <errno.h>
#include <poll.h>

bool handover_send(int socket, struct str bytes, const int *fds, size_t count)
{
    return passed_fds_send(socket, bytes, fds, count) == (ssize_t)bytes.len;
}

void handover_refuse(int socket, const struct err *why)
{
    passed_fds_send(socket, str_from(why->text), NULL, 0);
}

void handover_await(int fd)
{
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;
}

bool handover_receive(int socket, void *bytes, size_t size, int *fds, size_t count, struct err *err)
{
    char got[sizeof err->text];
    struct passed_fds passed = {0};
    handover_await(socket);
    ssize_t length = passed_fds_receive(socket, got, sizeof got, &passed);
    if (length == (ssize_t)size && passed.count == count) {
        memcpy(bytes, got, size);
        memcpy(fds, passed.fds, count * sizeof *fds);
        return true;
    }
    bool is_refusal = length > 0 && !passed.count && !passed.lost;
    passed_fds_close(&passed);
    return is_refusal ? fail(err, "%.*s", (int)length, got)
                      : fail(err, "a process that builds the sandbox was killed; try again");
}
