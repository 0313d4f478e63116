#include "policy/routes.h"

void clause_keep_first(struct clause *best, const struct clause *other)
{
    if (!best->rule || str_compare(other->rule->key, best->rule->key) < 0)
        *best = *other;
}

static void note_match(const void *item, void *context)
{
    (void)item;
    *(bool *)context = true;
}

static void try_route(const void *item, void *context)
{
    const struct route *route = item;
    struct route_search *search = context;
    bool listed = false;
    glob_index_find(&search->gates->store, route->binaries, search->call->chain[search->member],
                    note_match, &listed);
    if (listed)
        search->visit(search, route);
}

static void try_site(struct route_search *search, struct site_key key)
{
    const struct gate_call *call = search->call;
    const struct site *site =
        map_get(&search->gates->sites, (struct str){(const char *)&key, sizeof key});
    if (!site)
        return;
    clause_keep_first(&search->site, &site->first);
    size_t length = size_min(call->chain_length, GATE_CHAIN_MAX);
    for (search->member = 0; search->member < length; search->member++)
        if (call->chain[search->member].len)
            glob_index_find(&search->gates->store, &site->routes, call->chain[search->member],
                            try_route, search);
}

static void try_place(const void *item, void *context)
{
    const struct place *place = item;
    struct route_search *search = context;
    struct str pattern = place->first.endpoint->host.text;
    if (search->call->host->is_address && str_has(pattern, '*'))
        return;
    if (pattern.len)
        clause_keep_first(&search->host, &place->first);
    try_site(search, (struct site_key){place, search->call->port});
    if (search->gates->has_any_port)
        try_site(search, (struct site_key){place, 0});
}

void routes_find(struct route_search *search)
{
    const struct gates *gates = search->gates;
    glob_index_find(&gates->store, &gates->places, host_str(search->call->host), try_place, search);
    if (search->site.rule)
        return;
    try_site(search, (struct site_key){&gates->unlisted, search->call->port});
    try_site(search, (struct site_key){&gates->unlisted, 0});
}
