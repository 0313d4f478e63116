#include "policy/srt/translate.h"

struct translation {
    struct arena arena;
    const struct srt_fixed *fixed;
    struct json endpoints, denials;
};

struct str srt_endpoint_host(struct arena *arena, const struct srt_site *site)
{
    bool wild = str_starts(site->host, STR("*."));
    return wild ? str_from(arena_printf(arena, "*%s", site->host.ptr)) : site->host;
}

bool srt_is_glob(struct str text)
{
    return str_has(text, '*') || str_has(text, '?') ||
           str_has(str_skip(text, str_find(text, '[') + 2), ']');
}

struct str srt_glob(struct arena *arena, struct str glob)
{
    AUTO_BUF struct buf ours = {0};
    for (size_t i = 0; i < glob.len; i++) {
        char c = glob.ptr[i];
        if (str_has(STR("{}\\"), c) || (c == '[' && !str_has(str_skip(glob, i + 2), ']')))
            buf_add_char(&ours, '\\');
        buf_add_char(&ours, c);
    }
    return arena_str(arena, buf_str(&ours));
}

static bool has_request_rules(const struct srt_network *n)
{
    return n->allow_read.count || n->allow_write.count || n->ask_read.count || n->ask_write.count ||
           n->deny_read.count || n->deny_write.count;
}

bool srt_reads_tls(const struct srt_network *network)
{
    return network->tls.at.line || network->refuses_tunnels || has_request_rules(network);
}

static void add_texts(struct json parent, const char *key, struct texts texts)
{
    struct json list = json_add_array(parent, key);
    FOR_EACH(text, texts)
        json_add_str(list, NULL, *text);
}

/* The globs that a grant stands for: a plain path brings all that is below it. */
static struct texts granted_paths(struct arena *arena, struct str path)
{
    struct str *globs = arena_alloc(arena, 2, sizeof *globs), stem = path;
    stem.len -= str_ends(stem, STR("/**")) ? strlen("/**") : 0;
    stem.len -= str_ends(stem, STR("/"));
    globs[1] = srt_glob(arena, stem);
    globs[0] = str_from(arena_printf(arena, "%.*s/**", STR_ARG(globs[1])));
    if (srt_is_glob(stem) && stem.len == path.len)
        return (struct texts){globs + 1, 1};
    return (struct texts){globs, stem.len ? 2 : 1};
}

static struct json add_endpoint(struct translation *t, const struct srt_site *site)
{
    struct json endpoint = json_add_object(t->endpoints, NULL);
    json_add_str(endpoint, "host", srt_endpoint_host(&t->arena, site));
    if (site->port)
        json_add_int(endpoint, "port", site->port);
    json_add_bool(endpoint, "any_port", !site->port);
    json_add_bool(endpoint, "allow_private", str_has(site->host, '*'));
    /* A mask is bound to every port, and must not keep ssh out. */
    json_add_bool(endpoint, "allow_uninspected_credentials", t->fixed->masks);
    return endpoint;
}

static struct json add_site(struct json list, const struct srt_site *site, struct str path)
{
    struct json entry = json_add_object(list, NULL);
    json_add_str(entry, "host", site->host);
    if (site->port)
        json_add_int(entry, "port", site->port);
    if (path.len)
        json_add_str(entry, "path", path);
    return entry;
}

static struct json add_denial(struct translation *t, const struct srt_site *site, struct str reason)
{
    struct json denial = add_site(t->denials, site, srt_glob(&t->arena, site->path));
    json_add_str(denial, "reason", reason);
    return denial;
}

static void add_grant(struct translation *t, const struct srt_site *site, const char *method)
{
    struct json endpoint = add_endpoint(t, site);
    if (!site->path.len && method[0] == '*') {
        json_add_text(endpoint, "access", "full");
        return;
    }
    json_add_text(endpoint, "protocol", "rest");
    struct json rules = json_add_array(endpoint, "rules");
    struct texts paths = granted_paths(&t->arena, site->path);
    FOR_EACH(path, paths) {
        struct json allow = json_add_object(json_add_object(rules, NULL), "allow");
        json_add_text(allow, "method", method);
        json_add_str(allow, "path", *path);
    }
}

#define UNANSWERED STR("a rule's 'when' covers this, and nobody is there to answer it")

static void add_grants(struct translation *t, struct srt_rules rules, const char *method)
{
    FOR_EACH(rule, rules)
        FOR_EACH(site, rule->sites) {
            add_grant(t, site, method);
            if (rule->conditional)
                add_denial(t, site, UNANSWERED);
        }
}

static void add_exemption(struct translation *t, struct json list, const struct srt_site *site)
{
    struct texts paths = granted_paths(&t->arena, site->path);
    FOR_EACH(path, paths)
        add_site(list, site, site->path.len ? *path : STR(""));
}

static void add_limit(struct translation *t, const struct srt_rule *rule, struct json denial)
{
    struct json unless = json_add_array(denial, "unless");
    FOR_EACH(exemption, rule->unless)
        FOR_EACH(site, exemption->sites)
            if (!rule->conditional && !exemption->conditional)
                add_exemption(t, unless, site);
}

static void add_limits(struct translation *t, struct srt_rules rules, bool writes_only,
                       struct str why)
{
    FOR_EACH(rule, rules)
        FOR_EACH(site, rule->sites) {
            struct json denial = add_denial(t, site, rule->reason.len ? rule->reason : why);
            json_add_bool(denial, "writes_only", writes_only);
            add_limit(t, rule, denial);
        }
}

static struct str reason_for(const struct srt_network *network, const struct srt_site *site)
{
    FOR_EACH(reason, network->reasons)
        if (str_eq(reason->key, site->text))
            return reason->text;
    return STR("");
}

static void add_overrides(struct translation *t, const struct srt_network *network, struct json out)
{
    const struct str asks = STR("a rule asks about this, and nobody is there to answer");
    FOR_EACH(site, network->denied)
        add_denial(t, site, reason_for(network, site));
    add_limits(t, network->deny_read, false, STR(""));
    add_limits(t, network->deny_write, true, STR(""));
    add_limits(t, network->ask_read, false, asks);
    add_limits(t, network->ask_write, true, asks);

    struct json skipped = json_add_array(out, "tls_skip");
    if (!t->fixed->terminates && !network->tls.at.line)
        json_add_text(skipped, NULL, "*");
    FOR_EACH(site, network->tls.excluded)
        json_add_str(skipped, NULL, site->host);
    add_texts(out, "deny_addresses", network->denied_addresses);
    add_texts(out, "strip_response_headers", network->stripped_headers);
    json_add_bool(out, "deny_own_addresses", true);
    json_add_bool(out, "bodies_are_writes", has_request_rules(network));
    json_add_bool(out, "http_only", network->refuses_tunnels);
    json_add_bool(out, "unpinned", true);
}

static void add_network(struct translation *t, const struct srt_network *network, struct json root)
{
    struct json rule = json_add_object(json_add_object(root, "network_policies"), "srt");
    json_add_text(json_add_object(json_add_array(rule, "binaries"), NULL), "path", "/**");
    struct json overrides = json_add_object(root, "network_overrides");
    t->endpoints = json_add_array(rule, "endpoints");
    t->denials = json_add_array(overrides, "deny");
    FOR_EACH(site, network->allowed)
        add_endpoint(t, site);
    add_overrides(t, network, overrides);
    add_grants(t, network->allow_read, "GET");
    add_grants(t, network->allow_write, "*");
}

bool srt_translate(const struct srt_network *network, const struct srt_fixed *fixed,
                   const struct policy **out, struct err *err)
{
    struct translation t = {.fixed = fixed};
    struct json root = json_object(&t.arena);
    json_add_int(root, "version", 1);
    struct json files = json_add_object(root, "filesystem_policy");
    json_add_bool(files, "include_workdir", false);
    json_add_bool(files, "host_tmp", true);
    json_add_bool(files, "host_home", true);
    add_texts(files, "read_only", fixed->read_only);
    add_texts(files, "read_write", fixed->read_write);
    add_texts(files, "deny_read", fixed->deny_read);
    add_texts(files, "deny_write", fixed->deny_write);
    /* Even with no host: a rule brings paths, which could not be added later. */
    add_network(&t, network, root);

    AUTO_BUF struct buf text = {0};
    json_write(&text, root);
    arena_free(&t.arena);
    return policy_parse("", buf_str(&text), out, err) ||
           fail_prefix(err, "cannot make a policy of the settings");
}
