/* What names an image or a blob: "sha256:" and 64 lower-case digits. */
#pragma once

#include "base/digest.h"

#define CONTENT_ID_PREFIX "sha256:"

struct content_id {
    char text[72];
};

struct content_id content_id_of(struct str bytes);
struct content_id content_id_of_digest(const struct digest *digest);
bool content_id_valid(struct str text);
