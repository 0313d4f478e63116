/* A destination's name in the one spelling that is matched, logged and dialled. */
#pragma once

#include "base/err.h"
#include "base/str.h"
#include "policy/address.h"

enum { HOST_LENGTH_MAX = 253 };

/* Well-known names of a cloud's metadata service, for str_choice. */
#define METADATA_NAMES "metadata.google.internal|metadata.goog|instance-data.ec2.internal"

/* A plain value: copy it freely. */
struct host {
    /* Lower case with no trailing dot, or an address's canonical text with no
     * brackets. Ends in NUL, and is safe to print. */
    char name[HOST_LENGTH_MAX + 1];
    uint8_t length;
    bool is_address;
    struct address address; /* if is_address */
};

/* Takes a DNS name of letters, digits, '-' and '_', an IPv4 address, or an IPv6
 * address with or without brackets. Refuses what some resolver would read as an
 * address in disguise (127.1, 0x7f000001, 010.0.0.1). err never quotes `text`. */
MUST_USE bool host_parse(struct str text, struct host *out, struct err *err);

/* Takes HOST[:PORT], as in CONNECT, a URL or a Host header. With a default_port
 * of 0 the port is required. */
MUST_USE bool host_parse_authority(struct str text, uint16_t default_port, struct host *out,
                                   uint16_t *port, struct err *err);

/* Checks a policy's `host`, which may hold wildcards, and spells it like a name. */
MUST_USE bool host_parse_pattern(struct str text, struct host *out, struct err *err);

/* The names that stand for the host's own loopback. */
#define HOST_DOORS "host.openshell.internal|host.docker.internal|host.containers.internal"
bool host_is_door(const struct host *host);
/* "localhost", or a loopback address in any wrapping. */
bool host_is_loopback(const struct host *host);

static inline struct str host_str(const struct host *host)
{
    return (struct str){host->name, host->length};
}

static inline bool host_equal(const struct host *a, const struct host *b)
{
    return str_eq(host_str(a), host_str(b));
}
