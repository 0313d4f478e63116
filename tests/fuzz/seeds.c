/* Takes a target's seeds from the source of its unit tests, so that they grow with those. */
#include "base/file.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

enum { SOURCE_MAX = 1 << 20 };

static const char *seed_folder;
static char seed_letter;

void fuzz_seed(struct str bytes)
{
    static unsigned count;
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "%s/%05u", seed_folder, count++);
    FILE *file = fopen(buf_cstr(&path), "we");
    CHECK(file && (!seed_letter || fputc(seed_letter, file) != EOF));
    CHECK(fwrite(bytes.ptr, 1, bytes.len, file) == bytes.len && fclose(file) == 0);
}

static char take_digits(struct str *rest, int base, size_t most)
{
    int value = 0;
    for (; most && rest->len; most--, *rest = str_skip(*rest, 1)) {
        int digit = ascii_hex_value(rest->ptr[0]);
        if (digit < 0 || digit >= base)
            break;
        value = value * base + digit;
    }
    return (char)value;
}

static char take_character(struct str *rest)
{
    bool escaped = rest->len > 1 && str_consume(rest, STR("\\"));
    if (escaped && str_consume(rest, STR("x")))
        return take_digits(rest, 16, 2);
    char c = rest->ptr[0];
    if (escaped && ascii_is_digit(c))
        return take_digits(rest, 8, 3);
    *rest = str_skip(*rest, 1);
    size_t named = str_find(STR("nrt"), c);
    return (char)(escaped && named < 3 ? "\n\r\t"[named] : c);
}

/* Literals that stand side by side are one. */
static void seed_literals(struct str source)
{
    AUTO_BUF struct buf literal = {0};
    while (source.len) {
        if (str_consume(&source, STR("'\"'")))
            continue;
        if (str_consume(&source, STR("\""))) {
            while (source.len && !str_consume(&source, STR("\"")))
                buf_add_char(&literal, take_character(&source));
            continue;
        }
        if (literal.len && !str_has(STR(" \n\\"), source.ptr[0])) {
            fuzz_seed(buf_str(&literal));
            buf_clear(&literal);
        }
        source = str_skip(source, 1);
    }
}

static void seed_from_test(const char *path)
{
    AUTO_BUF struct buf source = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0 && fd_read_all(fd, SOURCE_MAX, &source));
    seed_literals(buf_str(&source));
}

void fuzz_write_seeds(const struct fuzz_target *target, const char *folder)
{
    seed_folder = folder;
    seed_letter = target->letter;
    for (struct str rest = str_from(target->tests), word; str_next(&rest, ' ', &word);) {
        AUTO_FREE char *pattern = mem_cstr(word);
        glob_t found;
        if (glob(pattern, 0, NULL, &found) != 0)
            FAIL("no test is named %s; run this from the root of the checkout", pattern);
        for (size_t i = 0; i < found.gl_pathc; i++)
            seed_from_test(found.gl_pathv[i]);
        globfree(&found);
    }
    if (target->more_seeds)
        target->more_seeds();
}
