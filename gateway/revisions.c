#include "gateway/revisions.h"

bool revisions_begin(struct db *db, const char *sandbox_id, struct str text, struct err *err)
{
    return db_run(db, err, "INSERT INTO revisions (sandbox, version, policy) VALUES (?, 1, ?)",
                  sandbox_id, text);
}

bool revisions_effective(struct db *db, struct arena *arena, const char *sandbox_id,
                         struct effective_policy *out, struct err *err)
{
    *out = (struct effective_policy){0};
    DB_ROWS(rows, db,
            "SELECT policy, version FROM revisions WHERE sandbox = ? ORDER BY version DESC LIMIT 1",
            sandbox_id);
    if (db_next(&rows))
        *out = (struct effective_policy){.text = arena_str(arena, db_str(&rows, 0)),
                                         .version = (uint64_t)db_int(&rows, 1)};
    return db_finish(&rows, err) && (out->version || fail(err, "the sandbox has no policy"));
}
