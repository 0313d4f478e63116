#include "base/logreader.h"
#include "supervisor/audit.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct loop loop;
static struct audit audit;
static struct err err;
static int folder;
static const char *path_of_folder;

static void open_audit(void)
{
    path_of_folder = check_tmpdir();
    folder = open(path_of_folder, O_DIRECTORY);
    CHECK(loop_init(&loop, &err) && audit_open(&audit, &loop, folder, &err));
}

static void deny(uint16_t port, struct str path)
{
    event_emit(&audit.sink, &(struct event){.class = EVENT_HTTP,
                                            .activity = STR("PUT"),
                                            .action = ACTION_DENIED,
                                            .host = STR("h"),
                                            .port = port,
                                            .path = path,
                                            .reason = STR("no\x1b")});
}

TEST(the_summary_counts_repeats_and_stays_short)
{
    open_audit();
    deny(1, STR("/"));
    for (uint16_t port = 1; port <= 8; port++)
        deny(port, STR("/"));
    AUTO_BUF struct buf text = {0};
    audit_summary(&audit, "demo", &text);
    CHECK_CONTAINS(buf_str(&text),
                   "denied 9 attempts; see 'ultari logs demo'\n  2x PUT h:1/: no\\u{1b}\n");
    CHECK_CONTAINS(buf_str(&text), "  1x PUT h:5/: no\\u{1b}\n  and 3 more\n");
    CHECK(audit_close(&audit, &err));
}

static void settle(void)
{
    while (audit.queue.pending || audit.queue.writing)
        loop_step(&loop, -1);
}

static size_t count_lines(enum log_format format, const char *part)
{
    struct log_query query = {.lines = UINT64_MAX, .level = LEVEL_WARN, .format = format};
    struct logreader reader;
    CHECK(logreader_open(&reader, path_of_folder, &query, &err));
    size_t count = 0;
    enum log_source source;
    for (struct logline line; logreader_next(&reader, &line, &source);)
        count += str_contains(line.text, str_from(part));
    logreader_close(&reader);
    return count;
}

static struct str long_path(int number)
{
    static char path[4000];
    memset(path, 'p', sizeof path);
    path[snprintf(path, sizeof path, "/%d", number)] = '/';
    return (struct str){path, sizeof path};
}

TEST(repeats_are_counted_and_hide_nothing_new)
{
    open_audit();
    audit.json = true;
    for (int i = 0; i < 1000; i++)
        deny(1, i == 500 ? STR("/new") : STR("/again"));
    CHECK(audit_close(&audit, &err));
    CHECK_INT(count_lines(LOG_TEXT, "/again"), REPEATS_SHOWN + 1);
    CHECK_INT(count_lines(LOG_TEXT, "/again [count:989]"), 1);
    CHECK_INT(count_lines(LOG_JSON, "\"count\":989"), 1);
    CHECK_INT(count_lines(LOG_TEXT, "/new"), 1);
}

TEST(a_flood_stays_within_the_cap_and_erases_no_earlier_denial)
{
    open_audit();
    audit.json = true;
    deny(1, STR("/earlier"));
    for (int i = 0; i < 17000; i++) {
        deny(1, long_path(i));
        if (i % 500 == 0)
            settle();
    }
    deny(1, STR("/later"));
    CHECK(audit_close(&audit, &err));

    for (enum log_format format = 0; format < LOG_FORMATS; format++) {
        CHECK_INT(count_lines(format, "/earlier"), 1);
        CHECK_INT(count_lines(format, "/later"), 1);
        CHECK_INT(count_lines(format, "/1000/"), 0);
        CHECK(count_lines(format, " warnings came in a flood") > 0);
        for (int age = 0; age <= LOGFILE_WHOLE_AGES; age++) {
            struct stat st;
            struct logfile_name name = logfile_name((struct log_id){LOG_SANDBOX, format}, age);
            CHECK(fstatat(folder, name.text, &st, 0) == 0);
            CHECK(st.st_size <= (age < LOGFILE_WHOLE_AGES ? LOGFILE_SIZE : LOGFILE_WARNINGS_SIZE));
        }
    }
}

TEST(behind_a_slow_disk_allowed_traffic_is_dropped_first_and_counted)
{
    open_audit();
    for (int i = 0; i < 4000; i++)
        event_emit(&audit.sink, &(struct event){.class = EVENT_HTTP,
                                                .action = ACTION_ALLOWED,
                                                .host = STR("h"),
                                                .path = long_path(i)});
    deny(1, STR("/denied"));
    CHECK(audit_close(&audit, &err));
    CHECK_INT(count_lines(LOG_TEXT, "/denied"), 1);
    CHECK_INT(count_lines(LOG_TEXT, "events were dropped because the disk fell behind"), 1);
}
