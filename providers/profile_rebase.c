/* Moves a profile to the API that a provider's base URL names. */
#include "net/http.h"
#include "net/url.h"
#include "providers/profile_load.h"

#define DOOR "host.openshell.internal"

struct place {
    struct url url; /* its path has no trailing slash */
    struct host host;
};

/* A server that is told to listen on 0.0.0.0 is reached by the same setting. */
static bool is_local(const struct host *host)
{
    return host_is_loopback(host) ||
           (host->is_address && address_classify(&host->address) == ADDRESS_UNSPECIFIED);
}

/* Inside a sandbox, this host's loopback goes by another name. */
static bool parse_place(struct str text, struct place *out, struct err *err)
{
    if (!url_parse(text, &out->url, err) || !host_parse(out->url.host, &out->host, err))
        return false;
    struct str *path = &out->url.path;
    while (str_ends(*path, STR("/")))
        path->len--;
    bool plain = !out->url.query.len && !str_contains(*path, STR("/."));
    for (size_t i = 0; i < path->len; i++)
        plain &= !str_has(STR("*[]{}\\;"), path->ptr[i]);
    if (!plain)
        return fail(err, "it has a query or a special character; write only a host and a path");
    return !is_local(&out->host) || host_parse(STR(DOOR), &out->host, err);
}

/* Variables such as GITLAB_HOST and OLLAMA_HOST often have no scheme, and then mean the usual one
 * and its port. */
static struct str completed(struct arena *arena, struct str text, const struct url *usual)
{
    if (str_contains(text, STR("://")))
        return text;
    struct str authority = str_head(text, str_find(text, '/'));
    return str_from(arena_printf(
        arena, "%s://%.*s%s%.*s", usual->encrypted ? "https" : "http", STR_ARG(authority),
        str_has(authority, ':') ? "" : arena_printf(arena, ":%u", usual->port),
        STR_ARG(str_skip(text, authority.len))));
}

static struct str spell(struct arena *arena, const struct place *place)
{
    const struct url *url = &place->url;
    bool usual = url->port == (url->encrypted ? 443 : 80);
    bool bracketed = str_has(host_str(&place->host), ':');
    return str_from(arena_printf(arena, "%s://%s%s%s%s%.*s", url->encrypted ? "https" : "http",
                                 bracketed ? "[" : "", place->host.name, bracketed ? "]" : "",
                                 usual ? "" : arena_printf(arena, ":%u", url->port),
                                 STR_ARG(url->path)));
}

static void set_text(struct arena *arena, struct doc_node *map, const char *key, const char *text)
{
    struct doc_node value = tree_scalar(arena_str(arena, str_from(text)), map->at);
    tree_set(arena, map, key, &value);
}

/* `node` is a copy of our own. */
static void move_paths(struct arena *arena, struct doc_node *node, struct str from, struct str to)
{
    struct str rest = node->text;
    if (str_eq(node->key, STR("path")) && str_consume(&rest, from) && str_starts(rest, STR("/")))
        node->text = str_from(arena_printf(arena, "%.*s%.*s", STR_ARG(to), STR_ARG(rest)));
    if (str_eq(node->key, STR("query")))
        return;
    FOR_EACH(item, *node)
        move_paths(arena, (struct doc_node *)item, from, to);
}

/* Only the API's own endpoints move; the others are dropped. */
static struct doc_node moved_endpoints(struct arena *arena, const struct profile *profile,
                                       const struct place *from, const struct place *to)
{
    struct doc_node *moved = NULL;
    size_t count = 0;
    for (size_t i = 0; i < profile->endpoints.count; i++) {
        if (!str_eq(profile->endpoints.items[i].host.text, host_str(&from->host)))
            continue;
        struct doc_node *endpoint = ARENA_PUSH(arena, moved, count);
        *endpoint = doc_copy(arena, &doc_get(&profile->tree, "endpoints")->items[i]);
        move_paths(arena, endpoint, from->url.path, to->url.path);
        if (to->url.path.len && !doc_get(endpoint, "path"))
            set_text(arena, endpoint, "path",
                     arena_printf(arena, "%.*s/**", STR_ARG(to->url.path)));
        set_text(arena, endpoint, "host", to->host.name);
        set_text(arena, endpoint, "port", arena_printf(arena, "%u", to->url.port));
        tree_set(arena, endpoint, "ports", NULL);
    }
    return (struct doc_node){.kind = DOC_LIST, .at = profile->at, .items = moved, .count = count};
}

static struct doc_node section_of(struct arena *arena, const struct doc_node *tree, const char *key)
{
    const struct doc_node *section = doc_get(tree, key);
    return section ? doc_copy(arena, section) : (struct doc_node){.at = tree->at};
}

/* A credential that was for the API follows it, and one that was not goes. */
static struct doc_node moved_credentials(struct arena *arena, const struct profile *profile,
                                         const struct place *from)
{
    struct doc_node list = section_of(arena, &profile->tree, "credentials");
    struct doc_node *items = (struct doc_node *)list.items;
    struct policy_endpoint api = {.host.text = host_str(&from->host)};
    list.count = 0;
    for (size_t i = 0; i < profile->credentials.count; i++) {
        tree_set(arena, &items[i], "hosts", NULL);
        if (profile_binds(&profile->credentials.items[i], &api))
            items[list.count++] = items[i];
    }
    return list;
}

static void move(struct arena *arena, const struct profile *profile, const struct place *from,
                 const struct place *to, struct doc_node *tree)
{
    struct doc_node endpoints = moved_endpoints(arena, profile, from, to);
    struct doc_node credentials = moved_credentials(arena, profile, from);
    struct doc_node base = section_of(arena, tree, "base_url"),
                    env = section_of(arena, tree, "env");
    const char *url = spell(arena, to).ptr;
    set_text(arena, &base, "url", url);
    FOR_EACH(variable, profile->base_url.env_vars)
        set_text(arena, &env, variable->ptr, url);
    tree_set(arena, tree, "endpoints", &endpoints);
    tree_set(arena, tree, "credentials", &credentials);
    tree_set(arena, tree, "base_url", &base);
    tree_set(arena, tree, "env", &env);
    if (credentials.count < profile->credentials.count)
        tree_set(arena, tree, "discovery", NULL);
}

static bool lists_host(const struct profile *profile, const struct host *host)
{
    FOR_EACH(endpoint, profile->endpoints)
        if (endpoint->host.glob && glob_match(endpoint->host.glob, host_str(host)))
            return true;
    return false;
}

/* A key that is meant for another server must not go to the profile's, by its functions either. */
static void unbind(struct arena *arena, const struct profile *profile, struct doc_node *tree)
{
    struct doc_node capabilities = section_of(arena, tree, "capabilities");
    struct doc_node hosts = section_of(arena, &capabilities, "hosts");
    struct doc_node *items = (struct doc_node *)hosts.items;
    size_t count = hosts.count;
    hosts.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct host host;
        uint16_t port;
        struct err ignored;
        if (!host_parse_authority(items[i].text, 443, &host, &port, &ignored) ||
            !lists_host(profile, &host))
            items[hosts.count++] = items[i];
    }
    if (hosts.count < count) {
        tree_set(arena, &capabilities, "hosts", &hosts);
        tree_set(arena, tree, "capabilities", &capabilities);
    }
    tree_set(arena, tree, "endpoints", NULL);
}

static bool names_base_url(const struct profile *profile, struct str key)
{
    FOR_EACH(variable, profile->base_url.env_vars)
        if (str_eq(*variable, key))
            return true;
    return str_eq_nocase(key, STR("base_url")) || str_ends(key, STR("_BASE_URL"));
}

bool profile_rebase(struct arena *arena, const struct profile *profile, yyjson_val *config,
                    struct doc_node *tree, struct err *err)
{
    size_t i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(config, i, count, key, value) {
        struct place from = {.url = {.encrypted = true, .port = 443}}, to;
        /* Left unread, it would leave an in-house key bound to the public service. */
        if (profile->base_url.at.line && http_list_has(STR("baseurl,base-url"), json_str(key)))
            return fail(err, "there is no setting %s; write base_url", json_str(key).ptr);
        if (!names_base_url(profile, json_str(key)) || !json_str(value).len)
            continue;
        if (profile->base_url.at.line && !parse_place(profile->base_url.url, &from, err))
            return fail_prefix(err, "%s: invalid base_url", profile->file);
        if (!parse_place(completed(arena, json_str(value), &from.url), &to, err))
            return fail_prefix(err, "invalid %s", json_str(key).ptr);
        if (!profile->base_url.at.line) {
            if (!lists_host(profile, &to.host))
                unbind(arena, profile, tree);
        } else if (!str_eq(spell(arena, &from), spell(arena, &to))) {
            move(arena, profile, &from, &to, tree);
        }
    }
    return true;
}
