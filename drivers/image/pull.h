/* An image from a registry. */
#pragma once

#include "drivers/image/reference.h"
#include "drivers/image/store.h"

/* Stores it under the reference's name. Shows progress on stderr. */
MUST_USE bool image_pull(struct store *store, const struct reference *reference, const char **id,
                         struct err *err);

/* Such as "12.3 MB". */
struct size_text {
    char text[16];
};
struct size_text size_text(uint64_t bytes);
