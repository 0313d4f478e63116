/* Which company proxy, if any, stands between this host and a server (docs/proxies.md). No I/O. */
#pragma once

#include "base/address.h"
#include "base/mem.h"
#include "base/settings.h"

/* Those that a process must inherit to find the same proxy as its parent. Ends with NULL. */
extern const char *const company_variables[];

struct company_proxy {
    enum { COMPANY_HTTP, COMPANY_HTTPS, COMPANY_SOCKS } kind;
    struct str host; /* without brackets */
    uint16_t port;
    struct str user, password;
    bool by_name;        /* it is asked for names, not for the addresses that were checked */
    const char *problem; /* if not NULL, its URL is unusable, and so nothing may pass */
};

/* Zeroed means that there is none. */
struct company {
    struct arena arena;
    struct str host_plain, host_secure, host_bypass; /* from the environment */
    struct arena chosen;
    const struct company_proxy *plain, *secure;
    struct str bypass;
};

/* Copies what it needs of the environment. It takes effect with company_configure. */
void company_read_environment(struct company *company);
/* Copies what it needs. Proxies that company_choose gave before are then gone. */
void company_configure(struct company *company, const struct settings *settings);
void company_free(struct company *company);

struct destination {
    struct str host;
    uint16_t port;
    bool plain; /* known to be HTTP without TLS */
    const struct address *addresses;
    size_t address_count;
};

/* NULL for a direct connection, as to this host's loopback always. */
const struct company_proxy *company_choose(const struct company *company,
                                           const struct destination *to);

/* Takes [SCHEME://][USER[:PASSWORD]@]HOST[:PORT]. err never quotes the URL. */
MUST_USE bool company_parse_url(struct arena *arena, struct str url, struct company_proxy *out,
                                struct err *err);
