/* Connects to a server: directly, or through a company proxy with CONNECT or SOCKS5. Unless the
 * proxy takes names, it is asked for the given addresses and nothing else. No error holds its
 * password. */
#pragma once

#include "net/company.h"
#include "net/dial.h"
#include "net/resolver.h"
#include "net/tls.h"

/* To follow a failure that the setting could cure. */
#define PASSAGE_NAME_REMEDY \
    "if the company proxy must be given names, turn on the setting upstream_proxy_by_name"

struct passage;

struct passage_request {
    struct loop *loop;
    struct resolver *resolver; /* these two must outlive the passage */
    struct tls_client *tls;
    const struct company_proxy *proxy; /* NULL for a direct connection */
    struct destination to;
    unsigned timeout_ms;
};

/* Copies the request, and calls `done` as dial_start does. Where the proxy was given the name, the
 * address is the first one, or all zero if there is none. */
struct passage *passage_start(const struct passage_request *request, dial_done *done, void *owner);

/* `done` will not be called. NULL is ignored. */
void passage_cancel(struct passage *passage);
