/* Finds the host's files that a glob matches. It does not look inside a folder that matches. */
#pragma once

#include "policy/files.h"

struct file_search {
    /* For each match, and with `unlisted` for each folder that may hold some but cannot be listed.
     * The path lasts for the call. False stops the search, and must fill the caller's err. */
    bool (*found)(void *context, const char *path, bool unlisted);
    /* Optional: the name to open a folder by, or NULL to pass it over. */
    const char *(*source_of)(void *context, const char *folder);
    void *context;
    size_t names; /* seen so far; searches that share the struct share one limit */
};

/* Matches pattern->below against what lies beneath the absolute `folder`. Links to folders are
 * followed unless the pattern has "**", which could go round in circles. */
MUST_USE bool file_search(struct file_search *search, const struct file_pattern *pattern,
                          const char *folder, struct err *err);
