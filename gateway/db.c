#include "gateway/db.h"

#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"

#include <fcntl.h>
#include <libgen.h>
#include <sqlite3.h>
#include <unistd.h>

/* After so many, the log is long enough to need checkpoints. */
enum { MOST_UNSYNCED_COMMITS = 100 };
/* Twice what the log holds when a checkpoint is due. */
enum { RESERVED_BYTES = 4 << 20 };

/* A store opens at SYNC_OFF with checkpoints off, so that starting never waits for the disk. That
 * is safe, as a power cut can only shorten a log that is merely appended to. */
enum sync { SYNC_OFF, SYNC_AT_CHECKPOINTS, SYNC_AT_COMMITS };

struct db {
    sqlite3 *sqlite;
    struct map statements; /* by their text */
    enum sync sync;
    unsigned unsynced_commits;
    unsigned depth;         /* of transactions */
    struct err begin_fault; /* why the outermost could not begin */
};

static bool explain(struct db *db, int status, struct err *err)
{
    if (status == SQLITE_ABORT && db->begin_fault.text[0])
        return fail(err, "%s", db->begin_fault.text);
    const char *cause =
        status == sqlite3_errcode(db->sqlite) ? sqlite3_errmsg(db->sqlite) : sqlite3_errstr(status);
    int system_error = sqlite3_system_errno(db->sqlite);
    if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && system_error)
        return fail(err,
                    "the store failed: %s (%s); check the state folder, its disk and any quota",
                    cause, strerror(system_error));
    const char *remedy = "";
    if (status == SQLITE_FULL)
        remedy = "; free some space on the disk of the state folder";
    else if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        remedy = "; restore it from a backup, or move the state folder aside to start afresh";
    else if (status == SQLITE_BUSY)
        remedy = "; close the program that has it open";
    return fail(err, "the store failed: %s%s", cause, remedy);
}

static bool execute(struct db *db, const char *script, struct err *err)
{
    int status = sqlite3_exec(db->sqlite, script, NULL, NULL, NULL);
    return status == SQLITE_OK || explain(db, status, err);
}

/* Durability */

/* A workload can fill the disk, and stopping or deleting it takes a commit. SQLite keeps no lock on
 * the log, so closing this descriptor drops none. */
static void reserve_space(struct db *db)
{
    const char *log = sqlite3_filename_wal(sqlite3_db_filename(db->sqlite, "main"));
    AUTO_CLOSE int fd = open(log, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    (void)fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVED_BYTES); /* where the disk can */
}

/* Makes up for SYNC_OFF. SQLite's own handle is used, as closing another would drop its lock. */
static bool sync_file_and_folder(struct db *db, struct err *err)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    AUTO_FREE char *path = mem_cstr(str_from(sqlite3_db_filename(db->sqlite, "main")));
    AUTO_CLOSE int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) != SQLITE_OK)
        return fail_errno(err, "cannot write the store to disk");
    (void)fsync(folder); /* some file systems refuse */
    return true;
}

static bool set_sync(struct db *db, enum sync sync, struct err *err)
{
    if (sync == db->sync)
        return true;
    if (db->sync == SYNC_OFF &&
        !(sync_file_and_folder(db, err) && execute(db, "PRAGMA wal_autocheckpoint = 500", err)))
        return false;
    if (db->sync == SYNC_OFF)
        reserve_space(db);
    bool always = sync == SYNC_AT_COMMITS;
    if (!execute(db, always ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", err))
        return false;
    db->sync = sync;
    return true;
}

/* Comes before each outermost change. */
static bool prepare_commit(struct db *db, enum db_durability durability, struct err *err)
{
    if (durability == DB_DURABLE)
        return set_sync(db, SYNC_AT_COMMITS, err);
    if (db->sync == SYNC_OFF && db->unsynced_commits++ < MOST_UNSYNCED_COMMITS)
        return true;
    return set_sync(db, SYNC_AT_CHECKPOINTS, err);
}

bool db_empty_journal(struct db *db, struct err *err)
{
    int status =
        sqlite3_wal_checkpoint_v2(db->sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    reserve_space(db);
    return status == SQLITE_OK || explain(db, status, err);
}

/* Statements */

static int bind_value(sqlite3_stmt *statement, int place, const struct db_value *value)
{
    const char *bytes = value->bytes.len ? value->bytes.ptr : "";
    switch (value->type) {
    case DB_INT:
        return sqlite3_bind_int64(statement, place, value->number);
    case DB_TEXT:
        return sqlite3_bind_text64(statement, place, bytes, value->bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case DB_BLOB:
        return sqlite3_bind_blob64(statement, place, bytes, value->bytes.len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

/* A statement leaves the cache while in use, so a query may run inside itself. */
static struct db_rows prepare(struct db *db, const char *sql, const struct db_value *values)
{
    struct db_rows rows = {.db = db, .statement = map_remove(&db->statements, str_from(sql))};
    if (!rows.statement)
        rows.status = sqlite3_prepare_v2(db->sqlite, sql, -1, &rows.statement, NULL);
    int count = 0;
    for (; rows.status == SQLITE_OK && values[count].type != DB_END; count++)
        rows.status = bind_value(rows.statement, count + 1, &values[count]);
    if (rows.status == SQLITE_OK && count != sqlite3_bind_parameter_count(rows.statement))
        rows.status = SQLITE_RANGE;
    return rows;
}

struct db_rows db_query_values(struct db *db, const char *sql, const struct db_value *values)
{
    /* The transaction never began, or SQLite ended it: this must not take effect on its own. */
    if (db->depth && sqlite3_get_autocommit(db->sqlite))
        return (struct db_rows){.db = db, .status = SQLITE_ABORT};
    struct db_rows rows = prepare(db, sql, values);
    if (rows.status == SQLITE_OK && !db->depth && !sqlite3_stmt_readonly(rows.statement) &&
        !prepare_commit(db, DB_DURABLE, &db->begin_fault))
        rows.status = SQLITE_ABORT;
    return rows;
}

bool db_next(struct db_rows *rows)
{
    if (rows->statement && (rows->status == SQLITE_OK || rows->status == SQLITE_ROW))
        rows->status = sqlite3_step(rows->statement);
    return rows->statement && rows->status == SQLITE_ROW;
}

void db_release(struct db_rows *rows)
{
    if (!rows->statement)
        return;
    sqlite3_reset(rows->statement);
    struct str sql = str_from(sqlite3_sql(rows->statement));
    if (map_get(&rows->db->statements, sql))
        sqlite3_finalize(rows->statement);
    else
        map_put(&rows->db->statements, sql, rows->statement);
    rows->statement = NULL;
}

bool db_finish(struct db_rows *rows, struct err *err)
{
    /* A change with RETURNING commits only now. */
    if (rows->statement && rows->status == SQLITE_ROW)
        rows->status = sqlite3_reset(rows->statement);
    bool ok = rows->status == SQLITE_OK || rows->status == SQLITE_DONE ||
              explain(rows->db, rows->status, err);
    db_release(rows);
    return ok;
}

bool db_run_values(struct db *db, struct err *err, const char *sql, const struct db_value *values)
{
    struct db_rows rows = db_query_values(db, sql, values);
    db_next(&rows);
    return db_finish(&rows, err);
}

bool db_exists_values(struct db *db, bool *found, struct err *err, const char *sql,
                      const struct db_value *values)
{
    struct db_rows rows = db_query_values(db, sql, values);
    bool any = db_next(&rows);
    if (!db_finish(&rows, err))
        return false;
    *found = any;
    return true;
}

int64_t db_changes(struct db *db)
{
    return sqlite3_changes64(db->sqlite);
}

int64_t db_last_row(struct db *db)
{
    return sqlite3_last_insert_rowid(db->sqlite);
}

int64_t db_int(struct db_rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement, column);
}

const char *db_text(struct db_rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement, column);
}

struct str db_str(struct db_rows *rows, int column)
{
    const char *bytes = db_text(rows, column);
    return (struct str){bytes ? bytes : "", (size_t)sqlite3_column_bytes(rows->statement, column)};
}

/* Transactions */

struct db_transaction db_begin(struct db *db, enum db_durability durability)
{
    if (db->depth == 0) {
        db->begin_fault.text[0] = '\0';
        (void)(prepare_commit(db, durability, &db->begin_fault) &&
               db_run(db, &db->begin_fault, "BEGIN"));
    } else if (!db_run(db, &db->begin_fault, "SAVEPOINT nested")) {
        sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    }
    db->depth++;
    return (struct db_transaction){.db = db, .open = true};
}

bool db_commit(struct db_transaction *transaction, struct err *err)
{
    struct db *db = transaction->db;
    if (!db_run(db, err, db->depth > 1 ? "RELEASE nested" : "COMMIT"))
        return false;
    transaction->open = false;
    db->depth--;
    return true;
}

void db_rollback(struct db_transaction *transaction)
{
    if (!transaction->open)
        return;
    struct db *db = transaction->db;
    transaction->open = false;
    sqlite3_exec(db->sqlite, --db->depth ? "ROLLBACK TO nested; RELEASE nested" : "ROLLBACK", NULL,
                 NULL, NULL);
}

/* Opening */

static bool read_version(struct db *db, size_t *version, struct err *err)
{
    DB_ROWS(rows, db, "PRAGMA user_version");
    *version = db_next(&rows) ? (size_t)db_int(&rows, 0) : 0;
    return db_finish(&rows, err);
}

static bool migrate(struct db *db, const char *const *migrations, size_t version, struct err *err)
{
    DB_TRANSACTION(change, db, version ? DB_DURABLE : DB_FLEETING);
    if (sqlite3_get_autocommit(db->sqlite))
        return explain(db, SQLITE_ABORT, err);
    for (; migrations[version]; version++)
        if (!execute(db, migrations[version], err))
            return fail_prefix(err, "left as it was, because migration %zu failed", version + 1);
    AUTO_BUF struct buf stamp = {0};
    buf_printf(&stamp, "PRAGMA user_version = %zu", version);
    return execute(db, buf_cstr(&stamp), err) && db_commit(&change, err);
}

static bool set_up(struct db *db, const char *const *migrations, struct err *err)
{
    size_t version, known = cstr_list_count(migrations);
    if (!execute(db,
                 "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF;"
                 "PRAGMA wal_autocheckpoint = 0; PRAGMA foreign_keys = ON",
                 err) ||
        !read_version(db, &version, err))
        return false;
    if (version > known)
        return fail(err,
                    "a newer Ultari wrote it (format %zu, and this one reads up to %zu); upgrade, "
                    "or set ULTARI_HOME to another folder",
                    version, known);
    return execute(db, "PRAGMA journal_mode = WAL", err) &&
           (version == known || migrate(db, migrations, version, err));
}

static void close_store(struct db *db, bool checkpoint)
{
    MAP_EACH(entry, &db->statements)
        sqlite3_finalize(entry->value);
    map_free(&db->statements);
    if (db->sqlite)
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !checkpoint, NULL);
    sqlite3_close(db->sqlite);
    free(db);
}

struct db *db_open(const char *path, const char *const *migrations, struct err *err)
{
    struct db *db = NEW(struct db);
    int status =
        sqlite3_open_v2(path, &db->sqlite, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL);
    if (status == SQLITE_OK ? set_up(db, migrations, err) : explain(db, status, err))
        return db;
    err_prefix(err, "cannot use %s", path);
    close_store(db, false);
    return NULL;
}

void db_close(struct db *db)
{
    struct err ignored;
    if (db)
        close_store(db, set_sync(db, SYNC_AT_CHECKPOINTS, &ignored));
}
