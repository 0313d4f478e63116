/* The URLs in a client's setting, as the sandbox may see them. For mirrors.c alone. */
#pragma once

#include "policy/host.h"
#include "policy/schema.h"

struct mirror_place {
    struct host host; /* the door, for the host's loopback */
    uint16_t port;
    bool plain; /* spoken to without TLS */
};

struct mirror_urls {
    ARRAY_OF(struct mirror_place) places;
    struct str text; /* the value with its URLs cleaned */
    bool had_login;  /* a user, password or query was taken out */
    bool may_be_key; /* a part of a path looks like one, so `text` must stay outside */
};

/* False if something in the value is neither a URL nor what joins URLs. */
MUST_USE bool mirror_urls_read(struct arena *arena, struct str value, struct mirror_urls *out);
