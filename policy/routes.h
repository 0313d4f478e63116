/* A policy as the gates search it. Nothing outside policy/ needs it.
 *
 *     host name -> place -> (port) -> site -> (executable) -> route -> (path) -> clause
 *
 * Each arrow is an index. Endpoints that differ only in their requests share a route, and what
 * a route already says is not added again, so a search meets little beyond what matches. */
#pragma once

#include "policy/gates.h"
#include "policy/glob_index.h"
#include "policy/overrides.h"

/* Part of a rule. Where several would do, it is from the rule with the smallest key. */
struct clause {
    const struct policy_rule *rule;
    const struct policy_endpoint *endpoint;
    const struct policy_matcher *matcher; /* NULL for the endpoint itself, or its `access` */
};

/* One host pattern. */
struct place {
    struct clause first;
};

/* One host pattern on one port. */
struct site {
    struct clause first;
    struct glob_index routes; /* by executable; may give routes that turn out not to match */
};

struct site_key {
    const struct place *place;
    uintptr_t port; /* 0 for any; as wide as the pointer, so that the key has no padding */
};

/* What an endpoint opens beyond the ordinary ports of public addresses. */
struct openings {
    bool door, private_addresses, control_ports;
};
struct openings endpoint_openings(const struct policy_rule *rule,
                                  const struct policy_endpoint *endpoint);
bool is_control_port(uint16_t port);
/* Is the address in its allowed_ips, or has it none? */
bool endpoint_admits(const struct policy_endpoint *endpoint, const struct address *address);

/* The endpoints with one host pattern, list of ports and list of binaries. */
struct route {
    struct clause first;
    const struct glob_index *binaries;
    bool inspects, door, reaches_private, reaches_control_ports;
    struct glob_index selectors, allows, denies; /* of clauses, by path */
    struct glob_index pushes;                    /* the endpoints that have `git` */
    struct glob_index others;                    /* the endpoints beyond REST, or with `git` */
};

struct gates {
    const struct policy *policy;
    size_t references;
    uint64_t expiry;
    struct address_ranges trusted;
    struct glob_store store;
    struct glob_index places;
    struct map sites;      /* by struct site_key */
    struct place unlisted; /* of the endpoints with any_public; not among `places` */
    bool has_any_port;
    struct overrides overrides;
};

/* A search for the routes that a call may take. */
struct route_search {
    const struct gates *gates;
    const struct gate_call *call;
    /* Called at least once for each route and each member of the chain that it lists. */
    void (*visit)(struct route_search *search, const struct route *route);
    size_t member;            /* during a visit, which member of the chain matched */
    struct clause host, site; /* afterwards, what listed the host, and also the port */
};

void routes_find(struct route_search *search);

/* Keeps in *best whichever is from the rule with the smaller key. */
void clause_keep_first(struct clause *best, const struct clause *other);
