/* SQLite for one owner: cached statements, binding by C type, transactions and migrations.
 *
 *     DB_TRANSACTION(change, db, DB_DURABLE);
 *     return db_run(db, err, "DELETE FROM pets WHERE name = ?", name) && db_commit(&change, err);
 *
 *     DB_ROWS(rows, db, "SELECT name FROM pets WHERE age > ?", age);
 *     while (db_next(&rows))
 *         puts(db_text(&rows, 0));
 *     return db_finish(&rows, err);
 *
 * An argument is an integer, a C string (NULL binds NULL), a struct str, or db_blob(bytes); there
 * are at most 12, and they must outlive the rows. */
#pragma once

#include "base/err.h"
#include "base/str.h"

struct db;

/* Opens or creates the file and applies, in one transaction, the migrations that it lacks.
 * If one fails, or the file has had more of them than there are, it is left as it was. */
struct db *db_open(const char *path, const char *const *migrations, struct err *err);
/* Takes NULL. */
void db_close(struct db *db);

/* Outside a transaction: moves the journal into the file and empties it. What is deleted from the
 * file is overwritten, so after this it is nowhere. */
MUST_USE bool db_empty_journal(struct db *db, struct err *err);

/* One statement that gives no rows. Outside a transaction it is durable by itself. */
#define db_run(db, err, ...) db_run_values(db, err, DB_VALUES(__VA_ARGS__))
/* The rows that the last statement changed, and the rowid that it inserted. */
int64_t db_changes(struct db *db);
int64_t db_last_row(struct db *db);

/* ---- Queries ---- */

struct db_rows {
    struct db *db;
    struct sqlite3_stmt *statement;
    int status;
};

/* Declares `rows`, which is released at the end of the scope. */
#define DB_ROWS(rows, db, ...) \
    CLEANUP(db_release) struct db_rows rows = db_query_values(db, DB_VALUES(__VA_ARGS__))
/* False at the end and on failure; db_finish tells which. */
bool db_next(struct db_rows *rows);
/* Releases the rows, read to the end or not. False if the query failed. */
MUST_USE bool db_finish(struct db_rows *rows, struct err *err);

/* Whether a query has any row. *found is left alone if it fails. */
#define db_exists(db, found, err, ...) db_exists_values(db, found, err, DB_VALUES(__VA_ARGS__))

/* Columns count from 0. Text and bytes last until the next row or the release. */
int64_t db_int(struct db_rows *rows, int column);
const char *db_text(struct db_rows *rows, int column); /* NULL for NULL */
struct str db_str(struct db_rows *rows, int column);   /* text or a blob */

/* ---- Transactions ---- */

/* Once committed, both survive the death of the process. */
enum db_durability {
    DB_DURABLE,  /* and a power cut */
    DB_FLEETING, /* spares the wait for the disk: for what a reboot ends anyway */
};

struct db_transaction {
    struct db *db;
    bool open;
};

/* Declares and begins one, which is rolled back at the end of the scope unless committed. They
 * nest; the outermost decides durability. If it cannot begin, what follows fails. */
#define DB_TRANSACTION(name, db, durability) \
    CLEANUP(db_rollback) struct db_transaction name = db_begin(db, durability)
MUST_USE bool db_commit(struct db_transaction *transaction, struct err *err);

/* ---- The rest serves the macros, but for db_blob ---- */

struct db_value {
    enum { DB_END, DB_NULL, DB_INT, DB_TEXT, DB_BLOB } type;
    int64_t number;
    struct str bytes;
};

static inline struct db_value db_blob(struct str bytes)
{
    return (struct db_value){.type = DB_BLOB, .bytes = bytes};
}

static inline struct db_value db_of_str(struct str text)
{
    return (struct db_value){.type = DB_TEXT, .bytes = text};
}

static inline struct db_value db_of_text(const char *text)
{
    return (struct db_value){.type = text ? DB_TEXT : DB_NULL, .bytes = str_from(text)};
}

static inline struct db_value db_of_int(int64_t number)
{
    return (struct db_value){.type = DB_INT, .number = number};
}

static inline struct db_value db_of_u64(uint64_t number)
{
    return db_of_int((int64_t)number);
}

static inline struct db_value db_of_value(struct db_value value)
{
    return value;
}

// clang-format off
#define DB_VALUE(x) \
    _Generic((x), char *: db_of_text, const char *: db_of_text, struct str: db_of_str, \
             struct db_value: db_of_value, uint64_t: db_of_u64, default: db_of_int)(x)
#define DB_NONE ((struct db_value){.type = DB_END})
#define DB_PADDED(sql, a, b, c, d, e, f, g, h, i, j, k, l, excess, ...) \
    sql, (const struct db_value[]){DB_VALUE(a), DB_VALUE(b), DB_VALUE(c), DB_VALUE(d), \
        DB_VALUE(e), DB_VALUE(f), DB_VALUE(g), DB_VALUE(h), DB_VALUE(i), DB_VALUE(j), \
        DB_VALUE(k), DB_VALUE(l), db_of_value(excess)}
#define DB_VALUES(...) \
    DB_PADDED(__VA_ARGS__, DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE, \
              DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE, DB_NONE)
// clang-format on

MUST_USE bool db_run_values(struct db *db, struct err *err, const char *sql,
                            const struct db_value *values);
MUST_USE bool db_exists_values(struct db *db, bool *found, struct err *err, const char *sql,
                               const struct db_value *values);
struct db_rows db_query_values(struct db *db, const char *sql, const struct db_value *values);
void db_release(struct db_rows *rows);
struct db_transaction db_begin(struct db *db, enum db_durability durability);
void db_rollback(struct db_transaction *transaction);
