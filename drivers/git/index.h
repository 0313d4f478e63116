/* Reads git's index (gitformat-index(5), versions 2 to 4), and marks submodules in it. No I/O. */
#pragma once

#include "base/buf.h"

enum { GIT_INDEX_MAX = 1 << 30 };
enum { GIT_SHA1_SIZE = 20, GIT_SHA256_SIZE = 32 };

/* Borrows its text. */
struct git_index {
    struct str text;
    size_t hash_size;
    size_t count, submodules;
    bool is_partial; /* it is split or sparse, so that some of its entries are elsewhere */
};

/* False unless every entry is as git would write it. Git checks a path when it is staged, and
 * writes to whatever one it reads here. Also false if the paths together are out of all proportion
 * to the text. */
MUST_USE bool git_index_parse(struct str text, struct git_index *out);
/* The same where the repository is known: with another size of hash, git would find other entries.
 * Nothing has the size 0. */
MUST_USE bool git_index_parse_as(struct str text, size_t hash_size, struct git_index *out);
/* The size that a repository's config gives its hashes; 0 if that is in doubt. */
size_t git_hash_size(struct str config);

struct git_index_entry {
    struct str path; /* valid during the visit */
    bool is_submodule;
    bool is_marked; /* as unchanged, so that git does not look at it in the work tree */
    size_t flags_at;
};

typedef void git_index_visit(void *context, const struct git_index_entry *entry);
void git_index_each(const struct git_index *index, git_index_visit *visit, void *context);

/* Do both stage the same, whatever they note of the files' times and of submodules' marks? */
bool git_index_same(struct str a, struct str b);

/* These change the text that `index` was parsed from. Seal it after marking. */
void git_index_mark(struct buf *text, const struct git_index_entry *entry, bool marked);
void git_index_seal(struct buf *text, const struct git_index *index);
