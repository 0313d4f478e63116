/* What comes of asking for a token, and the two OAuth2 grants that ask (RFC 6749, 4.4 and 6).
 * Nothing here does I/O. */
#pragma once

#include "providers/profile.h"

enum mint_recovery {
    MINT_DONE,
    MINT_RETRY,             /* likely to pass by itself */
    MINT_FIX_CONFIGURATION, /* the client or its request is refused */
    MINT_REAUTHORIZE,       /* only a new grant will help */
};

struct minted {
    enum mint_recovery recovery;
    const char *code, *error; /* unless MINT_DONE; they quote nothing that a server chose */
    struct str value;
    uint64_t lifetime_ms; /* 0 if it was not told */
    yyjson_val *material; /* entries to store anew, also after a failure; or NULL */
};

/* Has `material`, an object of text, what the strategy and the profile ask for, and no other? */
MUST_USE bool mint_check_material(const struct profile_refresh *refresh, yyjson_val *material,
                                  struct err *err);

/* The profile's token_url, with the material's tenant_id in it if it is Microsoft's. */
struct str oauth_url(struct arena *arena, const struct profile_refresh *refresh,
                     yyjson_val *material);
/* Appends the form to post. */
void oauth_form(struct buf *out, const struct profile_refresh *refresh, yyjson_val *material);
/* The result lives in the arena, which the caller wipes. */
struct minted oauth_read(struct arena *arena, const struct profile_refresh *refresh,
                         unsigned status, struct str body);

/* How long a token counts as good, and how long until it is renewed. */
uint64_t mint_lifetime_ms(const struct profile_refresh *refresh, uint64_t told_ms);
uint64_t mint_renewal_ms(const struct profile_refresh *refresh, uint64_t lifetime_ms);
