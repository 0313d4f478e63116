/* One concrete use of the network, which can be put to the real gates. */
#pragma once

#include "policy/gates.h"

/* How far it goes. Each after the second includes the second. */
enum witness_depth {
    WITNESS_CALL,        /* gate one */
    WITNESS_CONNECTION,  /* the address check too */
    WITNESS_UNINSPECTED, /* bytes that are not HTTP */
    WITNESS_RAW,         /* bytes that nothing looks at, so any TLS or HTTP name too */
    WITNESS_REQUEST,
};

struct witness_parameter {
    struct str key;
    struct texts values;
};

struct witness {
    enum witness_depth depth;
    struct texts chain; /* the order makes no difference */
    struct host host;
    uint16_t port;
    struct address address;
    bool own_address, door;

    /* The rest is for WITNESS_REQUEST. */
    enum policy_protocol protocol; /* by which the candidate reads it */
    struct str method, path;
    struct str query; /* as sent, with its '?' */
    ARRAY_OF(struct witness_parameter) parameters;
    struct request_content content;
};

/* `selected`, if not NULL, receives the protocol by which a request was read. */
bool witness_passes(const struct witness *witness, const struct gates *gates,
                    enum policy_protocol *selected);

/* Adds the members of a `network` counterexample. */
void witness_json(const struct witness *witness, struct json out);
/* Appends "PUT h:443/path?query" and what it carries, or "CONNECT h:443". Nothing is escaped. */
void witness_request(const struct witness *witness, struct buf *out);
/* Appends "h:443" or "[::2]:443". */
void witness_authority(const struct witness *witness, struct buf *out);
