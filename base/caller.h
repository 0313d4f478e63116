/* Who opened a connection, as the kernel reports it inside the fence. */
#pragma once

#include "base/digest.h"

#include <sys/stat.h>

enum { CALLER_MAX_DEPTH = 64 };

/* Equal identities mean the same contents. It has no padding, so it can be a map key. */
struct file_identity {
    uint64_t device, inode, size;
    uint64_t modified_ns, changed_ns;
};

struct file_identity file_identity_of(const struct stat *file);
/* Has the open file still this identity? Once its process has ended a file can be rewritten, and a
 * digest would vouch for other bytes than those that ran. */
bool file_has_identity(int fd, const struct file_identity *identity);

static inline struct str file_identity_str(const struct file_identity *identity)
{
    return (struct str){(const char *)identity, sizeof *identity};
}

struct executable {
    struct str path; /* inside the fence; any bytes but NUL */
    struct file_identity identity;
    int fd; /* open for reading, or -1 */
    /* Where descriptors cannot pass, the file is hashed inside the fence instead. */
    bool hashed;
    struct digest digest;
};

/* Whoever is handed one borrows it, descriptors included, for that call only. */
struct caller {
    uint32_t pid; /* inside the fence */
    /* The caller's executable, then its ancestors', nearest first. Empty if it is unknown. */
    struct executable *chain;
    size_t depth;
};
