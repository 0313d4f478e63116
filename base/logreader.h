/* Reads the end of a sandbox's log, both sources merged by time, in flat memory, and can follow
 * it through rotation. */
#pragma once

#include "base/err.h"
#include "base/logfile.h"

#define LOG_LEVEL_CHOICES "info|warn|error|debug|trace"
#define LOG_SOURCE_CHOICES "all|gateway|sandbox"

enum { LOG_DEFAULT_LINES = 200 };

struct log_query {
    uint64_t lines; /* how many of those that are there already; UINT64_MAX reads to the end */
    uint64_t since_ms;
    enum log_level level;
    bool without[LOG_SOURCES];
    enum log_format format;
    bool follow;
};

/* Sets `level` from a place in LOG_LEVEL_CHOICES. */
void log_query_level(struct log_query *query, unsigned choice);
/* Sets `since_ms` from an age such as 90s, 5m, 2h or 7d. */
MUST_USE bool log_query_since(struct log_query *query, const char *age, struct err *err);

struct logreader {
    int changes; /* when following: readable once logreader_refresh has work; the rest is private */
    struct log_query query;
    char *path;
    int folder;
    uint64_t surplus, left;
    struct log_track {
        int files[LOGFILE_AGES + 1]; /* still to read, newest first */
        size_t count;
        struct logfile_cursor cursor; /* in the last of them */
        struct logline head;
        bool has_head, ended;
    } tracks[LOG_SOURCES];
};

/* The folder of a sandbox that has a log, as an ended `run` still does. */
MUST_USE bool logreader_find(struct arena *arena, const char *name, const char **folder,
                             struct err *err);
/* Close the reader even if this fails. */
MUST_USE bool logreader_open(struct logreader *reader, const char *folder,
                             const struct log_query *query, struct err *err);
/* The line lasts until the next call. False when there is no more for now. */
bool logreader_next(struct logreader *reader, struct logline *line, enum log_source *source);
/* Fails if logreader_next stopped because it could not read. */
MUST_USE bool logreader_check(const struct logreader *reader, struct err *err);
/* Takes in what changed. Once *deleted, the lines that are left are the last. */
MUST_USE bool logreader_refresh(struct logreader *reader, bool *deleted, struct err *err);
void logreader_close(struct logreader *reader);
