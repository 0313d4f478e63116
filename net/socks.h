/* The messages of SOCKS5 (RFC 1928) and of its password method (RFC 1929). No I/O. */
#pragma once

#include "base/address.h"
#include "base/buf.h"

enum { SOCKS_VERSION = 5, SOCKS_CONNECT = 1, SOCKS_TEXT_MAX = 255 };
enum socks_method { SOCKS_OPEN = 0, SOCKS_PASSWORD = 2, SOCKS_NO_METHOD = 255 };
enum socks_reply {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_UNREACHABLE = 4,
    SOCKS_BAD_COMMAND = 7,
};

enum socks_status { SOCKS_DONE, SOCKS_PARTIAL, SOCKS_INVALID };

/* A request and a reply have the same form. */
struct socks_message {
    uint8_t code;           /* the command, or the reply */
    struct str name;        /* borrowed */
    struct address address; /* if there is no name */
    uint16_t port;
};

/* Each advances *in, on SOCKS_DONE only. */
MUST_USE enum socks_status socks_read_greeting(struct str *in, struct str *methods);
MUST_USE enum socks_status socks_skip_password(struct str *in);
MUST_USE enum socks_status socks_read_message(struct str *in, struct socks_message *message);

/* No text may be longer than SOCKS_TEXT_MAX. */
void socks_write_password(struct buf *out, struct str user, struct str password);
void socks_write_message(struct buf *out, const struct socks_message *message);

const char *socks_reply_text(uint8_t reply);
