/* The file that holds a backup's contents (gateway/backup.h), plain or sealed. It is JSON:
 *
 *     {"format": "ultari-backup", "version": 1, "sha256": HEX, "backup": BACKUP}
 *
 * BACKUP is {"contents": ...} or {"kdf", "rounds", "salt", "sealed"}. The hash is of BACKUP on one
 * line, so other line endings or indentation do no harm, and it tells damage from a wrong
 * passphrase. It is no signature. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

/* For a backup with keys: asks for a new passphrase, adds how it is stretched to `backup`, and
 * gives the secret that the gateway is to seal with, in the arena of args. */
MUST_USE bool backup_file_new_secret(struct args *args, struct json backup, const char **secret,
                                     struct err *err);

/* Would backup_file_write refuse this path? */
MUST_USE bool backup_file_check_target(const char *path, bool replace, struct err *err);
/* Mode 0600. A file that is replaced stays until the new one is whole. */
MUST_USE bool backup_file_write(struct arena *arena, const char *path, bool replace,
                                struct json backup, struct err *err);

/* Asks for the passphrase if there is one. The contents live in the arena of args. */
MUST_USE bool backup_file_read(struct args *args, const char *path, yyjson_val **contents,
                               struct err *err);
