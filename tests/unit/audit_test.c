#include "base/file.h"
#include "supervisor/audit.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct loop loop;
static struct audit audit;
static struct err err;
static int folder;

static void open_audit(void)
{
    folder = open(check_tmpdir(), O_DIRECTORY);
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

TEST(a_flood_is_counted_and_the_files_stay_within_their_cap)
{
    static char path[4000];
    memset(path, 'p', sizeof path);
    open_audit();
    for (int batch = 0; batch < 9; batch++) {
        for (int i = 0; i < 2100; i++)
            deny(1, (struct str){path, sizeof path});
        while (audit.file.waiting.len || audit.file.writing)
            loop_step(&loop, -1);
    }
    CHECK(audit_close(&audit, &err));

    struct stat st;
    CHECK(fstatat(folder, AUDIT_FILE ".2", &st, 0) == 0 && st.st_size <= LOGFILE_SIZE);
    CHECK(faccessat(folder, AUDIT_FILE ".3", F_OK, 0) < 0);
    AUTO_BUF struct buf log = {0};
    CHECK(fd_read_all(openat(folder, AUDIT_FILE, O_RDONLY), LOGFILE_SIZE, &log));
    CHECK(str_ends(buf_str(&log), STR("events were dropped because the disk fell behind\n")));
}
