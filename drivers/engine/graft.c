#include "drivers/engine/graft.h"

#include "base/file.h"
#include "drivers/engine/entry.h"
#include "drivers/fence/identity.h"
#include "drivers/fence/mounts.h"
#include "drivers/handover.h"
#include "drivers/keeper/keeper.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct graft {
    const int *entry;
    int tree; /* for replace_root, like the next */
    bool low_ports;
};

/* Gives a descriptor, or -1. */
typedef int graft_step(const struct graft *graft, struct err *err);

/* In a child, as there is no way back out of a user namespace. */
static int visit(const struct graft *graft, graft_step *step, struct err *err)
{
    int ends[2] = {-1, -1}, result = -1;
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (child == 0) {
        if (setns(graft->entry[ENTRY_USERS], CLONE_NEWUSER) < 0)
            err_set_errno(err, "cannot enter the container, which must run on this host as you");
        else
            result = step(graft, err);
        if (result < 0 || !handover_send(ends[1], STR("."), &result, 1))
            handover_refuse(ends[1], err);
        _exit(EXIT_SUCCESS);
    }
    AUTO_CLOSE int ours = ends[0];
    fd_close(&ends[1]);
    if (child < 0) {
        err_set_errno(err, "cannot enter the container");
        return -1;
    }
    bool done = handover_receive(ours, &(char){0}, 1, &result, 1, err);
    waitpid(child, NULL, 0);
    return done ? result : -1;
}

static int clone_root(const struct graft *graft, struct err *err)
{
    AUTO_CLOSE int root =
        setns(graft->entry[ENTRY_MOUNTS], CLONE_NEWNS) < 0 ? -1 : open("/", O_PATH | O_CLOEXEC);
    int copy = root < 0 ? -1 : mount_clone(root, MOUNT_WRITABLE);
    if (copy < 0)
        err_set_errno(err, "cannot reach the container's files");
    return copy;
}

/* The tree must first be mounted somewhere, and every container has this folder. */
static bool pivot(int tree)
{
    AUTO_CLOSE int place = open("/dev", O_PATH | O_CLOEXEC);
    return place >= 0 && mount_attach(tree, place) && fchdir(tree) == 0 &&
           mount("/proc", "proc", NULL, MS_BIND | MS_REC, NULL) == 0 &&
           syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0;
}

static int replace_root(const struct graft *graft, struct err *err)
{
    /* The network first: the container's own /proc/sys is read-only. */
    if (setns(graft->entry[ENTRY_NETWORK], CLONE_NEWNET) < 0) {
        err_set_errno(err, "cannot enter the container's network");
        return -1;
    }
    if (!identity_prepare_network(graft->low_ports, err))
        return -1;
    if (setns(graft->entry[ENTRY_MOUNTS], CLONE_NEWNS) == 0 && pivot(graft->tree))
        return graft->tree;
    err_set_errno(err, "cannot give the container its files");
    return -1;
}

int graft_take_root(const int *entry, struct err *err)
{
    return visit(&(struct graft){.entry = entry}, clone_root, err);
}

bool graft_start_warden(int keeper, int entry_socket, const int *entry, bool low_ports)
{
    struct err err;
    uint32_t shown[2];
    int given[KEEPER_HANDED_COUNT];
    if (!handover_receive(keeper, shown, sizeof shown, given, ARRAY_LEN(given), &err))
        return false;
    const int fds[ENTRY_START_FD_COUNT] = {[ENTRY_CHANNEL] = given[KEEPER_HANDED_CHANNEL],
                                           [ENTRY_COMPLAINTS] = given[KEEPER_HANDED_COMPLAINTS]};
    const struct graft graft = {entry, given[KEEPER_HANDED_TREE], low_ports};
    AUTO_CLOSE int root = visit(&graft, replace_root, &err);
    bool started =
        root >= 0 && (handover_send(entry_socket, (struct str){(const char *)shown, sizeof shown},
                                    fds, ARRAY_LEN(fds)) ||
                      fail(&err, "the container was stopped from outside"));
    if (!started)
        dprintf(given[KEEPER_HANDED_COMPLAINTS], "%s\n", err.text);
    for (size_t i = 0; i < ARRAY_LEN(given); i++)
        fd_close(&given[i]);
    return started;
}

int graft_open_memory_events(int cgroups)
{
    int fd = openat(cgroups, "memory.events", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? openat(cgroups, "memory/memory.oom_control", O_RDONLY | O_CLOEXEC) : fd;
}
