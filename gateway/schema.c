#include "gateway/gateway.h"

/* A store remembers how many of these it has had. A released one is never edited. */
const char *const gateway_migrations[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY,"
    "  name TEXT NOT NULL UNIQUE,"
    "  created_ms INTEGER NOT NULL"
    ");"

    "CREATE TABLE revisions ("
    "  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  version INTEGER NOT NULL,"
    "  policy TEXT NOT NULL,"
    "  UNIQUE (sandbox, version)"
    ");"

    "CREATE TABLE settings ("
    "  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE," /* NULL for a global one */
    "  key TEXT NOT NULL,"
    "  value TEXT NOT NULL,"
    "  UNIQUE (sandbox, key)"
    ");",
    NULL,
};
