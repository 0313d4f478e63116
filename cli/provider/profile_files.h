/* The profile files that -f, --from or --url name. */
#pragma once

#include "cli/command.h"
#include "providers/profile.h"

#define PROFILE_FILE_FLAG(is_required) \
    { \
        .name = "file", .letter = 'f', .value = "FILE", .required = (is_required), \
        .help = "A profile in YAML, JSON or Lua" \
    }

struct profile_document {
    struct str text;
    struct profile profile;
};

struct profile_documents {
    struct profile_document *items;
    size_t count;
};

/* Reads `file` or, for NULL, what --from or --url names, and prints the warnings and errors of
 * each. Returns an exit code. */
int profile_files_load(struct args *args, const char *file, struct profile_documents *out,
                       struct err *err);
