/* Owned bytes that grow. Zeroed means empty. There is no cap: whoever adds
 * untrusted input checks `len` against its own limit. */
#pragma once

#include "base/str.h"

#include <stdarg.h>

struct buf {
    char *ptr;
    size_t len;
    size_t capacity;
    bool secret; /* memory that it gives up is wiped first */
};

/* Valid until the buffer next changes. */
static inline struct str buf_str(const struct buf *buf)
{
    return (struct str){buf->ptr ? buf->ptr : "", buf->len};
}

/* Room for n more bytes; the caller fills some and adds that many to `len`. */
char *buf_reserve(struct buf *buf, size_t n);
/* s must not point into buf. */
void buf_add(struct buf *buf, struct str s);
void buf_add_char(struct buf *buf, char c);
void buf_add_u64(struct buf *buf, uint64_t value);
/* Lower-case hexadecimal. */
void buf_add_hex(struct buf *buf, const void *bytes, size_t len);
PRINTF(2, 3) void buf_printf(struct buf *buf, const char *format, ...);
PRINTF(2, 0) void buf_vprintf(struct buf *buf, const char *format, va_list args);
/* Terminates the contents without changing `len`. */
char *buf_cstr(struct buf *buf);
/* Drops the first n bytes by moving the rest: call it once a batch, not once an item. */
void buf_consume(struct buf *buf, size_t n);
static inline void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->len);
}
/* The buffer is empty and ready again. */
void buf_free(struct buf *buf);

#define AUTO_BUF CLEANUP(buf_free)
