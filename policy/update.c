#include "policy/update.h"

#include "base/map.h"
#include "policy/host.h"
#include "policy/load.h"
#include "policy/merge.h"
#include "policy/preset.h"

/* One operation, while it is read and applied. */
struct step {
    struct policy_edit *edit;
    const struct policy_update *update;
    struct policy_rule named; /* the binaries that the update names */
    struct str rest;          /* of its text */
    struct policy_endpoint endpoint;
    struct err *err;
};

static struct str next_part(struct step *s)
{
    struct str part;
    (void)str_cut(s->rest, ':', &part, &s->rest);
    return part;
}

/* Reads HOST:PORT[,PORT...]. */
static bool read_destination(struct step *s, bool several_ports)
{
    struct str name;
    if (str_starts(s->rest, STR("["))) {
        name = str_head(s->rest, str_find(s->rest, ']') + 1);
        s->rest = str_skip(s->rest, name.len);
        (void)str_consume(&s->rest, STR(":"));
    } else if (str_starts(s->rest, STR("http://")) || str_starts(s->rest, STR("https://"))) {
        return fail(s->err, "this is a URL; write HOST:PORT, such as example.com:443");
    } else {
        name = next_part(s);
    }
    struct host host;
    if (!host_parse_pattern(name, &host, s->err))
        return fail_prefix(s->err, "invalid host");
    s->endpoint.host.text = arena_str(s->edit->arena, host_str(&host));

    uint32_t *ports = NULL;
    struct str list = next_part(s), text;
    for (bool more = true; more;) {
        uint64_t port;
        more = str_cut(list, ',', &text, &list);
        if (!str_to_u64(text, UINT16_MAX, &port) || !port || (more && !several_ports))
            return fail(s->err, "the host needs a port from 1 to 65535; write it like %s:443",
                        host.name);
        *ARENA_PUSH(s->edit->arena, ports, s->endpoint.ports.count) = (uint32_t)port;
    }
    s->endpoint.ports.items = ports;
    return true;
}

/* Gives 0 for an empty part, else the word's place from 1. */
static bool read_word(struct step *s, const char *what, const char *choices, unsigned *out)
{
    struct str word = next_part(s);
    *out = word.len ? (unsigned)(str_choice(choices, word) + 1) : 0;
    return *out || !word.len ||
           fail(s->err, "unknown %s '%.*s'; write %s", what, STR_ARG(word), choices);
}

static bool read_inspection(struct step *s)
{
    static const enum policy_protocol protocols[] = {
        PROTOCOL_NONE, PROTOCOL_REST, PROTOCOL_WEBSOCKET, PROTOCOL_SQL, PROTOCOL_TCP};
    struct policy_endpoint *e = &s->endpoint;
    unsigned access, protocol, enforcement;
    if (!read_word(s, "access", "read-only|read-write|full", &access) ||
        !read_word(s, "protocol", "rest|websocket|sql|tcp", &protocol) ||
        !read_word(s, "enforcement", "enforce|audit", &enforcement))
        return false;
    e->access = access;
    e->protocol = protocols[protocol];
    e->enforcement = enforcement == 2 ? ENFORCEMENT_AUDIT : ENFORCEMENT_ENFORCE;
    if (enforcement && !protocol)
        return fail(s->err, "enforcement needs a protocol; write rest before it");
    if (e->protocol == PROTOCOL_TCP && (access || enforcement))
        return fail(s->err, "protocol tcp has no access or enforcement; write HOST:PORT::tcp");
    if (e->protocol == PROTOCOL_SQL && enforcement == 1)
        return fail(s->err, "protocol sql cannot be enforced; write audit");
    if (!protocol && access && e->access != ACCESS_FULL)
        e->protocol = PROTOCOL_REST;
    return true;
}

static bool read_options(struct step *s)
{
    struct policy_endpoint *e = &s->endpoint;
    struct policy_range *ranges = NULL;
    bool rest = e->protocol == PROTOCOL_REST;
    for (struct str option; str_next(&s->rest, ',', &option);) {
        if (str_consume(&option, STR("allowed-ip="))) {
            struct policy_range *entry = ARENA_PUSH(s->edit->arena, ranges, e->allowed_ips.count);
            e->allowed_ips.items = ranges;
            entry->text = option;
            if (!address_range_parse(option, &entry->range) ||
                address_range_touches_host(&entry->range))
                return fail(s->err,
                            "'%.*s' is not an address or range that a policy can open; "
                            "write it like 10.0.0.0/8",
                            STR_ARG(option));
        } else if (str_eq(option, STR("allow-uninspected-credentials"))) {
            e->allow_uninspected_credentials = true;
        } else if (str_eq(option, STR("websocket-credential-rewrite")) &&
                   (rest || e->protocol == PROTOCOL_WEBSOCKET)) {
            e->websocket_credential_rewrite = true;
        } else if (str_eq(option, STR("request-body-credential-rewrite")) && rest) {
            e->request_body_credential_rewrite = true;
        } else {
            return fail(s->err,
                        "'%.*s' is not an option here; write allowed-ip=RANGE, "
                        "allow-uninspected-credentials, websocket-credential-rewrite (rest, "
                        "websocket) or request-body-credential-rewrite (rest)",
                        STR_ARG(option));
        }
    }
    return true;
}

static void note_if_idle(struct step *s, const struct policy_rule *rule)
{
    if (!rule->binaries.count)
        policy_edit_note(s->edit,
                         "rule '%s' allows nothing until it has a binary; add --binary PATH",
                         rule->key.ptr);
    if (endpoint_inspects(&s->endpoint) && !s->endpoint.access &&
        !cstr_list_count(s->update->add_allows))
        policy_edit_note(s->edit,
                         "rule '%s' allows no request; give it an access, or use --add-allow",
                         rule->key.ptr);
}

static bool add_endpoint(struct step *s)
{
    static const struct policy_binary anything = {.path.text = STR_INIT("/**")};
    struct arena *arena = s->edit->arena;
    if (!read_destination(s, false) || !read_inspection(s) || !read_options(s))
        return false;
    struct policy_rule rule = s->named;
    rule.endpoints.items = array_copy(arena, &s->endpoint, 1, 0, sizeof s->endpoint);
    rule.endpoints.count = 1;
    rule.key = str_from(s->update->rule_name);
    if (!rule.key.len)
        rule.key = key_for_endpoint(arena, s->endpoint.host.text, s->endpoint.ports.items[0]);
    const struct policy_rule *existing = policy_edit_find(s->edit, rule.key);
    if (s->update->any_binary) {
        rule.binaries = existing ? existing->binaries : rule.binaries;
        struct policy_binary *binaries = UNSHARE(arena, rule.binaries, 1);
        binaries[rule.binaries.count++] = anything;
    }
    if (!existing)
        note_if_idle(s, &rule);
    return policy_edit_add_rule(s->edit, &rule, s->err);
}

static bool remove_endpoint(struct step *s)
{
    if (!read_destination(s, false))
        return false;
    if (s->rest.len)
        return fail(s->err, "there is text after the port; write HOST:PORT");
    struct str host = s->endpoint.host.text;
    uint16_t port = (uint16_t)s->endpoint.ports.items[0];
    if (!policy_edit_remove_endpoint(s->edit, host, port))
        policy_edit_note(s->edit, "no rule lists the endpoint %s:%u", host.ptr, port);
    return true;
}

static bool remove_rule(struct step *s)
{
    if (!policy_edit_remove_rule(s->edit, s->rest))
        policy_edit_note(s->edit, "there is no rule '%.*s'", STR_ARG(s->rest));
    return true;
}

static bool remove_preset(struct step *s)
{
    if (!policy_edit_remove_preset(s->edit, s->rest))
        return fail(s->err, "no rule came from it; 'policy get --base' shows each rule's preset");
    return true;
}

static bool add_presets(struct policy_edit *edit, const char *const *texts, struct err *err)
{
    CLEANUP(map_free) struct map renewed = {0};
    for (; texts && *texts; texts++) {
        struct preset preset;
        if (!preset_parse(edit->arena, "preset", str_from(*texts), &preset, err))
            return false;
        /* Two files of one name both count. */
        bool again = map_get(&renewed, preset.about.name);
        map_put(&renewed, preset.about.name, edit);
        if (!(again ? policy_edit_add_preset : policy_edit_renew_preset)(edit, &preset, err))
            return false;
    }
    return true;
}

static bool read_matcher(struct step *s, struct policy_matcher *out)
{
    struct arena *arena = s->edit->arena;
    if (!read_destination(s, true))
        return false;
    const char *method = arena_upper(arena, next_part(s));
    *out = (struct policy_matcher){.method = str_from(method), .path.text = s->rest};
    if (!*method || !s->rest.len)
        return fail(s->err, "a part is missing; write HOST:PORT:METHOD:PATH");
    if (!str_starts(s->rest, STR("/")) && !str_starts(s->rest, STR("**/")) &&
        !str_eq(s->rest, STR("**")))
        return fail(s->err, "invalid path; write '**', or start it with '/' or '**/'");
    struct glob glob;
    return glob_compile(arena, s->rest, GLOB_PATH, &glob, s->err) ||
           fail_prefix(s->err, "malformed glob");
}

/* The rule that --rule-name names, if the update names all who are affected. */
static struct policy_rule *find_rule(struct step *s)
{
    const char *name = s->update->rule_name;
    struct policy_rule *rule = policy_edit_find(s->edit, str_from(name));
    const struct policy_binary *binary;
    if (!name)
        err_set(s->err, "it does not say which rule to change; add --rule-name KEY");
    else if (!rule)
        err_set(s->err, "there is no rule '%s'; 'policy get --base' lists the keys", name);
    else if (!s->update->any_binary && (binary = binary_missing_from(rule, &s->named)))
        err_set(s->err,
                "rule '%s' also lists %.*s; name each of its binaries with --binary, or "
                "add --any-binary",
                name, STR_ARG(binary->path.text));
    else if ((binary = binary_missing_from(&s->named, rule)))
        err_set(s->err, "rule '%s' does not list %.*s; add it with --add-endpoint", name,
                STR_ARG(binary->path.text));
    else
        return rule;
    return NULL;
}

static struct policy_endpoint *find_endpoint(struct step *s, struct policy_rule *rule)
{
    const char *path = s->update->endpoint_path, *host = s->endpoint.host.text.ptr;
    struct policy_endpoint *endpoints = UNSHARE(s->edit->arena, rule->endpoints, 0), *found = NULL;
    size_t matches = 0;
    for (struct policy_endpoint *e = endpoints; e < endpoints + rule->endpoints.count; e++)
        if (endpoints_coincide(e, &s->endpoint) &&
            (!path || str_eq(e->path.text, str_from(path)))) {
            found = e;
            matches++;
        }
    if (!found)
        err_set(s->err,
                "rule '%s' has no endpoint for %s with just these ports%s; list all the "
                "endpoint's ports, like %s:80,443",
                rule->key.ptr, host, path ? " and that path" : "", host);
    else if (matches > 1)
        err_set(s->err, "rule '%s' has %zu such endpoints; choose one with --endpoint-path",
                rule->key.ptr, matches);
    else if (found->protocol != PROTOCOL_REST && found->protocol != PROTOCOL_WEBSOCKET)
        err_set(s->err, "that endpoint does not check methods and paths; first make it do so, "
                        "with --add-endpoint HOST:PORT:ACCESS:rest");
    else
        return found;
    return NULL;
}

static bool add_matcher(struct step *s, __typeof__(endpoint_add_allow) *add)
{
    struct policy_matcher matcher;
    struct policy_rule *rule = read_matcher(s, &matcher) ? find_rule(s) : NULL;
    struct policy_endpoint *endpoint = rule ? find_endpoint(s, rule) : NULL;
    if (endpoint)
        add(s->edit->arena, endpoint, &matcher);
    return endpoint != NULL;
}

static bool add_allow(struct step *s)
{
    return add_matcher(s, endpoint_add_allow);
}

static bool add_deny(struct step *s)
{
    return add_matcher(s, endpoint_add_deny);
}

/* A flag that would be ignored could make the change wider than it reads. */
static bool check_flags(const struct policy_update *u, struct err *err)
{
    size_t endpoints = cstr_list_count(u->add_endpoints), binaries = cstr_list_count(u->binaries);
    size_t matchers = cstr_list_count(u->add_allows) + cstr_list_count(u->add_denies);
    size_t removals = cstr_list_count(u->remove_endpoints) + cstr_list_count(u->remove_rules);
    size_t presets = cstr_list_count(u->add_presets) + cstr_list_count(u->remove_presets);
    if (!endpoints && !matchers && !removals && !presets)
        return fail(err, "nothing to change; give --add-endpoint, --remove-endpoint, "
                         "--remove-rule, --add-allow, --add-deny, --add-preset or --remove-preset");
    if (presets && (binaries || u->any_binary || u->rule_name) && !endpoints && !matchers)
        return fail(err, "a preset names its own binaries and rules; leave out --binary, "
                         "--any-binary and --rule-name");
    if (endpoints + matchers + removals + presets + binaries > POLICY_UPDATE_MAX)
        return fail(err, "more than %d operations and binaries; use 'policy set'",
                    POLICY_UPDATE_MAX);
    if (u->any_binary && binaries)
        return fail(err, "--any-binary and --binary are both given; keep one");
    if (!endpoints && !matchers && (binaries || u->any_binary || u->rule_name))
        return fail(err, "a removal concerns all binaries and rules; leave out --binary, "
                         "--any-binary and --rule-name");
    if (u->rule_name && endpoints > 1)
        return fail(err, "--rule-name goes with one --add-endpoint; add the others separately");
    return !u->endpoint_path || (matchers && !endpoints) ||
           fail(err, "--endpoint-path only picks the endpoint for --add-allow and --add-deny; "
                     "leave it out");
}

static bool read_binaries(struct arena *arena, const char *const *paths, struct policy_rule *rule,
                          struct err *err)
{
    struct policy_binary *binaries = NULL;
    for (; paths && *paths; paths++) {
        if (**paths != '/' && **paths != '*')
            return fail(err, "--binary '%.200s' is not absolute; write it in full from '/'",
                        *paths);
        ARENA_PUSH(arena, binaries, rule->binaries.count)->path.text = str_from(*paths);
    }
    rule->binaries.items = binaries;
    return true;
}

bool policy_edit_update(struct policy_edit *edit, const struct policy_update *update,
                        struct err *err)
{
    const struct operation {
        const char *flag, *const *texts;
        bool (*apply)(struct step *step);
    } operations[] = {
        {"remove-preset", update->remove_presets, remove_preset},
        {"add-endpoint", update->add_endpoints, add_endpoint},
        {"remove-endpoint", update->remove_endpoints, remove_endpoint},
        {"remove-rule", update->remove_rules, remove_rule},
        {"add-allow", update->add_allows, add_allow},
        {"add-deny", update->add_denies, add_deny},
    };
    struct step blank = {edit, update, .err = err};
    blank.endpoint = *(const struct policy_endpoint *)policy_endpoint_type.defaults;
    if (!check_flags(update, err) ||
        !read_binaries(edit->arena, update->binaries, &blank.named, err))
        return false;
    for (const struct operation *op = operations; op < operations + ARRAY_LEN(operations); op++)
        for (const char *const *text = op->texts; text && *text; text++) {
            struct step step = blank;
            step.rest = str_from(*text);
            if (!op->apply(&step))
                return fail_prefix(err, "--%s '%.200s'", op->flag, *text);
        }
    return add_presets(edit, update->add_presets, err);
}
