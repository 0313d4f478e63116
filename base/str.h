/* Borrowed bytes with a length. No terminator is implied; zeroed means empty.
 * Case and character classes are ASCII, whatever the locale. */
#pragma once

#include "base/compiler.h"

#include <string.h>

struct str {
    const char *ptr;
    size_t len;
};

/* STR_INIT is for static tables, STR for expressions. Both take a literal. */
#define STR_INIT(literal) \
    { \
        "" literal, sizeof(literal) - 1 \
    }
#define STR(literal) ((struct str)STR_INIT(literal))
/* The two arguments of "%.*s". */
#define STR_ARG(s) (int)(s).len, (s).ptr ? (s).ptr : ""

/* NULL gives the empty slice. */
static inline struct str str_from(const char *text)
{
    return (struct str){text, text ? strlen(text) : 0};
}

/* The length of an array that ends with NULL, such as argv; 0 for NULL. */
static inline size_t cstr_list_count(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static inline bool cstr_list_has(const char *const *list, const char *text)
{
    while (*list && strcmp(*list, text) != 0)
        list++;
    return *list != NULL;
}

static inline bool str_eq(struct str a, struct str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

/* The first n bytes, or all if there are fewer. */
static inline struct str str_head(struct str s, size_t n)
{
    return (struct str){s.ptr, size_min(n, s.len)};
}

/* All after the first n bytes. */
static inline struct str str_skip(struct str s, size_t n)
{
    return n < s.len ? (struct str){s.ptr + n, s.len - n} : (struct str){"", 0};
}

static inline bool str_starts(struct str s, struct str prefix)
{
    return str_eq(str_head(s, prefix.len), prefix);
}

static inline bool str_ends(struct str s, struct str suffix)
{
    return s.len >= suffix.len && str_eq(str_skip(s, s.len - suffix.len), suffix);
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline char ascii_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - ('a' - 'A') : c);
}

static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_alnum(char c)
{
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* The value of a hexadecimal digit, or -1. */
int ascii_hex_value(char c);

bool str_eq_nocase(struct str a, struct str b);
/* Orders like memcmp; a prefix comes first. */
int str_compare(struct str a, struct str b);

/* The index of the first (or last) c, or s.len if there is none. */
size_t str_find(struct str s, char c);
size_t str_find_last(struct str s, char c);
bool str_has(struct str s, char c);
bool str_contains(struct str s, struct str part);
/* Is each byte a letter, a digit or one of `others`? */
bool str_consists_of(struct str s, const char *others);

/* Without leading and trailing spaces, tabs, CRs and LFs. */
struct str str_trim(struct str s);
/* Removes prefix from *s if it is there. */
bool str_consume(struct str *s, struct str prefix);
/* Splits at the first separator. With none: false, *before is s and *after is empty. */
bool str_cut(struct str s, char separator, struct str *before, struct str *after);
/* Takes the next piece off *rest; false once *rest is empty. "a,,b," gives a, "" and b. */
bool str_next(struct str *rest, char separator, struct str *piece);
/* The place of word in "one|other|third", from 0; -1 if it is not there. */
int str_choice(const char *choices, struct str word);

/* Decimal digits only, at least one, and a value of at most max. */
MUST_USE bool str_to_u64(struct str s, uint64_t max, uint64_t *out);
/* Copies with a terminator. Fails if s holds a NUL or does not fit. */
MUST_USE bool str_to_cstr(struct str s, char *out, size_t size);

/* Edits (insert, delete, replace, swap neighbours) from a to b, ignoring case, for "did you
 * mean". SIZE_MAX if either is longer than 64 bytes. */
size_t str_distance(struct str a, struct str b);
