#include "warden/unix_census.h"

#include "base/file.h"
#include "base/mem.h"
#include "warden/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum { REPLY_SIZE = 32768, MOUNTS_SIZE_MAX = 16 << 20, KERNEL_MINOR_BITS = 20 };

/* The census gives a file system's own device, which on btrfs and overlays stat() does not. */
static dev_t file_system_device(int fd)
{
    char entry[32];
    (void)snprintf(entry, sizeof entry, "/proc/self/fdinfo/%d", fd);
    long wanted = proc_number(AT_FDCWD, entry, "mnt_id", 10);
    AUTO_BUF struct buf mounts = {0};
    struct err ignored;
    if (wanted < 0 || !file_read("/proc/self/mountinfo", MOUNTS_SIZE_MAX, &mounts, &ignored))
        return 0;

    struct str rest = buf_str(&mounts), line, id, parent, high, low;
    uint64_t number, major_number, minor_number;
    while (str_next(&rest, '\n', &line))
        if (str_next(&line, ' ', &id) && str_to_u64(id, INT32_MAX, &number) &&
            number == (uint64_t)wanted && str_next(&line, ' ', &parent) &&
            str_next(&line, ':', &high) && str_to_u64(high, UINT32_MAX, &major_number) &&
            str_next(&line, ' ', &low) && str_to_u64(low, UINT32_MAX, &minor_number))
            return makedev((unsigned)major_number, (unsigned)minor_number);
    return 0;
}

/* Takes the next netlink message or attribute, whose length counts its header. */
static struct str take_item(struct str *rest, size_t length, size_t header)
{
    struct str body = str_skip(str_head(*rest, length), header);
    *rest = str_skip(*rest, NLMSG_ALIGN(size_max(length, header)));
    return body;
}

static bool is_bound_to(struct str message, int fd, const struct stat *file)
{
    struct str rest = str_skip(message, sizeof(struct unix_diag_msg));
    struct nlattr attribute;
    struct unix_diag_vfs bound;
    while (rest.len >= sizeof attribute) {
        memcpy(&attribute, rest.ptr, sizeof attribute);
        struct str value = take_item(&rest, attribute.nla_len, sizeof attribute);
        if (attribute.nla_type != UNIX_DIAG_VFS || value.len < sizeof bound)
            continue;
        memcpy(&bound, value.ptr, sizeof bound);
        dev_t device = makedev(bound.udiag_vfs_dev >> KERNEL_MINOR_BITS,
                               bound.udiag_vfs_dev & ((1U << KERNEL_MINOR_BITS) - 1));
        return bound.udiag_vfs_ino == (uint32_t)file->st_ino &&
               (device == file->st_dev || device == file_system_device(fd));
    }
    return false;
}

static int open_census(void)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = AF_UNIX, .udiag_states = UINT32_MAX, .udiag_show = UDIAG_SHOW_VFS},
    };
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return fd < 0 || send(fd, &request, sizeof request, 0) < 0 ? -1 : fd_take(&fd);
}

int unix_census_has(int fd, const struct stat *file)
{
    AUTO_CLOSE int census = open_census();
    if (census < 0)
        return -errno;
    AUTO_FREE char *reply = mem_resize(NULL, REPLY_SIZE, 1);
    for (;;) {
        ssize_t got = recv(census, reply, REPLY_SIZE, 0);
        if (got < 0)
            return -errno;
        struct nlmsghdr header;
        for (struct str rest = {reply, (size_t)got}; rest.len >= sizeof header;) {
            memcpy(&header, rest.ptr, sizeof header);
            struct str message = take_item(&rest, header.nlmsg_len, sizeof header);
            int status = 0;
            if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) {
                memcpy(&status, message.ptr, size_min(message.len, sizeof status));
                return status < 0 ? -EOPNOTSUPP : 0; /* no unix_diag in this kernel */
            }
            if (is_bound_to(message, fd, file))
                return 1;
        }
    }
}
