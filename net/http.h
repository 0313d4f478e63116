/* The head of an HTTP message, in a form that belongs to no version of the protocol.
 *
 * Whatever concerns only one connection (framing, Connection and the fields it names, Upgrade,
 * Proxy-*) is taken out of `fields` by a decoder, and written afresh by an encoder. So a message
 * that is passed on cannot be framed in two ways. Every slice borrows. */
#pragma once

#include "base/mem.h"

enum { HTTP_MAX_FIELDS = 256 };

struct http_field {
    struct str name; /* in the sender's case */
    struct str value;
};

struct http_fields {
    size_t count;
    struct http_field items[HTTP_MAX_FIELDS];
};

enum http_framing {
    HTTP_BODY_NONE,
    HTTP_BODY_SIZED,       /* `length` bytes, at least one */
    HTTP_BODY_STREAMED,    /* its end is marked, and trailers may follow */
    HTTP_BODY_UNTIL_CLOSE, /* responses only */
};

/* It is large: keep one per thread, off the stack. */
struct http_head {
    struct str method, target; /* of a request */
    struct str authority;      /* its Host field; empty if there is none */
    unsigned status;           /* of a response */
    struct str reason;

    enum http_framing framing;
    bool has_length; /* also without a body: in an empty POST, a 304 or the answer to HEAD */
    uint64_t length;

    bool legacy;           /* the peer speaks HTTP/1.0: it knows neither chunks nor 1xx */
    bool close;            /* the connection ends with this exchange */
    bool accepts_trailers; /* TE: trailers */
    struct str upgrade;    /* the protocols offered, or the one switched to */

    struct http_fields fields;
};

/* Empties a head without touching its unused fields. */
void http_head_reset(struct http_head *head);

/* The copy borrows from the arena. */
void http_head_copy(struct arena *arena, const struct http_head *head, struct http_head *copy);

/* The first field of that name, in any case; NULL if there is none. */
const struct http_field *http_find(const struct http_fields *fields, struct str name);

/* Fails if there is no room, or if the name or value could be read as anything but one field. */
MUST_USE bool http_add(struct http_fields *fields, struct str name, struct str value);

/* Removes every field of that name. */
void http_remove(struct http_fields *fields, struct str name);

/* Does the comma-separated list hold `item`, in any case? */
bool http_list_has(struct str list, struct str item);

/* The length of the token (RFC 9110, 5.6.2) that starts `text`. */
size_t http_token_length(struct str text);

/* Free of control characters other than tab? */
bool http_is_text(struct str text);

/* Is sending it twice the same as sending it once (RFC 9110, 9.2.2)? */
bool http_is_idempotent(struct str method);

/* POST, PUT or PATCH? */
bool http_expects_body(struct str method);

/* "Forbidden" for 403; empty for a status that Ultari never sends. */
struct str http_reason(unsigned status);
