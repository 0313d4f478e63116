#include "supervisor/discard.h"

#include "base/file.h"
#include "base/mem.h"

#include <errno.h>
#include <unistd.h>

struct source {
    struct list_link link;
    struct discard *discard;
    struct watch watch;
};

static void source_free(struct source *source)
{
    list_remove(&source->discard->sources, &source->link);
    loop_close(source->discard->loop, &source->watch);
    free(source);
}

static void on_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    char bytes[16 << 10];
    ssize_t got = read(watch->fd, bytes, sizeof bytes);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        source_free(CONTAINER_OF(watch, struct source, watch));
}

void discard_add(struct discard *discard, int fd)
{
    if (fd < 0)
        return;
    struct source *source = NEW(struct source);
    *source = (struct source){.discard = discard, .watch.ready = on_ready};
    list_append(&discard->sources, &source->link);
    if (fd_set_nonblocking(fd) && loop_watch(discard->loop, &source->watch, fd, EPOLLIN))
        return;
    fd_close(&fd);
    source_free(source);
}
