/* IP addresses, ranges of them, and what kind of place an address is. */
#pragma once

#include "base/str.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { ADDRESS_TEXT_SIZE = 46 };

/* Network byte order. IPv4 is held as ::ffff:a.b.c.d, so the mapped form and
 * the plain one are the same value. */
struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address first;
    uint8_t bits; /* of the 128: an IPv4 /8 has 104 */
};

/* From least to most guarded. All after ADDRESS_PRIVATE are closed, whatever
 * a policy says. */
enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,
    ADDRESS_MULTICAST,
    ADDRESS_UNSPECIFIED,
    ADDRESS_LINK_LOCAL,
    ADDRESS_LOOPBACK,
    ADDRESS_METADATA,
};

/* Four plain decimal parts, or IPv6 with neither brackets nor zone. */
MUST_USE bool address_parse(struct str text, struct address *out);
/* Fails for families other than AF_INET and AF_INET6. */
MUST_USE bool address_from_socket(const struct sockaddr *socket, struct address *out);
/* Writes the canonical text and returns `text`. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_is_v4(const struct address *address);

/* ADDRESS or ADDRESS/BITS. Bits beyond the prefix are cleared. */
MUST_USE bool address_range_parse(struct str text, struct address_range *out);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool address_range_has(const struct address_range *range, const struct address *address);
/* Does it include loopback, link-local or unspecified addresses? */
bool address_range_touches_host(const struct address_range *range);

/* An IPv6 address that wraps an IPv4 one (compatible, translated, NAT64, 6to4,
 * Teredo, ISATAP) is as guarded as what it wraps. `own` lists the host's own
 * addresses, which are at least private. */
enum address_class address_classify(const struct address *address, const struct address *own,
                                    size_t own_count);
/* "loopback", "cloud metadata", ... */
const char *address_class_name(enum address_class class);
