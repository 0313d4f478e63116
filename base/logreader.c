#include "base/logreader.h"

#include "base/file.h"
#include "base/inode.h"
#include "base/loop.h"
#include "base/paths.h"
#include "base/times.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

void log_query_level(struct log_query *query, unsigned choice)
{
    query->level = choice <= LEVEL_ERROR ? choice : LEVEL_INFO;
}

bool log_query_since(struct log_query *query, const char *age, struct err *err)
{
    uint64_t seconds;
    if (!span_parse(age, &seconds))
        return fail(err, "'%.80s' is not an age; write it like 30s, 5m, 2h or 7d", age);
    uint64_t now = clock_wall_ms(), span = seconds * 1000;
    query->since_ms = span < now ? now - span : 0;
    return true;
}

static bool is_wanted(const struct log_query *query, const struct logline *line)
{
    return line->level >= query->level && line->time_ms >= query->since_ms;
}

/* Opens the files newer than the one being read. Going the way that rotation moves them, this
 * can meet a file twice but cannot miss one. */
static bool find_files(struct logreader *reader, enum log_source source, int ages, struct err *err)
{
    struct log_track *track = &reader->tracks[source];
    struct log_id log = {source, reader->query.format};
    int reading = track->count ? track->files[--track->count] : -1;
    while (track->count)
        fd_close(&track->files[--track->count]);

    bool readable = true;
    for (int age = 0; age < ages && readable; age++) {
        AUTO_CLOSE int fd = logfile_open(reader->folder, log, age);
        if (fd < 0)
            readable = errno == ENOENT || fail_errno(err, "cannot read %s/%s", reader->path,
                                                     logfile_name(log, age).text);
        else if (reading >= 0 && inode_of_fds_eq(fd, reading))
            break;
        else if (!track->count || !inode_of_fds_eq(fd, track->files[track->count - 1]))
            track->files[track->count++] = fd_take(&fd);
    }
    if (reading >= 0)
        track->files[track->count++] = reading;
    return readable;
}

/* Moves back from the end over the lines that were asked for, and returns how many it found. */
static uint64_t rewind_track(struct log_track *track, const struct log_query *query)
{
    uint64_t found = 0;
    size_t needed = size_min(track->count, 1);
    for (size_t i = 0; i < track->count && (i == 0 || found < query->lines); i++) {
        struct logfile_cursor back = {.fd = track->files[i]};
        back.offset = (uint64_t)lseek(back.fd, 0, SEEK_END);
        if (i == 0)
            track->cursor.offset = back.offset;
        for (struct logline line; found < query->lines && logfile_previous(&back, &line);) {
            if (!is_wanted(query, &line))
                continue;
            found++;
            needed = i + 1;
            track->cursor.offset = back.offset + back.chunk.len;
        }
        buf_free(&back.chunk);
        if (back.error)
            track->cursor.error = back.error;
    }
    while (track->count > needed)
        fd_close(&track->files[--track->count]);
    return found;
}

/* The parent is watched because a folder that is held open does not report its own removal. */
static bool watch_folder(struct logreader *reader, struct err *err)
{
    AUTO_BUF struct buf parent = {0};
    buf_printf(&parent, "%s/..", reader->path);
    reader->changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (reader->changes >= 0 &&
        inotify_add_watch(reader->changes, reader->path, IN_MODIFY | IN_MOVED_TO) >= 0 &&
        inotify_add_watch(reader->changes, buf_cstr(&parent), IN_DELETE | IN_MOVED_FROM) >= 0)
        return true;
    return fail_errno(err, "cannot watch the log (see the limits under /proc/sys/fs/inotify)");
}

bool logreader_find(struct arena *arena, const char *name, const char **folder, struct err *err)
{
    if (!paths_sandbox(arena, name, folder, err))
        return false;
    return access(*folder, F_OK) == 0 || errno != ENOENT ||
           fail(err, "sandbox '%s' not found; see 'ultari sandbox list'", name);
}

bool logreader_open(struct logreader *reader, const char *folder, const struct log_query *query,
                    struct err *err)
{
    *reader =
        (struct logreader){.changes = -1, .query = *query, .path = mem_cstr(str_from(folder))};
    reader->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (reader->folder < 0)
        return fail_errno(err, "cannot open %s", folder);
    if (query->follow && !watch_folder(reader, err))
        return false;
    uint64_t found = 0;
    for (enum log_source source = 0; source < LOG_SOURCES; source++) {
        if (!query->without[source] && !find_files(reader, source, LOGFILE_AGES, err))
            return false;
        if (query->lines != UINT64_MAX)
            found += rewind_track(&reader->tracks[source], query);
    }
    reader->surplus = found > query->lines ? found - query->lines : 0;
    reader->left =
        query->follow || query->lines == UINT64_MAX ? UINT64_MAX : found - reader->surplus;
    return true;
}

static bool load_head(struct log_track *track, const struct log_query *query)
{
    struct logfile_cursor *cursor = &track->cursor;
    while (!track->has_head && track->count) {
        cursor->fd = track->files[track->count - 1];
        if (logfile_next(cursor, &track->head)) {
            track->has_head = is_wanted(query, &track->head);
        } else if (track->count == 1 || cursor->error) {
            break;
        } else {
            fd_close(&track->files[--track->count]);
            cursor->offset = cursor->used = cursor->chunk.len = 0;
        }
    }
    return track->has_head;
}

static struct log_track *earliest(struct logreader *reader)
{
    struct log_track *first = NULL;
    for (struct log_track *track = reader->tracks; track < reader->tracks + LOG_SOURCES; track++) {
        if (!track->ended && !load_head(track, &reader->query))
            track->ended = true;
        if (!track->ended && (!first || track->head.time_ms < first->head.time_ms))
            first = track;
    }
    return first;
}

bool logreader_next(struct logreader *reader, struct logline *line, enum log_source *source)
{
    for (struct log_track *track; reader->left && (track = earliest(reader)); reader->surplus--) {
        track->has_head = false;
        if (!reader->surplus) {
            reader->left--;
            *line = track->head;
            *source = (enum log_source)(track - reader->tracks);
            return true;
        }
    }
    return false;
}

bool logreader_check(const struct logreader *reader, struct err *err)
{
    for (enum log_source source = 0; source < LOG_SOURCES; source++) {
        errno = reader->tracks[source].cursor.error;
        if (errno)
            return fail_errno(err, "cannot read the log in %s", reader->path);
    }
    return true;
}

bool logreader_refresh(struct logreader *reader, bool *deleted, struct err *err)
{
    char notices[4096];
    while (read(reader->changes, notices, sizeof notices) > 0)
        continue;
    AUTO_CLOSE int named = open(reader->path, O_PATH | O_CLOEXEC);
    *deleted = !inode_of_fds_eq(named, reader->folder);
    for (enum log_source source = 0; source < LOG_SOURCES; source++) {
        reader->tracks[source].ended = false;
        if (!reader->query.without[source] && !find_files(reader, source, LOGFILE_WHOLE_AGES, err))
            return false;
    }
    return true;
}

void logreader_close(struct logreader *reader)
{
    for (struct log_track *track = reader->tracks; track < reader->tracks + LOG_SOURCES; track++) {
        while (track->count)
            fd_close(&track->files[--track->count]);
        buf_free(&track->cursor.chunk);
    }
    fd_close(&reader->changes);
    fd_close(&reader->folder);
    free(reader->path);
}
