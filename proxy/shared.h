/* What all of one proxy's connections have in common. Private to this folder. */
#pragma once

#include "net/http.h"
#include "net/tls.h"
#include "proxy/pins.h"
#include "proxy/proxy.h"

struct proxy {
    struct loop *loop;
    struct resolver *resolver;
    const struct company *company;
    struct ca *ca;
    struct address_range stand_ins;
    struct gates *gates;
    struct event_sink *events;
    struct proxy_advisor *advisor;

    struct pins *pins;
    struct tls_server *tls_server;
    struct tls_client *tls_client;
    struct list clients;
    struct list idle_upstreams; /* oldest first */
    struct list carriers;       /* of HTTP/2, to servers */

    const struct keyring *keyring;
    int script_host;
    size_t held_bytes, scripts_running; /* see proxy/swap.h and proxy/scripts.h */
    struct list scripts_queued;

    /* Room to work in, so that a request allocates nothing. Not kept across a wait. */
    struct http_head head;
    struct target_space target_space;
    /* For a target that has placeholders: its own reading, and the text that is judged. */
    struct target_space sent_space;
    struct buf redacted;
    struct buf text;
    struct err err;
};
