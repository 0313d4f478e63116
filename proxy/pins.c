#include "proxy/pins.h"

#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"
#include "proxy/decision.h"

/* The plain SHA-256 calls use the processor's instructions, and skip the milliseconds that
 * OpenSSL's providers take to start. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK_SIZE = 64 * 1024, BLOCKS_PER_SLICE = 32, MAX_UNUSED_FILES = 1024 };

struct pin_file {
    struct pins *pins;
    struct file_identity identity;
    size_t users; /* origins, and the worker while it hashes */
    struct list_link unused_link;
    struct list waits;
    enum { FILE_UNHASHED, FILE_HASHING, FILE_HASHED, FILE_FAILED } state;

    /* The worker's, while it hashes. */
    struct work work;
    int fd;
    uint64_t offset;
    SHA256_CTX context;
    bool finished;
    const char *failure;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

struct pin {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char path[];
};

struct pins {
    struct worker *worker;
    struct map files;   /* by identity */
    struct list unused; /* hashed files that no origin holds, oldest first */
    struct map paths;
    char *block; /* the worker's */
};

/* The next caller with this identity starts afresh. */
static void unlist_file(struct pin_file *file)
{
    struct str key = file_identity_str(&file->identity);
    if (map_get(&file->pins->files, key) == file)
        map_remove(&file->pins->files, key);
}

static void free_file(struct pin_file *file)
{
    unlist_file(file);
    list_remove(&file->pins->unused, &file->unused_link);
    fd_close(&file->fd);
    free(file);
}

static struct pin_file *hold_file(struct pins *pins, const struct executable *executable)
{
    struct pin_file *file = map_get(&pins->files, file_identity_str(&executable->identity));
    if (!file) {
        file = NEW(struct pin_file);
        file->pins = pins;
        file->identity = executable->identity;
        file->fd = -1;
        map_put(&pins->files, file_identity_str(&file->identity), file);
    }
    if (file->state == FILE_UNHASHED && executable->hashed) {
        memcpy(file->digest, executable->digest.bytes, sizeof file->digest);
        file->state = FILE_HASHED;
    }
    if (file->state == FILE_UNHASHED && file->fd < 0 && executable->fd >= 0)
        file->fd = fcntl(executable->fd, F_DUPFD_CLOEXEC, 0);
    list_remove(&pins->unused, &file->unused_link);
    file->users++;
    return file;
}

static void release_file(struct pin_file *file)
{
    struct list *unused = &file->pins->unused;
    if (--file->users > 0)
        return;
    if (file->state != FILE_HASHED) {
        free_file(file);
        return;
    }
    list_append(unused, &file->unused_link);
    if (unused->count > MAX_UNUSED_FILES)
        free_file(LIST_ITEM(unused->first, struct pin_file, unused_link));
}

static void hash_slice(struct work *work)
{
    struct pin_file *file = CONTAINER_OF(work, struct pin_file, work);
    char *block = file->pins->block;
    for (int i = 0; i < BLOCKS_PER_SLICE && !file->finished; i++) {
        ssize_t count = pread(file->fd, block, BLOCK_SIZE, (off_t)file->offset);
        if (count > 0) {
            SHA256_Update(&file->context, block, (size_t)count);
            file->offset += (uint64_t)count;
        } else if (count == 0 || errno != EINTR) {
            SHA256_Final(file->digest, &file->context);
            file->finished = true;
            if (count < 0)
                file->failure = "it cannot be read; make it readable";
            else if (!file_has_identity(file->fd, &file->identity))
                file->failure = "it changed while it was being read; try again";
        }
    }
}

static void slice_hashed(struct work *work)
{
    struct pin_file *file = CONTAINER_OF(work, struct pin_file, work);
    if (!file->finished && file->users > 1) {
        worker_submit(file->pins->worker, work);
        return;
    }
    fd_close(&file->fd);
    file->state = file->finished && !file->failure ? FILE_HASHED : FILE_FAILED;
    if (file->state == FILE_FAILED)
        unlist_file(file);
    while (file->waits.first) {
        struct pin_wait *wait = LIST_ITEM(file->waits.first, struct pin_wait, link);
        pin_wait_cancel(wait);
        wait->waker.wake(wait->waker.owner);
    }
    release_file(file);
}

static void await_hash(struct pin_file *file, struct pin_wait *wait)
{
    struct pins *pins = file->pins;
    pin_wait_cancel(wait);
    wait->file = file;
    list_append(&file->waits, &wait->link);
    if (file->state == FILE_HASHING)
        return;
    if (!pins->block)
        pins->block = mem_alloc(1, BLOCK_SIZE);
    file->state = FILE_HASHING;
    file->users++;
    file->work = (struct work){.run = hash_slice, .done = slice_hashed};
    SHA256_Init(&file->context);
    worker_submit(pins->worker, &file->work);
}

static bool matches_pin(struct pins *pins, struct str path, const struct pin_file *file,
                        struct err *err)
{
    if (file->state == FILE_FAILED)
        return fail(err, "binary %.*s cannot be hashed: %s", STR_ARG(path), file->failure);
    struct pin *pin = map_get(&pins->paths, path);
    if (pin && memcmp(pin->digest, file->digest, sizeof pin->digest) != 0)
        return fail(err,
                    "binary %.*s has changed since its first connection (SHA-256 mismatch); "
                    "to trust the new file, approve its draft, which 'ultari rule get' lists",
                    STR_ARG(path));
    if (pin)
        return true;
    if (pins->paths.count == PINS_MAX_PATHS)
        return fail(err, "more than %d binaries have connected; restart the sandbox",
                    PINS_MAX_PATHS);
    pin = mem_alloc(1, sizeof *pin + path.len);
    memcpy(pin->digest, file->digest, sizeof pin->digest);
    memcpy(pin->path, path.ptr, path.len);
    map_put(&pins->paths, (struct str){pin->path, path.len}, pin);
    return true;
}

enum outcome pins_check(struct pins *pins, const struct origin *origin, uint64_t links,
                        struct pin_wait *wait, struct err *err)
{
    for (size_t i = 0; i < origin->depth; i++) {
        if (!(links >> i & 1))
            continue;
        struct pin_file *file = origin->files[i];
        if (file->state == FILE_UNHASHED || file->state == FILE_HASHING) {
            if (wait)
                await_hash(file, wait);
            return OUTCOME_WAIT;
        }
        if (!matches_pin(pins, origin->paths[i], file, err))
            return OUTCOME_REFUSED;
    }
    return OUTCOME_READY;
}

bool pins_take_changed(const struct pins *pins, const struct origin *origin, uint64_t *links,
                       struct str *path, struct digest *digest)
{
    for (size_t i = 0; i < origin->depth; i++) {
        if (!(*links >> i & 1))
            continue;
        const struct pin_file *file = origin->files[i];
        const struct pin *pin = map_get(&pins->paths, origin->paths[i]);
        if (!pin || file->state != FILE_HASHED)
            return false;
        if (memcmp(pin->digest, file->digest, sizeof pin->digest) != 0) {
            *links &= ~((uint64_t)1 << i);
            *path = origin->paths[i];
            memcpy(digest->bytes, file->digest, sizeof digest->bytes);
            return true;
        }
    }
    return false;
}

void pin_wait_cancel(struct pin_wait *wait)
{
    if (wait->file)
        list_remove(&wait->file->waits, &wait->link);
    wait->file = NULL;
}

struct origin *origin_new(struct pins *pins, const struct caller *caller)
{
    size_t depth = size_min(caller->depth, CALLER_MAX_DEPTH);
    size_t size = sizeof(struct origin) + depth * (sizeof(struct str) + sizeof(struct pin_file *));
    for (size_t i = 0; i < depth; i++)
        size += caller->chain[i].path.len;

    struct origin *origin = mem_alloc(1, size);
    origin->pid = caller->pid;
    origin->depth = depth;
    origin->holders = 1;
    origin->paths = (struct str *)(origin + 1);
    origin->files = (struct pin_file **)(origin->paths + depth);
    char *text = (char *)(origin->files + depth);
    for (size_t i = 0; i < depth; i++) {
        struct str path = caller->chain[i].path;
        if (path.len > 0)
            memcpy(text, path.ptr, path.len);
        origin->paths[i] = (struct str){text, path.len};
        origin->files[i] = hold_file(pins, &caller->chain[i]);
        text += path.len;
    }
    return origin;
}

struct origin *origin_retain(struct origin *origin)
{
    origin->holders++;
    return origin;
}

void origin_free(struct origin *origin)
{
    if (--origin->holders > 0)
        return;
    for (size_t i = 0; !origin->witness && i < origin->depth; i++)
        release_file(origin->files[i]);
    if (origin->witness && origin->witness->ended)
        origin->witness->ended(origin->witness);
    free(origin);
}

struct origin *origin_witnessed(struct witness *witness, const struct str *paths, size_t depth)
{
    struct origin *origin = mem_alloc(1, sizeof *origin + depth * sizeof *paths);
    *origin = (struct origin){.depth = depth, .holders = 1, .witness = witness};
    origin->paths = memcpy(origin + 1, paths, depth * sizeof *paths);
    return origin;
}

struct pins *pins_new(struct worker *worker)
{
    struct pins *pins = NEW(struct pins);
    pins->worker = worker;
    return pins;
}

void pins_free(struct pins *pins)
{
    worker_drain(pins->worker);
    LIST_EACH(file, &pins->unused, struct pin_file, unused_link)
        free_file(file);
    MAP_EACH(entry, &pins->paths)
        free(entry->value);
    map_free(&pins->files);
    map_free(&pins->paths);
    free(pins->block);
    free(pins);
}
