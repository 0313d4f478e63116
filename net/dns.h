/* The server's half of DNS (RFC 1035): reads one question and writes an answer of at most one IPv4
 * address. No I/O and no allocation. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/str.h"

enum {
    DNS_NAME_MAX = 253,  /* in text, without the final dot */
    DNS_REPLY_MAX = 288, /* header, longest question and one record */
    DNS_TYPE_A = 1,
    DNS_PORT = 53,
};

enum dns_code {
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_UNSUPPORTED = 4,
};

struct dns_query {
    uint16_t id, flags, type;
    /* DNS_OK, or the code to reply with. DNS_NO_SUCH_NAME means that the name is no host name: it
     * holds something other than letters, digits, '-' and '_', or its last label is a number. */
    enum dns_code code;
    char name[DNS_NAME_MAX + 1]; /* in lower case; empty unless code is DNS_OK */
    struct str question;         /* as sent, borrowed from the packet */
};

/* False if the packet deserves no reply: it is shorter than a header, or a reply itself. */
bool dns_read_query(struct str packet, struct dns_query *query);

/* Writes the reply and returns its length. `address` may be NULL, for an empty answer. */
size_t dns_write_reply(const struct dns_query *query, enum dns_code code,
                       const struct in_addr *address, uint8_t reply[DNS_REPLY_MAX]);
