/* The files of one log in a sandbox's folder. Each log has one writer. These calls block.
 *
 * At LOGFILE_SIZE a file ages: NAME, NAME.1, NAME.2. Of the one that falls off, the warnings go
 * on to NAME.warnings and NAME.warnings.1, so that no amount of allowed traffic erases them. */
#pragma once

#include "base/logline.h"

enum {
    LOGFILE_SIZE = 16 << 20,
    LOGFILE_WARNINGS_SIZE = 4 << 20,
    LOGFILE_WHOLE_AGES = 3,
    LOGFILE_AGES = 5,
};

struct log_id {
    enum log_source source;
    enum log_format format;
};

struct logfile_name {
    char text[32];
};

/* Age 0 is the file being written. */
struct logfile_name logfile_name(struct log_id log, int age);
/* Opens it to read. Sets errno. */
int logfile_open(int folder, struct log_id log, int age);
/* Adds whole lines. Sets errno. */
MUST_USE bool logfile_append(int folder, struct log_id log, struct str lines);

/* Reads a file's lines in flat memory. Zeroed but for `fd` and `offset` means ready. */
struct logfile_cursor {
    int fd;
    uint64_t offset; /* where the next read starts */
    struct buf chunk;
    size_t used;
    int error; /* an errno */
};

/* The next whole line, valid until the next call. False at the end, which may move later. */
bool logfile_next(struct logfile_cursor *cursor, struct logline *line);
/* The same backwards, from `offset`, for a cursor that only goes this way. The line starts at
 * offset + chunk.len. */
bool logfile_previous(struct logfile_cursor *cursor, struct logline *line);
