/* Turns names into addresses without blocking: the hosts file first, then DNS. Changes to either
 * file take effect at the next lookup. A name is looked up exactly as given, with no search
 * domain, so the name that was checked is the name that is dialled. */
#pragma once

#include "base/address.h"
#include "base/loop.h"
#include "base/str.h"

#define RESOLVER_HOSTS "/etc/hosts"
#define RESOLVER_CONF "/etc/resolv.conf"

enum { RESOLVER_MAX_ADDRESSES = 32 }; /* any more in an answer are left out */

struct resolver;
struct lookup;

/* Does no work until the first lookup. Borrows the paths, normally the two above. */
struct resolver *resolver_new(struct loop *loop, const char *hosts_path, const char *conf_path);

/* Cancels the lookups that remain. NULL is ignored. */
void resolver_free(struct resolver *resolver);

/* Gets at least one address, or none and what went wrong; both last only for the call. The lookup
 * is over by then and must not be cancelled. */
typedef void lookup_done(void *owner, const struct address *addresses, size_t count,
                         const char *error);

/* An IP address resolves to itself. `done` is called once, from the loop, never from inside this
 * call, and within about 15 seconds for each name server. */
struct lookup *resolver_lookup(struct resolver *resolver, struct str name, lookup_done *done,
                               void *owner);

/* `done` will not be called. NULL is ignored. */
void lookup_cancel(struct lookup *lookup);

/* Is this an address of one of the host's own interfaces, as of the last second? Also true when
 * they cannot be listed, which takes a route netlink socket. */
bool resolver_is_own_address(struct resolver *resolver, const struct address *address);
