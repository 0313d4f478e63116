#include "base/address.h"

#include <arpa/inet.h>

enum { V4_OFFSET = 12 };

static const struct address mapped = {{[10] = 0xff, [11] = 0xff}};

struct address address_from_v4(uint32_t value)
{
    struct address address = mapped;
    value = htonl(value);
    memcpy(address.bytes + V4_OFFSET, &value, sizeof value);
    return address;
}

uint32_t address_v4(const struct address *address)
{
    uint32_t value;
    memcpy(&value, address->bytes + V4_OFFSET, sizeof value);
    return ntohl(value);
}

bool address_is_v4(const struct address *address)
{
    return memcmp(address->bytes, mapped.bytes, V4_OFFSET) == 0;
}

bool address_eq(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address_is_v4(address))
        return address_v4(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool address_in_prefix(const struct address *address, const struct address *prefix, unsigned bits)
{
    size_t whole = bits / 8;
    if (bits > 128 || memcmp(address->bytes, prefix->bytes, whole) != 0)
        return false;
    return bits % 8 == 0 || (address->bytes[whole] ^ prefix->bytes[whole]) >> (8 - bits % 8) == 0;
}

bool address_parse(struct str text, struct address *out)
{
    char copy[ADDRESS_TEXT_SIZE];
    if (!str_to_cstr(text, copy, sizeof copy))
        return false;
    *out = mapped;
    return inet_pton(AF_INET, copy, out->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, copy, out->bytes) == 1;
}

const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (address_is_v4(address))
        inet_ntop(AF_INET, address->bytes + V4_OFFSET, out, ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address->bytes, out, ADDRESS_TEXT_SIZE);
    return out;
}

union inet_address {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_from_socket(const void *socket_address, size_t len, struct address *out,
                         uint16_t *port)
{
    union inet_address in = {.v6 = {0}};
    memcpy(&in, socket_address, size_min(len, sizeof in));
    /* The kernel takes an IPv6 address that stops before its scope. */
    if (in.v6.sin6_family == AF_INET6 && len >= offsetof(struct sockaddr_in6, sin6_scope_id))
        memcpy(out->bytes, &in.v6.sin6_addr, sizeof out->bytes);
    else if (in.v4.sin_family == AF_INET && len >= sizeof in.v4)
        *out = address_from_v4(ntohl(in.v4.sin_addr.s_addr));
    else
        return false;
    *port = ntohs(in.v4.sin_port);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    union inet_address in = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    bool v4 = address_is_v4(address);
    if (v4) {
        in.v4.sin_family = AF_INET;
        in.v4.sin_addr.s_addr = htonl(address_v4(address));
    } else {
        memcpy(&in.v6.sin6_addr, address->bytes, sizeof address->bytes);
    }
    *out = (struct sockaddr_storage){0};
    memcpy(out, &in, sizeof in);
    return v4 ? sizeof in.v4 : sizeof in.v6;
}
