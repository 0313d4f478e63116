#include "gateway/gateway.h"

/* A store remembers how many of these it has had. A released one is never edited. */
const char *const gateway_migrations[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY,"
    "  name TEXT NOT NULL UNIQUE,"
    "  created_ms INTEGER NOT NULL,"
    "  resource_version INTEGER NOT NULL DEFAULT 1,"
    "  labels TEXT NOT NULL," /* JSON */
    "  spec TEXT NOT NULL,"   /* JSON */
    "  generation INTEGER NOT NULL DEFAULT 1,"
    "  token TEXT NOT NULL,"
    "  phase INTEGER NOT NULL,"
    "  reason TEXT,"
    "  message TEXT,"
    "  exit_code INTEGER NOT NULL DEFAULT -1,"
    "  restarts INTEGER NOT NULL DEFAULT 0,"
    "  past_run_ms INTEGER" /* when it ended, if it was a run */
    ");"
    "CREATE INDEX past_runs ON sandboxes (past_run_ms) WHERE past_run_ms IS NOT NULL;"

    "CREATE TABLE revisions ("
    "  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE," /* NULL for a global one */
    "  version INTEGER NOT NULL,"
    "  hash TEXT NOT NULL,"
    "  status TEXT NOT NULL,"
    "  error TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL,"
    "  adds_paths INTEGER NOT NULL,"
    "  policy TEXT NOT NULL," /* last, so that reading the rest does not walk through it */
    "  UNIQUE (sandbox, version)"
    ");"
    "CREATE INDEX revisions_by_status ON revisions (sandbox, status);"

    "CREATE TABLE global_loads (" /* how each sandbox last fared with a global policy */
    "  sandbox TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  version INTEGER NOT NULL,"
    "  error TEXT NOT NULL"
    ");"

    "CREATE TABLE profiles ("
    "  id TEXT NOT NULL,"
    "  global INTEGER NOT NULL,"
    "  version INTEGER NOT NULL,"
    "  file TEXT NOT NULL," /* its ending tells the language */
    "  text TEXT NOT NULL,"
    "  PRIMARY KEY (id, global)"
    ");"

    "CREATE TABLE script_results (key BLOB PRIMARY KEY, result TEXT NOT NULL);"

    "CREATE TABLE providers ("
    "  name TEXT PRIMARY KEY,"
    "  type TEXT NOT NULL,"
    "  global_profile INTEGER NOT NULL,"
    "  config TEXT NOT NULL," /* JSON */
    "  labels TEXT NOT NULL," /* JSON */
    "  created_ms INTEGER NOT NULL,"
    "  resource_version INTEGER NOT NULL"
    ");"

    "CREATE TABLE credentials ("
    "  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,"
    "  key TEXT NOT NULL,"
    "  sealed BLOB NOT NULL," /* empty until it is minted */
    "  expires_ms INTEGER NOT NULL,"
    "  PRIMARY KEY (provider, key)"
    ") WITHOUT ROWID;"

    "CREATE TABLE refreshes ("
    "  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,"
    "  key TEXT NOT NULL,"
    "  strategy TEXT NOT NULL,"
    "  sealed BLOB NOT NULL,"     /* the material, as JSON */
    "  next_ms INTEGER NOT NULL," /* 0 while it waits for a person */
    "  last_ms INTEGER NOT NULL DEFAULT 0,"
    "  recovery TEXT NOT NULL DEFAULT ''," /* these three are of the last attempt */
    "  code TEXT NOT NULL DEFAULT '',"
    "  error TEXT NOT NULL DEFAULT '',"
    "  PRIMARY KEY (provider, key)"
    ") WITHOUT ROWID;"

    "CREATE TABLE attachments ("
    "  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  provider TEXT NOT NULL REFERENCES providers (name) ON DELETE CASCADE,"
    "  seed BLOB NOT NULL," /* of its placeholders */
    "  UNIQUE (sandbox, provider)"
    ");"

    "CREATE TABLE settings ("
    "  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE," /* NULL for a global one */
    "  key TEXT NOT NULL,"
    "  value TEXT NOT NULL,"
    "  UNIQUE (sandbox, key)"
    ");",
    NULL,
};
