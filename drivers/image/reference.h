/* An image's name, [REGISTRY/]PATH[:TAG][@DIGEST], read as Docker reads it. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

#define REFERENCE_HUB "docker.io"

struct reference {
    const char *registry;   /* a host, perhaps with a port */
    const char *repository; /* with the "library/" that Docker Hub implies */
    const char *version;    /* the digest if there is one, else the tag */
    bool by_digest;
    const char *name; /* the one short spelling of all this, such as "ubuntu:latest" */
};

MUST_USE bool reference_parse(struct arena *arena, const char *text, struct reference *out,
                              struct err *err);
