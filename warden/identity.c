#include "warden/identity.h"

#include "base/file.h"
#include "base/inode.h"
#include "base/msg_network.h"
#include "warden/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPARENT_TRIES = 8 };

/* The kernel marks a file that has been removed or replaced, such as a program that updated itself,
 * with a suffix. A file may also really have such a name, and then keeps it. */
static struct str without_deleted_mark(const char *path, const struct stat *file)
{
    struct str name = str_from(path);
    const struct str mark = STR(" (deleted)");
    struct stat named;
    if (!str_ends(name, mark) || (lstat(path, &named) == 0 && inode_eq(&named, file)))
        return name;
    return str_head(name, name.len - mark.len);
}

/* Path, identity and contents all come from one descriptor, so they agree whatever is renamed. */
static bool add_executable(struct identity *identity, int process)
{
    AUTO_CLOSE int fd = openat(process, "exe", O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return false;
    char path[PATH_MAX];
    ssize_t length = readlink(fd_name(fd).text, path, sizeof path);
    if (length <= 0 || (size_t)length == sizeof path)
        return false;
    path[length] = '\0';

    *ARENA_PUSH(&identity->arena, identity->caller.chain, identity->caller.depth) =
        (struct executable){
            .path = arena_str(&identity->arena, without_deleted_mark(path, &file)),
            .identity = file_identity_of(&file),
            .fd = fd_take(&fd),
        };
    return true;
}

/* The /proc folder of the parent, or -1 at the warden. If the child still has that parent once the
 * folder is open, the pid was not reused in between. */
static int open_parent(int child)
{
    long parent = proc_number(child, "status", "PPid", 10);
    for (int i = 0; i < REPARENT_TRIES && parent > 0 && parent != getpid(); i++) {
        AUTO_CLOSE int folder = proc_open((pid_t)parent, "", O_PATH);
        long before = parent;
        parent = proc_number(child, "status", "PPid", 10);
        if (parent == before)
            return fd_take(&folder);
    }
    return -1;
}

/* The warden's helpers are forks of it. Usually they cannot even be read, not being dumpable. */
static bool runs_our_executable(int process)
{
    struct stat theirs, ours;
    return fstatat(process, "exe", &theirs, 0) == 0 && stat("/proc/self/exe", &ours) == 0 &&
           inode_eq(&theirs, &ours);
}

/* One that cannot be read, such as one that is exiting, is passed over. */
static void add_ancestors(struct identity *identity, int process)
{
    AUTO_CLOSE int ancestor = open_parent(process);
    for (int level = 1; ancestor >= 0 && level < CALLER_MAX_DEPTH; level++) {
        if (!runs_our_executable(ancestor))
            add_executable(identity, ancestor);
        int next = open_parent(ancestor);
        fd_close(&ancestor);
        ancestor = next;
    }
}

void identity_read(struct identity *identity, const struct call *call)
{
    AUTO_CLOSE int thread = proc_open(call->thread, "", O_PATH);
    long pid = proc_number(thread, "status", "Tgid", 10);
    if (pid < 0)
        return;
    /* `ultari tunnel` has no name of its own: it speaks for whoever started it. */
    if (runs_our_executable(thread) || add_executable(identity, thread))
        add_ancestors(identity, thread);
    /* An exec by another thread ends this one before it changes the executable, so a call that
     * still waits proves that neither an exec nor a reused pid came between. */
    if (call_is_waiting(call))
        identity->caller.pid = (uint32_t)pid;
    else
        identity_free(identity);
}

void identity_free(struct identity *identity)
{
    msg_caller_close(&identity->caller);
    arena_free(&identity->arena);
    identity->caller = (struct caller){0};
}
