/* Checks that the parts of a profile make sense together. */
#include "base/map.h"
#include "net/http.h"
#include "policy/load.h"
#include "providers/profile_load.h"

enum { CREDENTIALS_MAX = 32, ENDPOINTS_MAX = 1000 };

#define refuse_key(key, ...) schema_fail(reader, schema_where(node, key), __VA_ARGS__)
#define AUTO_MAP CLEANUP(map_free)

static bool check_once(struct schema_reader *reader, struct map *seen, struct position at,
                       const char *what, struct str name)
{
    if (map_get(seen, name))
        return schema_fail(reader, at, "the %s '%.80s' is here twice; keep one", what, name.ptr);
    map_put(seen, name, seen);
    return true;
}

static bool check_style(struct schema_reader *reader, const struct doc_node *node,
                        const struct profile_credential *c)
{
    bool granted = c->token_grant.kind != DOC_NULL;
    bool in_header = c->auth_style == AUTH_BEARER || c->auth_style == AUTH_HEADER;
    if (in_header && !c->header_name.len && !(granted && c->auth_style == AUTH_BEARER))
        return refuse_key("auth_style", "this style needs 'header_name'; add it");
    if (http_token_length(c->header_name) != c->header_name.len)
        return refuse_key("header_name", "that is not a header's name; write it like x-api-key");
    if (c->auth_style == AUTH_QUERY && !c->query_param.len)
        return refuse_key("auth_style", "this style needs 'query_param'; add it");
    const char *mark = c->path_template.len ? strstr(c->path_template.ptr, "{credential}") : NULL;
    if (c->auth_style == AUTH_PATH && (!mark || strstr(mark + 1, "{credential}")))
        return refuse_key("path_template", "write a 'path_template' with {credential} in it once");
    if (granted && !doc_get(&c->token_grant, "token_endpoint"))
        return refuse_key("token_grant", "'token_endpoint' is missing here; add it");
    return !granted || in_header || !c->auth_style ||
           refuse_key("auth_style", "a granted token goes in a header; write bearer or header");
}

bool profile_finish_credential(struct schema_reader *reader, const struct doc_node *node,
                               void *value)
{
    const struct profile_credential *c = value;
    AUTO_MAP struct map seen = {0};
    FOR_EACH(material, c->refresh.material)
        if (!check_once(reader, &seen, material->at, "material", material->name))
            return false;
    if (!c->refresh.max_lifetime.ms)
        return refuse_key("refresh", "'max_lifetime' is zero; write more, or leave it out");
    if (c->refresh.additional_outputs.count && c->refresh.strategy != STRATEGY_AWS_STS_ASSUME_ROLE)
        return refuse_key("refresh", "this strategy has no 'additional_outputs'; remove them");
    if (doc_get(node, "hosts") && !c->hosts.count)
        return refuse_key("hosts", "'hosts' is empty; list one, or remove the key to bind to all");
    return check_style(reader, node, c);
}

static bool check_uses(struct schema_reader *reader, const struct profile *profile,
                       const struct profile_credential *c)
{
    FOR_EACH(output, c->refresh.additional_outputs) {
        const struct profile_credential *other =
            profile_find_credential(profile, output->credential);
        if (!other || other == c || other->env_vars.count != 1 || other->refresh.strategy)
            return schema_fail(reader, output->at,
                               "name another credential here, with one variable and no refresh");
    }
    if (c->refresh.strategy == STRATEGY_SCRIPT && !profile_has(profile, PROFILE_REFRESH))
        return schema_fail(reader, c->refresh.at,
                           "this strategy needs a Lua profile with a function 'refresh'; add one");
    bool bound = !c->hosts.count;
    FOR_EACH(endpoint, profile->endpoints) {
        if (!profile_binds(c, endpoint))
            continue;
        bound = true;
        if ((!endpoint_inspects(endpoint) || endpoint->tls == POLICY_TLS_SKIP) &&
            !endpoint->allow_uninspected_credentials)
            return schema_fail(reader, endpoint->at,
                               "a credential is bound here, but requests are not inspected; add "
                               "'protocol: rest' and 'access', or 'allow_uninspected_credentials'");
    }
    return bound || !profile->endpoints.count ||
           schema_fail(reader, c->at,
                       "its 'hosts' cover none of the endpoints; check the spelling");
}

static bool check_credentials(struct schema_reader *reader, const struct doc_node *node,
                              const struct profile *profile)
{
    AUTO_MAP struct map names = {0};
    if (profile->credentials.count > CREDENTIALS_MAX)
        return refuse_key("credentials", "more than %d credentials; remove some", CREDENTIALS_MAX);
    FOR_EACH(c, profile->credentials)
        if (!check_once(reader, &names, c->at, "credential", c->name) ||
            !check_uses(reader, profile, c))
            return false;
    FOR_EACH(name, profile->discovery.credentials)
        if (!map_remove(&names, *name))
            return refuse_key("discovery",
                              "'%.80s' is not a credential's name, or is listed twice; correct it",
                              name->ptr);
    return true;
}

static bool check_variables(struct schema_reader *reader, const struct doc_node *node,
                            const struct profile *profile)
{
    AUTO_MAP struct map seen = {0};
    FOR_EACH(c, profile->credentials)
        FOR_EACH(variable, c->env_vars)
            if (!check_once(reader, &seen, c->at, "variable", *variable))
                return false;
    FOR_EACH(file, profile->files)
        if (file->env_var.len && !check_once(reader, &seen, file->at, "variable", file->env_var))
            return false;
    FOR_EACH(pair, profile->env)
        if (!check_once(reader, &seen, schema_where(node, "env"), "variable", pair->key))
            return false;
    return true;
}

static bool check_files(struct schema_reader *reader, const struct profile *profile)
{
    AUTO_MAP struct map seen = {0};
    size_t total = 0;
    FOR_EACH(file, profile->files) {
        total += file->content.len;
        if (!check_once(reader, &seen, file->at, "file", file->path))
            return false;
        if (file->content.len > PROFILE_FILE_MAX || total > PROFILE_FILES_MAX)
            return schema_fail(reader, file->at, "a file may hold %d KiB, and all %d; shorten it",
                               PROFILE_FILE_MAX >> 10, PROFILE_FILES_MAX >> 10);
    }
    return true;
}

static bool check_endpoints(struct schema_reader *reader, const struct doc_node *node,
                            const struct profile *profile)
{
    if (profile->endpoints.count > ENDPOINTS_MAX)
        return refuse_key("endpoints", "more than %d endpoints; remove some", ENDPOINTS_MAX);
    for (size_t i = 0; i < profile->endpoints.count; i++) {
        const struct doc_node *written = &doc_get(node, "endpoints")->items[i];
        const struct doc_node *allows = doc_get(written, "rules");
        const struct doc_node *denies = doc_get(written, "deny_rules");
        if (!doc_get(written, "host"))
            return schema_fail(reader, written->at, "this endpoint has no 'host'; add one");
        if ((allows && !allows->count) || (denies && !denies->count))
            return schema_fail(reader, written->at, "'%s' is empty here; fill it or remove it",
                               allows && !allows->count ? "rules" : "deny_rules");
    }
    FOR_EACH(binary, profile->binaries)
        if (str_starts(binary->path.text, STR("@")))
            return schema_fail(reader, binary->at,
                               "there is no set '%.80s'; write @curl, @git, @node or @python",
                               binary->path.text.ptr);
    if (profile->endpoints.count && !profile->binaries.count)
        schema_warn(reader, schema_where(node, "endpoints"),
                    "no binaries are listed, so only a sandbox's own rules reach these endpoints");
    struct policy_rule rule = {.key = profile->id,
                               .endpoints = {profile->endpoints.items, profile->endpoints.count}};
    /* Published profiles have this fault, and must still import. */
    if (!check_ambiguity(reader, &(struct policy){.rules = {&rule, 1}}))
        schema_warn(reader, schema_where(node, "endpoints"), "it cannot be attached as it is: %s",
                    reader->err->text);
    return true;
}

/* The last two labels: without the list of public suffixes, the best guess at one owner. */
static struct str domain_of(struct str host)
{
    struct address address;
    size_t last = str_find_last(host, '.'), before = str_find_last(str_head(host, last), '.');
    return before == last || address_parse(host, &address) ? host : str_skip(host, before + 1);
}

static void warn_of_spread(struct schema_reader *reader, const struct profile *profile,
                           const struct profile_credential *c)
{
    struct str first = {0};
    FOR_EACH(endpoint, profile->endpoints) {
        if (!profile_binds(c, endpoint))
            continue;
        struct str domain = domain_of(endpoint->host.text);
        if (first.len && !str_eq(first, domain)) {
            schema_warn(reader, c->at,
                        "the key '%.80s' is bound to several domains, %.*s and %.*s among them; "
                        "give it 'hosts' with only those that need it",
                        c->name.ptr, STR_ARG(first), STR_ARG(domain));
            return;
        }
        first = domain;
    }
}

bool profile_finish(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct profile *profile = value;
    if (!check_endpoints(reader, node, profile) || !check_credentials(reader, node, profile) ||
        !check_variables(reader, node, profile) || !check_files(reader, profile))
        return false;
    FOR_EACH(c, profile->credentials)
        warn_of_spread(reader, profile, c);
    return true;
}
