/* The encoding of channel messages. One layout function per message lists its fields, and
 * serves both directions:
 *
 *     void msg_signal_layout(struct wire *w, void *message)
 *     {
 *         struct msg_signal *m = message;
 *         wire_u32(w, &m->job);
 *         wire_u8(w, &m->signal);
 *     }
 *
 * The first failure sticks, so layouts check nothing. Decoded strings and arrays last until
 * the handler returns. Both ends are one machine's, so numbers are in its byte order. */
#pragma once

#include "base/buf.h"
#include "base/mem.h"

enum { WIRE_MAX_FDS = 80 };

struct wire {
    struct buf *out; /* NULL when decoding */
    struct str in;
    struct arena arena;
    int fds[WIRE_MAX_FDS];
    size_t fd_count, fds_read;
    bool failed;
};

typedef void wire_layout(struct wire *w, void *message);

/* Fills the zeroed *message. On success the caller owns the descriptors in it; on failure,
 * or if this is never called, the channel closes them. */
MUST_USE bool wire_decode(struct wire *w, wire_layout *layout, void *message);

/* Fixed-size bytes, such as an address or a digest. */
void wire_bytes(struct wire *w, void *bytes, size_t len);
void wire_bool(struct wire *w, bool *value);
void wire_u8(struct wire *w, uint8_t *value);
void wire_u16(struct wire *w, uint16_t *value);
void wire_u32(struct wire *w, uint32_t *value);
void wire_u64(struct wire *w, uint64_t *value);
/* An enumeration whose values are below `count`: `m->kind = wire_enum(w, m->kind, KINDS)`. */
unsigned wire_enum(struct wire *w, unsigned value, unsigned count);
/* Any bytes. Decoded, they are followed by a NUL. */
void wire_str(struct wire *w, struct str *value);
/* NULL travels as "". */
void wire_cstr(struct wire *w, const char **value);
/* An array of strings that ends with NULL, such as argv. NULL travels as an empty one. */
void wire_cstr_list(struct wire *w, const char *const **list);
/* `*count` items of `size` bytes, each laid out by `item`: `m->rules = wire_array(w, m->rules,
 * &m->rule_count, sizeof *m->rules, rule_layout)`. */
MUST_USE void *wire_array(struct wire *w, const void *items, size_t *count, size_t size,
                          wire_layout *item);
/* A descriptor or -1. The sender keeps its own. The receiver also gets -1 for one that did not
 * fit under its descriptor limit. */
void wire_fd(struct wire *w, int *fd);
