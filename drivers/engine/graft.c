#include "drivers/engine/graft.h"

#include "base/file.h"
#include "drivers/engine/entry.h"
#include "drivers/fence/identity.h"
#include "drivers/fence/mounts.h"
#include "drivers/handover.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Gives a descriptor, or -1. */
typedef int graft_step(const int *entry, int tree, struct err *err);

/* In a child, as there is no way back out of a user namespace. */
static int visit(const int *entry, graft_step *step, int tree, struct err *err)
{
    int ends[2] = {-1, -1}, result = -1;
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (child == 0) {
        if (setns(entry[ENTRY_USERS], CLONE_NEWUSER) < 0)
            err_set_errno(err, "cannot enter the container, which must run on this host as you");
        else
            result = step(entry, tree, err);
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

static int clone_root(const int *entry, int unused, struct err *err)
{
    (void)unused;
    AUTO_CLOSE int root =
        setns(entry[ENTRY_MOUNTS], CLONE_NEWNS) < 0 ? -1 : open("/", O_PATH | O_CLOEXEC);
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

static int replace_root(const int *entry, int tree, struct err *err)
{
    /* The network first: the container's own /proc/sys is read-only. */
    if (setns(entry[ENTRY_NETWORK], CLONE_NEWNET) < 0) {
        err_set_errno(err, "cannot enter the container's network");
        return -1;
    }
    if (!identity_prepare_network(err))
        return -1;
    if (setns(entry[ENTRY_MOUNTS], CLONE_NEWNS) == 0 && pivot(tree))
        return tree;
    err_set_errno(err, "cannot give the container its files");
    return -1;
}

int graft_take_root(const int *entry, struct err *err)
{
    return visit(entry, clone_root, -1, err);
}

bool graft_give_root(const int *entry, int tree, struct err *err)
{
    AUTO_CLOSE int root = visit(entry, replace_root, tree, err);
    return root >= 0;
}
