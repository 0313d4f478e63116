#include "supervisor/logfile.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DELAY_MS = 20, MOST_WAITING = 8 << 20, KEPT_BUFFER = 256 << 10 };

static bool open_current(struct logfile *file)
{
    file->fd = openat(file->folder, file->name,
                      O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat st;
    if (file->fd < 0 || fstat(file->fd, &st) < 0)
        return false;
    file->size = (uint64_t)st.st_size;
    return true;
}

static void rotate(struct logfile *file)
{
    for (int age = LOGFILE_OLDER; age > 0; age--) {
        char from[NAME_MAX + 1], to[NAME_MAX + 1];
        (void)snprintf(from, sizeof from, "%s.%d", file->name, age - 1);
        (void)snprintf(to, sizeof to, "%s.%d", file->name, age);
        (void)renameat(file->folder, age > 1 ? from : file->name, file->folder, to);
    }
    fd_close(&file->fd);
}

static void write_batch(struct work *work)
{
    struct logfile *file = CONTAINER_OF(work, struct logfile, work);
    if (file->fd >= 0 && file->size + file->batch.len > LOGFILE_SIZE)
        rotate(file);
    if ((file->fd >= 0 || open_current(file)) && fd_write_all(file->fd, buf_str(&file->batch))) {
        file->size += file->batch.len;
        return;
    }
    if (!file->error)
        file->error = errno;
    /* Half a line would run into the next one. */
    if (file->fd >= 0)
        (void)!ftruncate(file->fd, (off_t)file->size);
}

static void take_waiting(struct logfile *file)
{
    struct buf spare = file->batch;
    file->batch = file->waiting;
    file->waiting = spare;
}

static void on_delay(struct timer *timer)
{
    struct logfile *file = CONTAINER_OF(timer, struct logfile, delay);
    take_waiting(file);
    file->writing = true;
    worker_submit(&file->writer, &file->work);
}

static void on_written(struct work *work)
{
    struct logfile *file = CONTAINER_OF(work, struct logfile, work);
    file->writing = false;
    file->batch.len = 0;
    if (file->batch.capacity > KEPT_BUFFER)
        buf_free(&file->batch);
    if (file->waiting.len)
        timer_start(file->loop, &file->delay, DELAY_MS);
}

bool logfile_open(struct logfile *file, struct loop *loop, int folder, const char *name,
                  struct err *err)
{
    *file = (struct logfile){.loop = loop,
                             .work = {.run = write_batch, .done = on_written},
                             .delay.fire = on_delay,
                             .name = name,
                             .folder = folder};
    bool opened = open_current(file) || fail_errno(err, "cannot open the log %s", name);
    if (opened && worker_init(&file->writer, loop, err))
        return true;
    fd_close(&file->fd);
    return false;
}

struct buf *logfile_line(struct logfile *file)
{
    if (!file->waiting.len && !file->writing)
        timer_start(file->loop, &file->delay, DELAY_MS);
    return file->waiting.len < MOST_WAITING ? &file->waiting : NULL;
}

bool logfile_close(struct logfile *file, struct err *err)
{
    worker_free(&file->writer);
    timer_stop(file->loop, &file->delay);
    take_waiting(file);
    if (file->batch.len)
        write_batch(&file->work);
    fd_close(&file->fd);
    buf_free(&file->batch);
    buf_free(&file->waiting);
    errno = file->error;
    return !file->error || fail_errno(err, "part of the log could not be written");
}
