#include "drivers/git/barrier.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A lease cannot be renewed while the file is open, so a new file takes its place. */
static int arm(const struct barrier *barrier)
{
    AUTO_CLOSE int fd = open(barrier->spare, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    bool armed = fd >= 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
                 rename(barrier->spare, barrier->stored) == 0;
    return armed ? fd_take(&fd) : -1;
}

void barrier_start(struct barrier *barrier, struct tree *tree)
{
    const struct spec_entry *tools = spec_entry_around(tree->spec, BARRIER_PATH);
    *barrier = (struct barrier){
        .stored = tree_stored(tree, tools, BARRIER_PATH),
        .spare = "next-barrier", /* in the store, out of the fence's sight */
        .holding = -1,
    };
    barrier->armed = arm(barrier);
}

bool barrier_has_arrivals(const struct barrier *barrier)
{
    return barrier->armed >= 0 && fcntl(barrier->armed, F_GETLEASE) != F_WRLCK;
}

void barrier_gather(struct barrier *barrier, uint64_t now_ms)
{
    if (barrier->holding >= 0 || !barrier_has_arrivals(barrier))
        return;
    barrier->holding = barrier->armed;
    barrier->holding_since_ms = now_ms;
    barrier->armed = arm(barrier);
}

void barrier_release(struct barrier *barrier)
{
    fd_close(&barrier->holding);
}
