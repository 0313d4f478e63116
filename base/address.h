/* An IP address. IPv4 is held in its mapped form (::ffff:a.b.c.d), so each address has one
 * representation and a mapped address cannot pass for IPv6. */
#pragma once

#include "base/str.h"

#include <netinet/in.h>
#include <sys/socket.h>

struct address {
    uint8_t bytes[16];
};

enum { ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN };

/* In host byte order. */
struct address address_from_v4(uint32_t value);
uint32_t address_v4(const struct address *address);
bool address_is_v4(const struct address *address);
bool address_eq(const struct address *a, const struct address *b);
/* In 127.0.0.0/8, or ::1. */
bool address_is_loopback(const struct address *address);
/* Do the first `bits` of 128 agree? An IPv4 /n is 96 + n. */
bool address_in_prefix(const struct address *address, const struct address *prefix, unsigned bits);

/* A dotted quad, or IPv6 without brackets or a zone. */
MUST_USE bool address_parse(struct str text, struct address *out);
/* Returns out. IPv6 has no brackets. */
const char *address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);

/* Fails unless it is a whole AF_INET or AF_INET6 address. */
MUST_USE bool address_from_socket(const void *socket_address, size_t len, struct address *out,
                                  uint16_t *port);
/* AF_INET for IPv4, else AF_INET6. Returns the length. */
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);
