/* Ranges of IP addresses, and what kind of place an address is. */
#pragma once

#include "base/address.h"
#include "base/err.h"
#include "base/mem.h"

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

/* ADDRESS or ADDRESS/BITS. Bits beyond the prefix are cleared. */
MUST_USE bool address_range_parse(struct str text, struct address_range *out);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool address_range_has(const struct address_range *range, const struct address *address);
bool address_ranges_overlap(const struct address_range *a, const struct address_range *b);
/* Does it include loopback, link-local or unspecified addresses? */
bool address_range_touches_host(const struct address_range *range);

/* The setting dns_address_range: IPv4, from /8 to /22, and with no address that is closed. */
MUST_USE bool address_range_for_names(const char *text, struct address_range *out, struct err *err);

struct address_ranges {
    struct address_range *items;
    size_t count;
};

/* Ranges between commas or blanks. Refuses one that touches the host. */
MUST_USE bool address_ranges_parse(struct arena *arena, struct str text, struct address_ranges *out,
                                   struct err *err);
bool address_ranges_have(const struct address_ranges *ranges, const struct address *address);

struct wrapped_addresses {
    struct address items[3];
    size_t count;
};

/* The IPv4 addresses in an IPv6 one: compatible, translated, NAT64, 6to4, Teredo, ISATAP. */
struct wrapped_addresses address_unwrap(const struct address *address);
/* An address is as guarded as what it wraps. */
enum address_class address_classify(const struct address *address);
/* The same without looking at what it wraps, so never more guarded. */
enum address_class address_plain_class(const struct address *address);
/* The ranges at whose edges the plain class changes; NULL past the last. */
const struct address_range *address_special_range(size_t index);
/* "loopback", "cloud metadata", ... */
const char *address_class_name(enum address_class class);
