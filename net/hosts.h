/* The contents of a hosts file, hosts(5). c-ares has a reader too, but it merges lines that share
 * an address or a name, which gives a name addresses that were never written for it. */
#pragma once

#include "base/address.h"
#include "base/map.h"
#include "base/mem.h"

/* Zeroed means empty. */
struct hosts {
    struct arena arena;
    struct map names;
};

/* Replaces the contents. Lines that make no sense are passed over. */
void hosts_parse(struct hosts *hosts, struct str text);
void hosts_free(struct hosts *hosts);

/* The addresses of a lower-case name, in the file's order; they last until the contents change. */
size_t hosts_find(const struct hosts *hosts, struct str name, const struct address **addresses);
