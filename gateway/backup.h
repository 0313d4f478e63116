/* The contents of a backup (docs/backup.md), and the routes that make and restore them.
 *
 * The contents are an object of sections, and each section is an object of items by name:
 *
 *     setting                   the value
 *     profile, global-profile   {file, text}
 *     hook                      the source
 *     provider                  {record, refreshes}: the body that would create it, and for each
 *                               minted key {material, next_ms}
 *     policy                    the text of the one named "global"
 *     sandbox-policy            the text of a sandbox's own
 *
 * A change to this that an older Ultari would misread needs a new BACKUP_VERSION. */
#pragma once

#include "gateway/gateway.h"

enum { BACKUP_VERSION = 1 };

/* What contents with secrets are sealed as; see vault_seal. */
#define BACKUP_LABEL STR("ultari backup")
#define BACKUP_SANDBOX_POLICIES "sandbox-policy"

extern const struct feature feature_backup;

/* ---- Between the feature's own files ---- */

enum backup_secrets { BACKUP_NO_SECRETS, BACKUP_SECRET_SETTINGS, BACKUP_ALL_SECRETS };

/* This host's contents, in the request's arena. Items that are left out for their secrets are named
 * in the array `left_out`. */
MUST_USE bool backup_collect(struct request *request, enum backup_secrets secrets,
                             struct json left_out, yyjson_val **out);
MUST_USE bool backup_restore(struct request *request);
