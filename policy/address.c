#include "policy/address.h"

#define V4(a, b, c, d, bits) \
    { \
        {{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits) \
    }
#define V6(bits, ...) \
    { \
        {{__VA_ARGS__}}, bits \
    }

/* The first that applies. */
static const struct {
    struct address_range range;
    enum address_class class;
} classes[] = {
    {V4(169, 254, 169, 254, 32), ADDRESS_METADATA},
    {V4(100, 100, 100, 200, 32), ADDRESS_METADATA},                           /* Alibaba */
    {V4(168, 63, 129, 16, 32), ADDRESS_METADATA},                             /* Azure */
    {V4(192, 0, 0, 192, 32), ADDRESS_METADATA},                               /* Oracle */
    {V6(64, 0xfd, 0x00, 0x0e, 0xc2), ADDRESS_METADATA},                       /* AWS */
    {V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), ADDRESS_METADATA},   /* Google */
    {V6(128, 0xfd, 0, 0, 0xc1, [12] = 169, 254, 169, 254), ADDRESS_METADATA}, /* Oracle */
    {V6(128, 0xfd, 0, 169, 254, 169, 254, [15] = 1), ADDRESS_METADATA},       /* Linode */
    {V6(128, 0xfd, 0x00, 0x00, 0x42, [15] = 0x42), ADDRESS_METADATA},         /* Scaleway */
    {V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK},
    {V6(128, [15] = 1), ADDRESS_LOOPBACK},
    {V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {V4(0, 0, 0, 0, 8), ADDRESS_UNSPECIFIED},
    {V6(128, 0), ADDRESS_UNSPECIFIED},
    {V4(224, 0, 0, 0, 4), ADDRESS_MULTICAST},
    {V6(8, 0xff), ADDRESS_MULTICAST},
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE},
    {V4(192, 0, 0, 0, 24), ADDRESS_PRIVATE},
    {V4(192, 0, 2, 0, 24), ADDRESS_PRIVATE},
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE},
    {V4(198, 51, 100, 0, 24), ADDRESS_PRIVATE},
    {V4(203, 0, 113, 0, 24), ADDRESS_PRIVATE},
    {V4(240, 0, 0, 0, 4), ADDRESS_PRIVATE}, /* reserved, so in use only inside clusters */
    {V6(7, 0xfc), ADDRESS_PRIVATE},
    {V6(10, 0xfe, 0xc0), ADDRESS_PRIVATE},
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), ADDRESS_PRIVATE},
};

/* Where an IPv6 prefix keeps the four bytes of an IPv4 address. */
static const struct wrapping {
    struct address_range range;
    uint8_t at[4];
    uint8_t flip;
    uint8_t zero_from; /* the layout applies only if the bytes from here on are zero */
} wrappings[] = {
    {V6(96, 0), {12, 13, 14, 15}, 0, 16},                         /* compatible */
    {V6(96, [8] = 0xff, 0xff), {12, 13, 14, 15}, 0, 16},          /* translated */
    {V6(96, 0, 0x64, 0xff, 0x9b), {12, 13, 14, 15}, 0, 16},       /* NAT64 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), {6, 7, 9, 10}, 0, 11},    /* local NAT64, RFC 6052 /48 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), {7, 9, 10, 11}, 0, 12},   /* /56 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), {9, 10, 11, 12}, 0, 13},  /* /64 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), {12, 13, 14, 15}, 0, 16}, /* /96 */
    {V6(16, 0x20, 0x02), {2, 3, 4, 5}, 0, 16},                    /* 6to4 */
    {V6(32, 0x20, 0x01), {4, 5, 6, 7}, 0, 16},                    /* Teredo's server */
    {V6(32, 0x20, 0x01), {12, 13, 14, 15}, 0xff, 16},             /* Teredo's client */
};

bool address_range_parse(struct str text, struct address_range *out)
{
    struct str address, length;
    bool has_length = str_cut(text, '/', &address, &length);
    uint64_t width = str_has(address, ':') ? 128 : 32, bits = width;
    if (!address_parse(address, &out->first) || (has_length && !str_to_u64(length, width, &bits)))
        return false;
    out->bits = (uint8_t)(128 - width + bits);
    for (unsigned bit = out->bits; bit < 128; bit++)
        out->first.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return true;
}

bool address_range_has(const struct address_range *range, const struct address *address)
{
    return address_in_prefix(address, &range->first, range->bits) &&
           address_is_v4(&range->first) == address_is_v4(address);
}

bool address_ranges_overlap(const struct address_range *a, const struct address_range *b)
{
    return address_range_has(a, &b->first) || address_range_has(b, &a->first);
}

bool address_range_touches_host(const struct address_range *range)
{
    for (size_t i = 0; i < ARRAY_LEN(classes); i++)
        if (classes[i].class >= ADDRESS_UNSPECIFIED && classes[i].class <= ADDRESS_LOOPBACK &&
            address_ranges_overlap(range, &classes[i].range))
            return true;
    return false;
}

const struct address_range *address_special_range(size_t index)
{
    return index < ARRAY_LEN(classes) ? &classes[index].range : NULL;
}

enum address_class address_plain_class(const struct address *address)
{
    for (size_t i = 0; i < ARRAY_LEN(classes); i++)
        if (address_range_has(&classes[i].range, address))
            return classes[i].class;
    return ADDRESS_PUBLIC;
}

static struct address unwrap(const struct address *address, const struct wrapping *wrapping)
{
    uint32_t value = 0;
    for (size_t i = 0; i < 4; i++)
        value = value << 8 | (uint8_t)(address->bytes[wrapping->at[i]] ^ wrapping->flip);
    return address_from_v4(value);
}

static bool zero_from(const struct address *address, size_t first)
{
    while (first < 16 && !address->bytes[first])
        first++;
    return first == 16;
}

/* RFC 5214: under any prefix, an interface identifier of 0:5efe or 200:5efe. */
static bool is_isatap(const struct address *address)
{
    const uint8_t *id = address->bytes + 8;
    return id[0] < 4 && id[1] == 0 && id[2] == 0x5e && id[3] == 0xfe;
}

struct wrapped_addresses address_unwrap(const struct address *address)
{
    struct wrapped_addresses found = {0};
    if (address_is_v4(address))
        return found;
    for (size_t i = 0; i < ARRAY_LEN(wrappings); i++) {
        const struct wrapping *wrapping = &wrappings[i];
        if (!address_range_has(&wrapping->range, address) ||
            !zero_from(address, wrapping->zero_from))
            continue;
        found.items[found.count++] = unwrap(address, wrapping);
        if (wrapping->zero_from < 16)
            break; /* the longer layouts would read its padding as an address */
    }
    if (is_isatap(address))
        found.items[found.count++] = unwrap(address, &wrappings[0]);
    return found;
}

enum address_class address_classify(const struct address *address)
{
    enum address_class class = address_plain_class(address);
    struct wrapped_addresses wrapped = address_unwrap(address);
    for (size_t i = 0; i < wrapped.count; i++) {
        enum address_class inner = address_plain_class(&wrapped.items[i]);
        class = inner > class ? inner : class;
    }
    return class;
}

const char *address_class_name(enum address_class class)
{
    static const char *const names[] = {
        [ADDRESS_PUBLIC] = "public",           [ADDRESS_PRIVATE] = "internal",
        [ADDRESS_MULTICAST] = "multicast",     [ADDRESS_UNSPECIFIED] = "unspecified",
        [ADDRESS_LINK_LOCAL] = "link-local",   [ADDRESS_LOOPBACK] = "loopback",
        [ADDRESS_METADATA] = "cloud metadata",
    };
    return names[class];
}

bool address_ranges_parse(struct arena *arena, struct str text, struct address_ranges *out,
                          struct err *err)
{
    *out = (struct address_ranges){0};
    for (struct str words, word; str_next(&text, ',', &words);) {
        while (str_next(&words, ' ', &word)) {
            if (!word.len)
                continue;
            struct address_range *range = ARENA_PUSH(arena, out->items, out->count);
            if (!address_range_parse(word, range))
                return fail(err, "'%.*s' is not an address or range; write it like 10.0.0.0/8",
                            STR_ARG(str_head(word, 80)));
            if (address_range_touches_host(range))
                return fail(err,
                            "%.*s includes loopback, link-local or unspecified addresses, which "
                            "nothing opens; narrow it",
                            STR_ARG(word));
        }
    }
    return true;
}

bool address_ranges_have(const struct address_ranges *ranges, const struct address *address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (address_range_has(&ranges->items[i], address))
            return true;
    return false;
}

bool address_range_for_names(const char *text, struct address_range *out, struct err *err)
{
    bool usable = address_range_parse(str_from(text), out) && address_is_v4(&out->first) &&
                  out->bits >= 96 + 8 && out->bits <= 96 + 22 && !address_range_touches_host(out) &&
                  address_classify(&out->first) <= ADDRESS_PRIVATE;
    return usable || fail(err,
                          "dns_address_range cannot be '%.80s'; give an IPv4 range from /8 to /22 "
                          "that is neither loopback, link-local nor multicast, such as 11.0.0.0/15",
                          text);
}
