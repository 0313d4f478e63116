/* The credentials in force in a sandbox: its keyring, and the variables and files that go with it.
 */
#pragma once

#include "base/event.h"
#include "base/msg_link.h"
#include "providers/keyring.h"

/* Zeroed means none. */
struct keys {
    struct keyring *keyring; /* NULL until the first push */
    int script_host;
    struct buf files; /* the message that the warden last got */
};

struct supervisor;

/* Puts the pushed credentials in force at once, in the proxy and for later jobs, without waiting
 * for the policy that came with them. Takes pushed->script_host. */
void keys_replace(struct supervisor *s, const struct msg_configure *pushed);
