/* Gives each host name a synthetic address, for good: an address that a client has cached can
 * never come to mean another name. */
#pragma once

#include "base/address.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/msg_network.h"

/* Zeroed but for the range means empty. */
struct names {
    uint32_t first, capacity;
    struct arena arena;
    struct map by_name;
    struct name **in_order;
    size_t count;
};

/* The name's address in host byte order, or 0 if it is new and the range is used up. */
uint32_t names_address(struct names *names, struct str name);
/* The name that has this address, else the address itself, written to `text`. */
struct str names_host(const struct names *names, const struct address *address,
                      char text[ADDRESS_TEXT_SIZE]);
void names_free(struct names *names);
