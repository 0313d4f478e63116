/* Makes the stand-in for one credential's text, and the keys that turn it back. */
#pragma once

#include "policy/srt/settings.h"
#include "providers/keyring.h"

struct disguise {
    struct keyring *keyring; /* gets the keys, in its own arena */
    const struct srt_credential *entry;
    struct keyring_key model; /* all of a key but its placeholder and value */
};

/* `text` ends in its only NUL. *out is NULL if nothing in it was found to mask. */
MUST_USE bool disguise_text(const struct disguise *how, struct str text, bool is_file,
                            const char **out, struct err *err);
