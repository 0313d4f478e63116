/* Seals secrets for storage with AES-256-GCM. The key is derived from a file of its own. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

enum { VAULT_KEY_FILE_MIN = 32, VAULT_KEY_FILE_MAX = 64 << 10 };

struct vault {
    uint8_t key[32];
    char id[8]; /* starts all that it seals, to tell another key from damage */
};

/* The file, which may be a link, must be the user's alone; blanks around its contents do not count.
 * With `may_create`, one is made if there is nothing of that name. */
MUST_USE bool vault_open(const char *path, bool may_create, struct vault *out, struct err *err);
/* From a secret that cannot be guessed, in place of a file. */
void vault_derive(struct str secret, struct vault *out);
void vault_close(struct vault *vault);
#define AUTO_VAULT CLEANUP(vault_close)

/* `label` says whose secret it is: it opens under no other. The result lives in the arena. */
struct str vault_seal(const struct vault *vault, struct arena *arena, struct str label,
                      struct str plain);
/* Was it sealed with this key? */
bool vault_fits(const struct vault *vault, struct str sealed);
/* *plain ends in NUL and lives in the arena, which the caller wipes. */
MUST_USE bool vault_unseal(const struct vault *vault, struct arena *arena, struct str label,
                           struct str sealed, struct str *plain);
