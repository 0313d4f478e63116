/* Answers the workload's DNS on 127.0.0.1:53, over UDP and TCP, from the table of synthetic
 * addresses alone: no query leaves. Types other than A get an empty answer. */
#pragma once

#include "warden/names.h"
#include "warden/notice.h"

/* Zeroed but for the first three means ready. */
struct dns_server {
    struct loop *loop;
    struct names *names;
    struct notices *notices;
    struct watch udp, tcp;
    struct list clients; /* longest silent first */
};

MUST_USE bool dns_server_start(struct dns_server *server, struct err *err);
