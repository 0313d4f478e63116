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

    "CREATE TABLE chunks ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL UNIQUE,"
    "  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  key TEXT NOT NULL,"
    "  site TEXT NOT NULL,"
    "  stage INTEGER NOT NULL,"
    "  binary TEXT NOT NULL,"
    "  status INTEGER,"
    "  deciding INTEGER,"
    "  stale INTEGER NOT NULL DEFAULT 0," /* its review is due again */
    "  expired INTEGER NOT NULL DEFAULT 0,"
    "  hits INTEGER,"
    "  created_ms INTEGER NOT NULL,"
    "  seen_ms INTEGER,"
    "  decided_ms INTEGER,"
    "  decided_by TEXT,"
    "  policy_version INTEGER,"
    "  expires_at INTEGER,"
    "  judged TEXT,"
    "  reason TEXT,"
    "  rule TEXT NOT NULL," /* JSON, like the next two */
    "  facts TEXT NOT NULL,"
    "  review TEXT"
    ");"
    "CREATE INDEX chunks_by_key ON chunks (sandbox, key);"
    "CREATE INDEX chunks_by_status ON chunks (status, sandbox);"
    "CREATE INDEX chunks_deciding ON chunks (sandbox) WHERE deciding;"
    "CREATE INDEX chunks_stale ON chunks (serial) WHERE stale;"
    "CREATE INDEX chunks_expiring ON chunks (expires_at) WHERE expires_at > 0 AND NOT expired;"

    "CREATE TABLE chunk_history ("
    "  sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
    "  time_ms INTEGER NOT NULL,"
    "  event TEXT NOT NULL,"
    "  chunk TEXT NOT NULL,"
    "  rule_name TEXT NOT NULL,"
    "  detail TEXT NOT NULL"
    ");"
    "CREATE INDEX history_by_sandbox ON chunk_history (sandbox);"

    "CREATE TABLE hooks ("
    "  name TEXT PRIMARY KEY,"
    "  hash TEXT NOT NULL,"
    "  added_ms INTEGER NOT NULL,"
    "  source TEXT NOT NULL"
    ");"

    "CREATE TABLE settings ("
    "  sandbox TEXT REFERENCES sandboxes (id) ON DELETE CASCADE," /* NULL for a global one */
    "  key TEXT NOT NULL,"
    "  value TEXT NOT NULL,"
    "  UNIQUE (sandbox, key)"
    ");",
    NULL,
};
