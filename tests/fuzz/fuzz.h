/* The fuzz targets, all in one libFuzzer program. A target checks properties with the CHECK macros
 * of the unit tests, and keeps nothing from one input to the next.
 *
 *     FUZZ(name, "tests/unit/name_test.c", NULL)
 *     {
 *         CHECK_STR(written(read(input)), input);
 *     }
 *
 * Its seeds are the string literals of those tests (a list of patterns with spaces between), and
 * what the optional function gives to fuzz_seed.
 *
 * Small parsers share a target, each as a FUZZ_PART. An input's first byte is the letter of a part,
 * which gets the rest. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"
#include "tests/unit/check.h"

struct fuzz_target {
    const char *name;
    char letter; /* of a part; else 0 */
    const char *tests;
    void (*more_seeds)(void);
    void (*run)(struct str input);
    void (*prepare)(void); /* optional; runs while the process still has one thread */
    struct fuzz_target *next;
};

#define FUZZ(name, tests, more_seeds) FUZZ_PREPARED(name, 0, name, tests, more_seeds, NULL)
#define FUZZ_PART(name, letter, part, tests, more_seeds) \
    FUZZ_PREPARED(name, letter, part, tests, more_seeds, NULL)
#define FUZZ_PREPARED(name, letter, part, tests, more_seeds, prepare) \
    static void fuzz_##part(struct str input); \
    __attribute__((constructor)) static void register_##part(void) \
    { \
        static struct fuzz_target target = {#name,       letter,  tests, more_seeds, \
                                            fuzz_##part, prepare, NULL}; \
        fuzz_register(&target); \
    } \
    static void fuzz_##part(struct str input)

#define BYTES(...) ((struct str){(const char *)&(__VA_ARGS__), sizeof(__VA_ARGS__)})

void fuzz_register(struct fuzz_target *target);
void fuzz_seed(struct str bytes);
/* Writes each seed as a file in the folder. */
void fuzz_write_seeds(const struct fuzz_target *target, const char *folder);

/* An input as it would come from a socket. Set the first two members. */
struct trickle {
    struct str unsent;
    size_t step;
    struct str in; /* what has come and is not consumed; nothing around it may be read */
    char *block;
};

/* False at the end of the input. */
bool trickle_more(struct trickle *trickle);
void trickle_free(struct trickle *trickle);
#define AUTO_TRICKLE CLEANUP(trickle_free)

/* A small step, which varies with the input. */
static inline size_t trickle_step(struct str input)
{
    return 1 + input.len % 7 + input.len / 128;
}

/* For code that makes files as the input says, and if faulty would follow its links. Between
 * scratch_enter and scratch_leave the root is a small tmpfs in a mount namespace of its own, with
 * /proc, a decoy /out/secret, and /in, where the links "folder" and "file" lead to the decoy. */
void scratch_prepare(void);
void scratch_enter(void);
void scratch_check_decoy(void);
/* Checks that nothing in /in has a set-id bit or is a device, and removes it. */
void scratch_leave(void);
