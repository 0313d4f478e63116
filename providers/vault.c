#include "providers/vault.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/random.h"

#include <bearssl.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The ciphertext follows it. */
struct header {
    char id[8], nonce[12], tag[16];
};

struct cipher {
    br_aes_ct64_ctr_keys aes;
    br_gcm_context gcm;
};

/* It is on disk, whole, before anything is sealed with it. */
static bool create_key(const char *path, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {.secret = true};
    char bytes[VAULT_KEY_FILE_MIN];
    random_fill(bytes, sizeof bytes);
    buf_add_hex(&text, bytes, sizeof bytes);
    buf_add_char(&text, '\n');
    explicit_bzero(bytes, sizeof bytes);

    const char *draft = arena_printf(&arena, "%s.new", path);
    (void)unlink(draft);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, buf_str(&text)) || fsync(fd) < 0 || rename(draft, path) < 0)
        return fail_errno(err, "cannot make the key file %s", path);
    AUTO_CLOSE int folder =
        open(dirname(arena_cstr(&arena, str_from(path))), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void)fsync(folder); /* some file systems refuse */
    return true;
}

static bool read_key(const char *path, struct buf *out, struct err *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 && errno == ENOENT)
        return fail(err,
                    "the key file %s is missing; put it back, or delete the providers and create "
                    "them again",
                    path);
    if (fd < 0 || fstat(fd, &info) < 0)
        return fail_errno(err, "cannot open the key file %s", path);
    if (!S_ISREG(info.st_mode))
        return fail(err, "the key file %s is not a regular file; make it one", path);
    if (info.st_mode & (S_IRWXG | S_IRWXO))
        return fail(err, "the key file %s is open to other users; chmod it 600", path);
    if (!fd_read_all(fd, VAULT_KEY_FILE_MAX, out))
        return fail_errno(err, "cannot read the key file %s", path);
    return str_trim(buf_str(out)).len >= VAULT_KEY_FILE_MIN ||
           fail(err, "the key file %s is too short; it needs %d random bytes or more", path,
                VAULT_KEY_FILE_MIN);
}

static void derive(struct str secret, struct str purpose, void *out, size_t size)
{
    struct digest digest = digest_hmac_sha256(secret, purpose);
    memcpy(out, digest.bytes, size);
    explicit_bzero(&digest, sizeof digest);
}

void vault_derive(struct str secret, struct vault *out)
{
    derive(secret, STR("ultari vault key"), out->key, sizeof out->key);
    derive(secret, STR("ultari vault id"), out->id, sizeof out->id);
}

bool vault_open(const char *path, bool may_create, struct vault *out, struct err *err)
{
    AUTO_BUF struct buf text = {.secret = true};
    struct stat info;
    if (may_create && lstat(path, &info) < 0 && errno == ENOENT && !create_key(path, err))
        return false;
    if (!read_key(path, &text, err))
        return false;
    vault_derive(str_trim(buf_str(&text)), out);
    return true;
}

void vault_close(struct vault *vault)
{
    explicit_bzero(vault, sizeof *vault);
}

static void cipher_wipe(struct cipher *cipher)
{
    explicit_bzero(cipher, sizeof *cipher);
}

static void cipher_start(struct cipher *cipher, const struct vault *vault,
                         const struct header *header, struct str label)
{
    br_aes_ct64_ctr_init(&cipher->aes, vault->key, sizeof vault->key);
    br_gcm_init(&cipher->gcm, &cipher->aes.vtable, br_ghash_ctmul64);
    br_gcm_reset(&cipher->gcm, header->nonce, sizeof header->nonce);
    br_gcm_aad_inject(&cipher->gcm, label.ptr, label.len);
    br_gcm_flip(&cipher->gcm);
}

struct str vault_seal(const struct vault *vault, struct arena *arena, struct str label,
                      struct str plain)
{
    struct header *header = arena_alloc(arena, sizeof *header + plain.len, 1);
    memcpy(header->id, vault->id, sizeof header->id);
    random_fill(header->nonce, sizeof header->nonce);
    memcpy(header + 1, plain.len ? plain.ptr : "", plain.len);
    CLEANUP(cipher_wipe) struct cipher cipher;
    cipher_start(&cipher, vault, header, label);
    br_gcm_run(&cipher.gcm, true, header + 1, plain.len);
    br_gcm_get_tag(&cipher.gcm, header->tag);
    return (struct str){(const char *)header, sizeof *header + plain.len};
}

bool vault_fits(const struct vault *vault, struct str sealed)
{
    return str_starts(sealed, (struct str){vault->id, sizeof vault->id});
}

bool vault_unseal(const struct vault *vault, struct arena *arena, struct str label,
                  struct str sealed, struct str *plain)
{
    const struct header *header = (const struct header *)sealed.ptr;
    if (sealed.len < sizeof *header || !vault_fits(vault, sealed))
        return false;
    struct str body = str_skip(sealed, sizeof *header);
    char *text = arena_cstr(arena, body);
    CLEANUP(cipher_wipe) struct cipher cipher;
    cipher_start(&cipher, vault, header, label);
    br_gcm_run(&cipher.gcm, false, text, body.len);
    if (!br_gcm_check_tag(&cipher.gcm, header->tag))
        return false;
    *plain = (struct str){text, body.len};
    return true;
}
