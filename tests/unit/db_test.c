#include "gateway/db.h"

#include "base/file.h"
#include "tests/unit/check.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define PETS "CREATE TABLE pets (name TEXT UNIQUE, age INTEGER, photo BLOB)"
#define TOYS "CREATE TABLE toys (pet TEXT REFERENCES pets (name))"
#define OPEN(...) db_open(path(), (const char *const[]){__VA_ARGS__, NULL}, &err)

static struct err err;

static const char *path(void)
{
    static char text[4096];
    snprintf(text, sizeof text, "%s/test.db", check_tmpdir());
    return text;
}

static int64_t count(struct db *db)
{
    DB_ROWS(rows, db, "SELECT count(*) FROM pets");
    CHECK(db_next(&rows));
    return db_int(&rows, 0);
}

static bool add(struct db *db, const char *name)
{
    return db_run(db, &err, "INSERT INTO pets (name) VALUES (?)", name);
}

TEST(values_come_back_as_they_were_bound)
{
    struct db *db = OPEN(PETS);
    CHECK(db_run(db, &err, "INSERT INTO pets VALUES (?, ?, ?)", STR("'; --"), INT64_MIN,
                 db_blob(STR("a\0\xff"))));
    CHECK(add(db, NULL));
    CHECK_INT(db_last_row(db), 2);
    DB_ROWS(rows, db, "SELECT * FROM pets ORDER BY rowid");
    CHECK(db_next(&rows));
    CHECK_STR(db_text(&rows, 0), "'; --");
    CHECK_INT(db_int(&rows, 1), INT64_MIN);
    CHECK_STR(db_str(&rows, 2), STR("a\0\xff"));
    CHECK(db_next(&rows) && !db_text(&rows, 0));
    CHECK(!db_next(&rows) && !db_next(&rows) && db_finish(&rows, &err));
    CHECK(!db_run(db, &err, "INSERT INTO pets (name, age) VALUES (?, ?)", "one short"));
    db_close(db);
}

static int pairs(struct db *db, int depth)
{
    int total = 0;
    DB_ROWS(rows, db, "SELECT name FROM pets");
    while (db_next(&rows))
        total += depth ? pairs(db, depth - 1) : 1;
    return total;
}

TEST(a_query_may_run_inside_itself)
{
    struct db *db = OPEN(PETS);
    CHECK(add(db, "a") && add(db, "b") && add(db, "c"));
    CHECK_INT(pairs(db, 1), 9);
    db_close(db);
}

TEST(a_query_that_fails_says_nothing_of_what_exists)
{
    struct db *db = OPEN(PETS);
    bool found = true;
    CHECK(db_exists(db, &found, &err, "SELECT 1 FROM pets") && !found);
    CHECK(add(db, "a") && db_exists(db, &found, &err, "SELECT 1 FROM pets") && found);
    CHECK(!db_exists(db, &found, &err, "SELECT 1 FROM pets WHERE abs(?) < 0", INT64_MIN) && found);
    CHECK_CONTAINS(err.text, "overflow");
    db_close(db);
}

TEST(a_change_may_be_made_while_rows_are_read)
{
    struct db *db = OPEN(PETS);
    DB_TRANSACTION(change, db, DB_FLEETING);
    CHECK(add(db, "a") && add(db, "b") && db_commit(&change, &err));
    DB_ROWS(rows, db, "SELECT rowid FROM pets");
    while (db_next(&rows))
        CHECK(db_run(db, &err, "UPDATE pets SET age = 1 WHERE rowid = ?", db_int(&rows, 0)));
    CHECK(db_finish(&rows, &err));
    db_close(db);
}

TEST(transactions_nest_and_roll_back)
{
    struct db *db = OPEN(PETS, TOYS);
    {
        DB_TRANSACTION(outer, db, DB_DURABLE);
        CHECK(add(db, "kept"));
        {
            DB_TRANSACTION(inner, db, DB_DURABLE);
            CHECK(add(db, "dropped"));
            CHECK(!db_run(db, &err, "INSERT INTO toys VALUES ('nobody')"));
            CHECK_CONTAINS(err.text, "FOREIGN KEY");
        }
        CHECK(db_commit(&outer, &err));
    }
    {
        DB_TRANSACTION(outer, db, DB_FLEETING);
        DB_TRANSACTION(inner, db, DB_DURABLE);
        CHECK(add(db, "dropped") && db_commit(&inner, &err));
    }
    CHECK_INT(count(db), 1);
    db_close(db);
}

TEST(nothing_runs_in_a_transaction_that_sqlite_ended)
{
    struct db *db = OPEN(PETS);
    {
        DB_TRANSACTION(change, db, DB_DURABLE);
        CHECK(add(db, "a"));
        CHECK(!db_run(db, &err, "INSERT OR ROLLBACK INTO pets (name) VALUES ('a')"));
        CHECK(!add(db, "b") && !db_commit(&change, &err));
    }
    CHECK_INT(count(db), 0);
    db_close(db);
}

TEST(a_failed_write_names_its_cause_and_loses_nothing)
{
    static const char photo[1 << 20];
    struct db *db = OPEN(PETS);
    struct rlimit usual;
    CHECK(add(db, "before") && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof photo / 2, usual.rlim_max}) == 0);
    bool written = db_run(db, &err, "INSERT INTO pets (photo) VALUES (?)",
                          db_blob((struct str){photo, sizeof photo}));
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0 && !written);
    CHECK_CONTAINS(err.text, strerror(EFBIG));
    CHECK(add(db, "after"));
    db_close(db);
    db = OPEN(PETS);
    CHECK_INT(count(db), 2);
    db_close(db);
    CHECK(!db_open("/dev/null/test.db", (const char *const[]){NULL}, &err));
    CHECK_CONTAINS(err.text, strerror(ENOTDIR));
}

TEST(commits_survive_a_kill)
{
    enum { FLEETING_COMMITS = 150 };
    const char *folder = path();
    pid_t child = fork();
    if (child == 0) {
        struct db *db = OPEN(PETS);
        for (int i = 0; i < FLEETING_COMMITS; i++) {
            DB_TRANSACTION(change, db, DB_FLEETING);
            CHECK(add(db, NULL) && db_commit(&change, &err));
        }
        DB_TRANSACTION(unfinished, db, DB_DURABLE);
        CHECK(add(db, NULL));
        raise(SIGKILL);
    }
    CHECK(waitpid(child, NULL, 0) == child && access(folder, F_OK) == 0);
    struct db *db = OPEN(PETS);
    CHECK_INT(count(db), FLEETING_COMMITS);
    db_close(db);
}

TEST(a_failed_migration_or_an_older_reader_changes_nothing)
{
    struct db *db = OPEN(PETS);
    CHECK(add(db, "a"));
    db_close(db);
    AUTO_BUF struct buf before = {0};
    AUTO_BUF struct buf after = {0};
    CHECK(file_read(path(), SIZE_MAX, &before, &err));
    CHECK(!OPEN(PETS, "DELETE FROM pets;" TOYS, "NONSENSE"));
    CHECK_CONTAINS(err.text, "migration 3 failed");
    CHECK(file_read(path(), SIZE_MAX, &after, &err));
    CHECK(str_eq(buf_str(&before), buf_str(&after)));

    db = OPEN(PETS, TOYS);
    CHECK_INT(count(db), 1);
    db_close(db);
    CHECK(!OPEN(PETS));
    CHECK_CONTAINS(err.text, "newer");
}
