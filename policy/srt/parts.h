/* What the files behind policy/srt/settings.h share. */
#pragma once

#include "policy/srt/settings.h"

enum { FIELD_ONE_OR_MORE = FIELD_OWN }; /* a list that may be written as its only item */

#define SETTING(key, owner, member, type, flags) \
    { \
        key, &(type), offsetof(struct owner, member), flags \
    }

/* A key that is taken and has no effect. */
extern const struct schema_type srt_ignored_type;
#define IGNORED(key) \
    { \
        key, &srt_ignored_type, 0, 0 \
    }

/* sites.c: lists of the several kinds of entry that name a host. */
extern const struct schema_type srt_domains_type, srt_allowed_type, srt_denied_type,
    srt_granted_type, srt_restricted_type;
/* Does `outer` name every host that `inner` does? */
bool srt_site_covers(const struct srt_site *outer, const struct srt_site *inner);

/* credentials.c */
extern const struct schema_type srt_credentials_type;
MUST_USE bool srt_check_credentials(struct schema_reader *reader,
                                    const struct srt_settings *settings);
