#include "gateway/secrets.h"

#include "providers/vault.h"

static struct str label_of(struct arena *arena, struct secret_name name)
{
    return str_from(arena_printf(arena, "%d/%s/%s", name.kind, name.provider, name.key));
}

/* `sample` is something sealed, or empty if nothing is. */
static bool open_vault(struct gateway *gateway, struct arena *arena, struct str sample,
                       struct vault *vault, struct err *err)
{
    const char *path = arena_printf(arena, "%s/" SECRETS_KEY_FILE, gateway->state);
    return vault_open(path, !sample.len, vault, err) &&
           (!sample.len || vault_fits(vault, sample) ||
            fail(err,
                 "%s is not the key that the providers were stored with; put that one back, or "
                 "delete the providers and create them again",
                 path));
}

bool secret_seal(struct gateway *gateway, struct arena *arena, struct secret_name name,
                 struct str plain, struct str *sealed, struct err *err)
{
    AUTO_VAULT struct vault vault = {0};
    DB_ROWS(rows, gateway->db,
            "SELECT sealed FROM credentials WHERE length(sealed) > 0 "
            "UNION ALL SELECT sealed FROM refreshes LIMIT 1");
    struct str sample = db_next(&rows) ? arena_str(arena, db_str(&rows, 0)) : STR("");
    if (!db_finish(&rows, err) || !open_vault(gateway, arena, sample, &vault, err))
        return false;
    *sealed = vault_seal(&vault, arena, label_of(arena, name), plain);
    return true;
}

bool secret_open(struct gateway *gateway, struct arena *arena, struct secret_name name,
                 struct str sealed, struct str *plain, struct err *err)
{
    AUTO_VAULT struct vault vault = {0};
    *plain = STR("");
    return !sealed.len || (open_vault(gateway, arena, sealed, &vault, err) &&
                           (vault_unseal(&vault, arena, label_of(arena, name), sealed, plain) ||
                            fail(err, "%s of provider '%s' is damaged in the store; set it again",
                                 name.key, name.provider)));
}

void secrets_forget_replaced(struct db *db)
{
    struct err why;
    if (!db_empty_journal(db, &why))
        report("%s", why.text);
}

bool secrets_commit(struct db_transaction *change, struct err *err)
{
    struct db *db = change->db;
    if (!db_commit(change, err))
        return false;
    secrets_forget_replaced(db);
    return true;
}
