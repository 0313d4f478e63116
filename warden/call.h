/* A system call that seccomp holds until the warden answers. The caller may die at any moment and
 * its pid be reused, so what is read about it counts only if call_is_waiting() holds afterwards.
 * Results follow the kernel's custom: an error is -errno. */
#pragma once

#include "base/loop.h"

#include <limits.h>
#include <sys/types.h>

/* One job's notification descriptor. It outlives the job while a call refers to it. */
struct notifier;

struct call {
    struct notifier *notifier;
    uint64_t id;
    pid_t thread;
    int number;
    uint64_t args[6];
};

/* The handler must see that the call is answered exactly once, now or later; a copy serves. */
typedef void call_handler(void *owner, const struct call *call);

/* Takes over a notification descriptor and closes it when its last process has ended. */
void calls_serve(struct loop *loop, int fd, call_handler *handler, void *owner);

void call_answer(const struct call *call, long result);
/* Answers by letting the kernel run the call. It reads the arguments afresh, and another thread
 * may have changed them: use this only where any arguments would be safe. */
void call_continue(const struct call *call);

bool call_is_waiting(const struct call *call);

/* Copy from and to the caller's memory: 0, or an error. */
MUST_USE int call_read(const struct call *call, uint64_t address, void *bytes, size_t size);
MUST_USE int call_write(const struct call *call, uint64_t address, const void *bytes, size_t size);

MUST_USE int call_read_path(const struct call *call, uint64_t address, char path[PATH_MAX]);

/* An O_PATH descriptor for what the caller means by `path`, relative to its own descriptor `folder`
 * or AT_FDCWD. An empty path gives that itself. `flags` may hold O_NOFOLLOW. */
MUST_USE int call_open(const struct call *call, int folder, const char *path, int flags);
/* Our own descriptor for the file that the first argument names. */
MUST_USE int call_take_fd(const struct call *call);
/* Gives the caller a copy of fd and returns its number there, which is `place` unless that is -1.
 */
MUST_USE int call_give_fd(const struct call *call, int fd, int place, bool close_on_exec);
