#include "base/buf.h"

#include "base/mem.h"

#include <stdio.h>

/* Kept out of line, so that adding to a buffer with room is a few instructions. */
__attribute__((noinline)) static void grow(struct buf *buf, size_t n)
{
    size_t need;
    if (__builtin_add_overflow(buf->len, n, &need))
        abort();
    size_t capacity = size_max(need, size_max(buf->capacity * 2, 128));
    struct buf old = *buf;
    buf->ptr = mem_resize(old.secret ? NULL : old.ptr, capacity, 1);
    buf->capacity = capacity;
    if (old.secret && old.ptr) {
        memcpy(buf->ptr, old.ptr, old.len);
        buf_free(&old);
    }
}

char *buf_reserve(struct buf *buf, size_t n)
{
    if (!buf->ptr || buf->capacity - buf->len < n)
        grow(buf, n);
    return buf->ptr + buf->len;
}

void buf_add(struct buf *buf, struct str s)
{
    if (s.len == 0)
        return;
    memcpy(buf_reserve(buf, s.len), s.ptr, s.len);
    buf->len += s.len;
}

void buf_add_char(struct buf *buf, char c)
{
    *buf_reserve(buf, 1) = c;
    buf->len++;
}

void buf_add_u64(struct buf *buf, uint64_t value)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    buf_add(buf, (struct str){digits + first, sizeof digits - first});
}

void buf_add_hex(struct buf *buf, const void *bytes, size_t len)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *in = bytes;
    for (size_t i = 0; i < len; i++) {
        buf_add_char(buf, digits[in[i] >> 4]);
        buf_add_char(buf, digits[in[i] & 15]);
    }
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    char *end = buf_reserve(buf, 64);
    size_t room = buf->capacity - buf->len;
    int len = vsnprintf(end, room, format, args);
    if (len > 0 && (size_t)len >= room)
        len = vsnprintf(buf_reserve(buf, (size_t)len + 1), (size_t)len + 1, format, again);
    va_end(again);
    if (len > 0)
        buf->len += (size_t)len;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

char *buf_cstr(struct buf *buf)
{
    *buf_reserve(buf, 1) = '\0';
    return buf->ptr;
}

void buf_consume(struct buf *buf, size_t n)
{
    n = size_min(n, buf->len);
    buf->len -= n;
    if (n && buf->len)
        memmove(buf->ptr, buf->ptr + n, buf->len);
    if (n && buf->secret)
        explicit_bzero(buf->ptr + buf->len, n);
}

void buf_free(struct buf *buf)
{
    if (buf->ptr && buf->secret)
        explicit_bzero(buf->ptr, buf->capacity);
    free(buf->ptr);
    *buf = (struct buf){.secret = buf->secret};
}
