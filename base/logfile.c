#include "base/logfile.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 64 << 10 };

struct logfile_name logfile_name(struct log_id log, int age)
{
    static const char *const endings[LOGFILE_AGES] = {"", ".1", ".2", ".warnings", ".warnings.1"};
    struct logfile_name name;
    (void)snprintf(name.text, sizeof name.text, "%s.%s%s", log_source_names[log.source],
                   log.format == LOG_JSON ? "jsonl" : "log", endings[age]);
    return name;
}

int logfile_open(int folder, struct log_id log, int age)
{
    return openat(folder, logfile_name(log, age).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

/* ---- Writing ---- */

static bool would_overflow(int folder, struct log_id log, int age, size_t added, size_t limit)
{
    struct stat st;
    return fstatat(folder, logfile_name(log, age).text, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           (size_t)st.st_size + added > limit;
}

static bool grow_older(int folder, struct log_id log, int age)
{
    int failed =
        renameat(folder, logfile_name(log, age).text, folder, logfile_name(log, age + 1).text);
    return !failed || errno == ENOENT;
}

static bool append_to(int folder, struct log_id log, int age, struct str lines)
{
    AUTO_CLOSE int fd = openat(folder, logfile_name(log, age).text,
                               O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    /* Half a line, left by a full disk or a kill, must not run into the next. */
    char last = '\n';
    if (st.st_size && pread(fd, &last, 1, st.st_size - 1) < 0)
        return false;
    return (last == '\n' || fd_write_all(fd, STR("...\n"))) && fd_write_all(fd, lines);
}

static bool keep(int folder, struct log_id log, struct buf *lines)
{
    enum { AGE = LOGFILE_WHOLE_AGES };
    struct str text = buf_str(lines);
    lines->len = 0;
    if (would_overflow(folder, log, AGE, text.len, LOGFILE_WARNINGS_SIZE) &&
        !grow_older(folder, log, AGE))
        return false;
    return append_to(folder, log, AGE, text);
}

static bool keep_warnings_of_oldest(int folder, struct log_id log)
{
    AUTO_CLOSE int fd = logfile_open(folder, log, LOGFILE_WHOLE_AGES - 1);
    if (fd < 0)
        return errno == ENOENT;
    /* Gone first, so that a reader never sees a line twice and a full disk has room. */
    (void)unlinkat(folder, logfile_name(log, LOGFILE_WHOLE_AGES - 1).text, 0);
    struct logfile_cursor cursor = {.fd = fd};
    AUTO_BUF struct buf lines = {0};
    bool kept = true;
    for (struct logline line; kept && logfile_next(&cursor, &line);) {
        if (line.level == LEVEL_INFO || line.flood)
            continue;
        buf_add(&lines, line.stored);
        buf_add_char(&lines, '\n');
        if (lines.len >= CHUNK)
            kept = keep(folder, log, &lines);
    }
    buf_free(&cursor.chunk);
    return kept && (!lines.len || keep(folder, log, &lines));
}

bool logfile_append(int folder, struct log_id log, struct str lines)
{
    if (would_overflow(folder, log, 0, lines.len, LOGFILE_SIZE)) {
        if (!keep_warnings_of_oldest(folder, log))
            return false;
        for (int age = LOGFILE_WHOLE_AGES - 1; age--;)
            if (!grow_older(folder, log, age))
                return false;
    }
    return append_to(folder, log, 0, lines);
}

/* ---- Reading ---- */

static bool read_forward(struct logfile_cursor *cursor)
{
    buf_consume(&cursor->chunk, cursor->used);
    cursor->used = 0;
    ssize_t got =
        pread(cursor->fd, buf_reserve(&cursor->chunk, CHUNK), CHUNK, (off_t)cursor->offset);
    if (got < 0)
        cursor->error = errno;
    if (got <= 0)
        return false;
    cursor->chunk.len += (size_t)got;
    cursor->offset += (size_t)got;
    return true;
}

bool logfile_next(struct logfile_cursor *cursor, struct logline *line)
{
    for (;;) {
        struct str rest = str_skip(buf_str(&cursor->chunk), cursor->used);
        size_t end = str_find(rest, '\n');
        if (end < rest.len) {
            cursor->used += end + 1;
            if (logline_read(str_head(rest, end), line))
                return true;
        } else if (!read_forward(cursor)) {
            return false;
        }
    }
}

static bool read_backward(struct logfile_cursor *cursor)
{
    struct buf *chunk = &cursor->chunk;
    size_t size = size_min(size_max(CHUNK, chunk->len), cursor->offset);
    buf_reserve(chunk, size);
    memmove(chunk->ptr + size, chunk->ptr, chunk->len);
    chunk->len += size;
    cursor->offset -= size;
    ssize_t got = pread(cursor->fd, chunk->ptr, size, (off_t)cursor->offset);
    if (got != (ssize_t)size)
        cursor->error = got < 0 ? errno : EIO;
    return !cursor->error;
}

bool logfile_previous(struct logfile_cursor *cursor, struct logline *line)
{
    while (cursor->chunk.len || cursor->offset) {
        struct str text = buf_str(&cursor->chunk);
        struct str body = str_head(text, text.len ? text.len - 1 : 0);
        size_t before = str_find_last(body, '\n');
        if (before == body.len && cursor->offset) {
            if (!read_backward(cursor))
                return false;
            continue;
        }
        cursor->chunk.len = before < body.len ? before + 1 : 0;
        if (str_ends(text, STR("\n")) && logline_read(str_skip(body, cursor->chunk.len), line))
            return true;
    }
    return false;
}
