#include "cli/backup_file.h"

#include "base/digest.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/random.h"
#include "base/small_file.h"
#include "cli/passphrase.h"
#include "gateway/backup.h"
#include "providers/vault.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "ultari-backup"
#define KDF "pbkdf2-hmac-sha256"

enum { ROUNDS = 600000, MOST_ROUNDS = 20000000, SALT_BYTES = 16, LARGEST_FILE = 32 << 20 };

static const char *in_hex(struct arena *arena, const void *bytes, size_t len)
{
    AUTO_BUF struct buf text = {.secret = true};
    buf_add_hex(&text, bytes, len);
    return arena_cstr(arena, buf_str(&text));
}

static bool stretch_passphrase(struct args *args, bool is_new, struct str salt, int rounds,
                               const char **secret, struct err *err)
{
    AUTO_BUF struct buf passphrase = {.secret = true};
    unsigned char key[32];
    if (!passphrase_read(args, is_new, &passphrase, err))
        return false;
    if (!PKCS5_PBKDF2_HMAC(passphrase.ptr, (int)passphrase.len, (const unsigned char *)salt.ptr,
                           (int)salt.len, rounds, EVP_sha256(), sizeof key, key))
        return fail(err, "cannot derive a key from the passphrase");
    *secret = in_hex(&args->arena, key, sizeof key);
    explicit_bzero(key, sizeof key);
    return true;
}

bool backup_file_new_secret(struct args *args, struct json backup, const char **secret,
                            struct err *err)
{
    char salt[SALT_BYTES];
    random_fill(salt, sizeof salt);
    json_add_text(backup, "kdf", KDF);
    json_add_int(backup, "rounds", ROUNDS);
    json_add_text(backup, "salt", in_hex(&args->arena, salt, sizeof salt));
    return stretch_passphrase(args, true, (struct str){salt, sizeof salt}, ROUNDS, secret, err);
}

/* Writing */

bool backup_file_check_target(const char *path, bool replace, struct err *err)
{
    struct stat info;
    if (strcmp(path, "-") == 0)
        return fail(err, "a backup is not written to standard output; give the name of a file");
    if (lstat(path, &info) < 0)
        return true;
    if (!S_ISREG(info.st_mode))
        return fail(err, "%s exists and is not a regular file; give the name of a new one", path);
    return replace || fail(err, "%s exists; give another name, or add --replace", path);
}

bool backup_file_write(struct arena *arena, const char *path, bool replace, struct json backup,
                       struct err *err)
{
    yyjson_val *frozen = json_freeze(backup);
    struct json file = json_object(arena);
    json_add_text(file, "format", FORMAT);
    json_add_int(file, "version", BACKUP_VERSION);
    json_add_text(file, "sha256", digest_hex(json_object_text(arena, frozen)).text);
    json_add_copy(file, "backup", frozen);
    AUTO_FREE char *text = yyjson_mut_val_write(
        file.value, YYJSON_WRITE_PRETTY_TWO_SPACES | YYJSON_WRITE_ESCAPE_UNICODE, NULL);
    const char *draft = replace ? arena_printf(arena, "%s.%d", path, getpid()) : path;
    if (!text)
        return fail(err, "there is not enough memory for the backup");
    if (!small_file_create(draft, 0600, str_from(arena_printf(arena, "%s\n", text))))
        return fail_errno(err, "cannot write %s", draft);
    if (!replace || rename(draft, path) == 0)
        return true;
    err_set_errno(err, "cannot replace %s", path);
    (void)unlink(draft);
    return false;
}

/* Reading */

static bool fail_damaged(const char *path, const char *how, struct err *err)
{
    return fail(err, "%s is damaged or was edited (%s); copy it again from where it was made", path,
                how);
}

static bool unwrap(struct arena *arena, const char *path, struct str text, yyjson_val **backup,
                   struct err *err)
{
    yyjson_val *file;
    struct err why;
    (void)str_consume(&text, STR("\xef\xbb\xbf"));
    if (!str_contains(text, STR("\"" FORMAT "\"")))
        return fail(err,
                    "%s is not a backup of Ultari's, in UTF-8; give a file that 'ultari "
                    "backup' wrote",
                    path);
    if (!json_parse(arena, text, &file, &why))
        return fail_damaged(path, why.text, err);
    int64_t version = json_get_int(file, "version");
    if (version > BACKUP_VERSION)
        return fail(err, "%s has format %jd, and this Ultari reads up to %d; upgrade Ultari here",
                    path, (intmax_t)version, BACKUP_VERSION);
    *backup = yyjson_obj_get(file, "backup");
    if (version < 1 || !yyjson_is_obj(*backup))
        return fail_damaged(path, "it lacks its version or its contents", err);
    return strcmp(digest_hex(json_object_text(arena, *backup)).text,
                  json_get_text(file, "sha256")) == 0 ||
           fail_damaged(path, "its checksum does not match", err);
}

static bool unseal(struct args *args, const char *path, yyjson_val *backup, yyjson_val **contents,
                   struct err *err)
{
    AUTO_BUF struct buf salt = {0}, sealed = {0};
    int64_t rounds = json_get_int(backup, "rounds");
    const char *secret;
    struct str plain;
    if (strcmp(json_get_text(backup, "kdf"), KDF) != 0 || rounds < 1 || rounds > MOST_ROUNDS ||
        !hex_decode(&salt, str_from(json_get_text(backup, "salt"))) || salt.len != SALT_BYTES ||
        !base64_decode(&sealed, str_from(json_get_text(backup, "sealed"))))
        return fail_damaged(path, "it does not say how it was sealed", err);
    if (!stretch_passphrase(args, false, buf_str(&salt), (int)rounds, &secret, err))
        return false;
    AUTO_VAULT struct vault vault = {0};
    vault_derive(str_from(secret), &vault);
    if (!vault_fits(&vault, buf_str(&sealed)))
        return fail(err, "that is not the passphrase of %s; try again", path);
    return (vault_unseal(&vault, &args->arena, BACKUP_LABEL, buf_str(&sealed), &plain) ||
            fail_damaged(path, "its seal is broken", err)) &&
           json_parse(&args->arena, plain, contents, err);
}

bool backup_file_read(struct args *args, const char *path, yyjson_val **contents, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    yyjson_val *backup;
    if (!file_read(path, LARGEST_FILE, &text, err) ||
        !unwrap(&args->arena, path, buf_str(&text), &backup, err))
        return false;
    *contents = yyjson_obj_get(backup, "contents");
    if (!*contents)
        return unseal(args, path, backup, contents, err);
    /* Anyone can write a plain one, so it must not pass for the sealed one that was expected. */
    return !args_has(args, "passphrase-file") ||
           fail(err,
                "%s has no passphrase, and so no keys; if that is as you expect, leave out "
                "--passphrase-file",
                path);
}
