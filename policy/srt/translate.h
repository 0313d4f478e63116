/* srt's settings as a policy. Nothing here looks at the host, so the caller gives the files. */
#pragma once

#include "policy/policy.h"
#include "policy/srt/settings.h"

/* What is settled at the start, and outlasts a change of the network's settings. */
struct srt_fixed {
    struct texts read_only, read_write, deny_read, deny_write; /* as in filesystem_policy */
    bool terminates;                                           /* it had tlsTerminate */
    bool masks;
};

/* Gives the caller one reference. */
MUST_USE bool srt_translate(const struct srt_network *network, const struct srt_fixed *fixed,
                            const struct policy **out, struct err *err);

/* May the workload meet the sandbox's own certificate authority? */
bool srt_reads_tls(const struct srt_network *network);

/* An allowed host as an endpoint spells it. */
struct str srt_endpoint_host(struct arena *arena, const struct srt_site *site);
/* One of srt's globs as ours, in which braces and backslashes are special too. */
struct str srt_glob(struct arena *arena, struct str glob);
bool srt_is_glob(struct str text);
