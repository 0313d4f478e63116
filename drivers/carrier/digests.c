#include "drivers/carrier/digests.h"

#include "base/mem.h"

#define OPENSSL_SUPPRESS_DEPRECATED /* as in proxy/pins.c */
#include <openssl/sha.h>

#include <unistd.h>

enum { BLOCK_SIZE = 256 << 10, MAX_KNOWN = 16384 };

struct known {
    struct file_identity identity;
    struct digest digest;
};

static bool recall(struct digests *digests, struct executable *executable)
{
    pthread_mutex_lock(&digests->lock);
    const struct known *known = map_get(&digests->known, file_identity_str(&executable->identity));
    if (known)
        executable->digest = known->digest;
    executable->hashed = known;
    pthread_mutex_unlock(&digests->lock);
    return executable->hashed;
}

bool digests_recall(struct digests *digests, struct caller *caller)
{
    bool complete = true;
    for (size_t i = 0; i < caller->depth; i++)
        complete &= recall(digests, &caller->chain[i]);
    return complete;
}

static bool hash(struct executable *executable)
{
    AUTO_FREE char *block = mem_resize(NULL, BLOCK_SIZE, 1);
    SHA256_CTX context;
    SHA256_Init(&context);
    ssize_t count;
    for (off_t at = 0; (count = pread(executable->fd, block, BLOCK_SIZE, at)) > 0; at += count)
        SHA256_Update(&context, block, (size_t)count);
    SHA256_Final((unsigned char *)executable->digest.bytes, &context);
    executable->hashed = count == 0 && file_has_identity(executable->fd, &executable->identity);
    return executable->hashed;
}

static void remember(struct digests *digests, const struct executable *executable)
{
    struct known *known = NEW(struct known);
    *known = (struct known){executable->identity, executable->digest};
    pthread_mutex_lock(&digests->lock);
    if (digests->known.count == MAX_KNOWN)
        digests_free(digests);
    free(map_remove(&digests->known, file_identity_str(&known->identity)));
    map_put(&digests->known, file_identity_str(&known->identity), known);
    pthread_mutex_unlock(&digests->lock);
}

void digests_compute(struct digests *digests, struct caller *caller)
{
    for (size_t i = 0; i < caller->depth; i++)
        if (!recall(digests, &caller->chain[i]) && hash(&caller->chain[i]))
            remember(digests, &caller->chain[i]);
}

void digests_free(struct digests *digests)
{
    MAP_EACH(entry, &digests->known)
        free(entry->value);
    map_free(&digests->known);
}
