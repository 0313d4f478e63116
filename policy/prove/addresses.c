/* The edges of all ranges cut the addresses into stretches. Within one, only an IPv4 address that
 * is wrapped in an IPv6 one can change the class, and only to a more guarded one. A public address
 * may be the host's own and so private anyway, which leaves one kind to find in each stretch. */
#include "policy/prove/addresses.h"

typedef unsigned __int128 number;

struct edges {
    struct arena arena;
    number *items;
    size_t count;
};

static number number_of(const struct address *address)
{
    number n = 0;
    for (size_t i = 0; i < sizeof address->bytes; i++)
        n = n << 8 | address->bytes[i];
    return n;
}

static struct address address_of(number n)
{
    struct address address;
    for (size_t i = sizeof address.bytes; i--; n >>= 8)
        address.bytes[i] = (uint8_t)n;
    return address;
}

static void add_edges(struct edges *edges, const struct address_range *range)
{
    number first = number_of(&range->first);
    *ARENA_PUSH(&edges->arena, edges->items, edges->count) = first;
    if (range->bits)
        *ARENA_PUSH(&edges->arena, edges->items, edges->count) =
            first + ((number)1 << (128 - range->bits));
}

static int compare_numbers(const void *left, const void *right)
{
    number a = *(const number *)left, b = *(const number *)right;
    return (a > b) - (a < b);
}

static void add_kind(struct address_kinds *kinds, struct address_kind kind)
{
    for (size_t i = 0; i < kinds->count; i++) {
        struct address_kind *known = &kinds->items[i];
        if (known->private != kind.private ||
            memcmp(known->admitted, kind.admitted, sizeof kind.admitted) != 0)
            continue;
        if (known->doubtful)
            *known = kind;
        return;
    }
    kinds->items[kinds->count++] = kind;
}

static void add_stretch(struct address_kinds *kinds,
                        const struct policy_endpoint *const endpoints[SIDES], number first,
                        number last)
{
    struct address_kind kind = {.address = address_of(first), .doubtful = true};
    enum address_class class =
        first == last ? address_classify(&kind.address) : address_plain_class(&kind.address);
    if (class > ADDRESS_PRIVATE)
        return;
    /* A third of the way, all bytes that are free to vary are 0x55: a public address. */
    const number tries[] = {first + (first < last), first + (last - first) / 3, last, first};
    for (size_t i = 0; i < ARRAY_LEN(tries) && kind.doubtful; i++) {
        kind.address = address_of(tries[i]);
        kind.doubtful = address_classify(&kind.address) != class;
    }
    kind.private = class == ADDRESS_PRIVATE;
    for (size_t side = 0; side < SIDES; side++)
        kind.admitted[side] = endpoints[side] && endpoint_admits(endpoints[side], &kind.address);
    add_kind(kinds, kind);
}

static void add_stretches(struct budget *budget, struct address_kinds *kinds,
                          const struct policy_endpoint *const endpoints[SIDES])
{
    struct edges edges = {0};
    add_edges(&edges, &(struct address_range){0});
    add_edges(&edges, &(struct address_range){address_from_v4(0), 96});
    for (size_t i = 0; address_special_range(i); i++)
        add_edges(&edges, address_special_range(i));
    for (size_t side = 0; side < SIDES; side++)
        if (endpoints[side])
            FOR_EACH(entry, endpoints[side]->allowed_ips)
                add_edges(&edges, &entry->range);
    qsort(edges.items, edges.count, sizeof *edges.items, compare_numbers);
    for (int v4 = 1; v4 >= 0; v4--) {
        for (size_t i = 0; i < edges.count && budget_spend(budget, 2 * edges.count); i++) {
            number first = edges.items[i], end = i + 1 < edges.count ? edges.items[i + 1] : 0;
            struct address address = address_of(first);
            if (first != end && address_is_v4(&address) == v4)
                add_stretch(kinds, endpoints, first, end - 1);
        }
    }
    arena_free(&edges.arena);
}

struct address_kinds address_kinds_of(struct budget *budget,
                                      const struct policy_endpoint *const endpoints[SIDES],
                                      const struct address *only)
{
    struct address_kinds kinds = {0};
    if (only)
        add_stretch(&kinds, endpoints, number_of(only), number_of(only));
    else
        add_stretches(budget, &kinds, endpoints);
    for (size_t i = 0, count = kinds.count; i < count; i++) {
        struct address_kind kind = kinds.items[i];
        kind.own = !kind.private;
        kind.private = true;
        if (kind.own)
            add_kind(&kinds, kind);
    }
    return kinds;
}
