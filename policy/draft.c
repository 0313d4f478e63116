/* A waiting rule's text, its checks, and its way into a policy. */
#include "policy/draft.h"

#include "base/times.h"
#include "policy/load.h"
#include "policy/merge.h"
#include "policy/routes.h"

enum { SUMMARY_PART_MAX = 120 };

struct str draft_print(struct arena *arena, const struct policy_rule *rule)
{
    AUTO_BUF struct buf text = {0};
    struct json json = json_object(arena);
    schema_write(&policy_rule_type, rule, json);
    json_write(&text, json);
    return arena_str(arena, buf_str(&text));
}

bool draft_read(struct arena *arena, struct str text, struct policy_rule *out, struct err *err)
{
    AUTO_BUF struct buf warnings = {0};
    struct schema_reader reader = {arena, "rule", &warnings, err};
    struct doc_node root;
    *out = (struct policy_rule){0};
    if (!doc_parse(arena, reader.file, text, &root, err) ||
        !schema_read(&reader, &policy_rule_type, &root, out))
        return false;
    out->key = out->name;
    return true;
}

void draft_add_plainly(struct buf *out, struct str text)
{
    for (size_t i = 0; i < size_min(text.len, SUMMARY_PART_MAX); i++) {
        char c = text.ptr[i];
        buf_add_char(out, (char)(ascii_is_alnum(c) || str_has(STR("./:@%+=,*-"), c) ? c : '_'));
    }
    if (text.len > SUMMARY_PART_MAX)
        buf_add(out, STR("..."));
}

static void summarize_endpoint(struct buf *out, const struct policy_endpoint *e)
{
    buf_add(out, STR(" to "));
    draft_add_plainly(out, e->host.text);
    buf_printf(out, ":%u", e->ports.items[0]);
    if (!e->rules.count)
        return;
    buf_add(out, STR(" for "));
    draft_add_plainly(out, e->rules.items[0].allow.method);
    buf_add_char(out, ' ');
    const struct policy_choice *tools = matcher_tools(&e->rules.items[0].allow);
    draft_add_plainly(out, tools ? tools->any.items[0].text : e->rules.items[0].allow.path.text);
}

const char *draft_summary(struct arena *arena, const struct policy_rule *rule)
{
    AUTO_BUF struct buf out = {0};
    const struct policy_endpoint *e = rule->endpoints.items;
    draft_add_plainly(&out, rule->binaries.items[0].path.text);
    if (!rule->endpoints.count) {
        buf_add(&out, STR(" has changed"));
    } else {
        summarize_endpoint(&out, e);
        if (rule->binaries.count > 1 || rule->endpoints.count > 1 || e->ports.count > 1 ||
            e->rules.count > 1)
            buf_add(&out, STR(" and more"));
    }
    return arena_cstr(arena, buf_str(&out));
}

/* The floor */

static bool check_host(struct str text, struct err *err)
{
    struct host host;
    if (!host_parse_pattern(text, &host, err))
        return false;
    if (host_is_door(&host))
        return fail(err,
                    "%s is the host's loopback, which no approval opens; write the rule by hand",
                    host.name);
    enum address_class class = host.is_address ? address_classify(&host.address) : ADDRESS_PUBLIC;
    if (str_eq(text, STR("localhost")) || str_ends(text, STR(".localhost")))
        class = ADDRESS_LOOPBACK;
    if (str_choice(METADATA_NAMES, text) >= 0)
        class = ADDRESS_METADATA;
    return class <= ADDRESS_PRIVATE || fail(err, "%s is an always-blocked destination (%s)",
                                            host.name, address_class_name(class));
}

/* Where a hand-written rule has opened a door, such a wildcard would add to its requests. */
static bool check_spares_doors(const struct policy_pattern *host, struct err *err)
{
    for (struct str doors = STR(HOST_DOORS), door; host->glob && str_next(&doors, '|', &door);)
        if (glob_match(host->glob, door))
            return fail(
                err, "%s covers %.*s, the host's loopback, which no approval opens; name each host",
                host->text.ptr, STR_ARG(door));
    return true;
}

bool draft_check_floor(const struct policy_rule *rule, struct err *err)
{
    FOR_EACH(e, rule->endpoints) {
        if (!check_host(e->host.text, err) || !check_spares_doors(&e->host, err))
            return false;
        FOR_EACH(entry, e->allowed_ips)
            if (!entry->usable || address_classify(&entry->range.first) > ADDRESS_PRIVATE)
                return fail(err,
                            "'%.80s' is malformed or has always-blocked addresses; give a range "
                            "like 10.1.0.0/16",
                            entry->text.ptr);
    }
    return true;
}

static bool is_open(const struct address *address, const struct address_ranges *trusted)
{
    return address_classify(address) == ADDRESS_PUBLIC || address_ranges_have(trusted, address);
}

static bool has_open_range(const struct policy_endpoint *e, const struct address_ranges *trusted)
{
    FOR_EACH(entry, e->allowed_ips) {
        if (is_open(&entry->range.first, trusted))
            return true;
        FOR_EACH(range, *trusted)
            if (address_range_has(&entry->range, &range->first))
                return true;
    }
    return !e->allowed_ips.count;
}

bool draft_check_reach(const struct policy_rule *rule, struct str trusted_ranges, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct address_ranges trusted;
    if (!address_ranges_parse(&arena, trusted_ranges, &trusted, err))
        return false;
    FOR_EACH(e, rule->endpoints) {
        struct address literal;
        FOR_EACH(port, e->ports)
            if (is_control_port((uint16_t)*port) && !endpoint_openings(rule, e).control_ports)
                return fail(err,
                            "port %u is a control-plane port, which is blocked for a rule that "
                            "names addresses",
                            *port);
        if (!rule->public_only)
            continue;
        if (address_parse(e->host.text, &literal) && !is_open(&literal, &trusted))
            return draft_fail_private(err, e->host.text.ptr, e->host.text.ptr);
        if (!has_open_range(e, &trusted))
            return draft_fail_private(err, e->host.text.ptr, e->allowed_ips.items[0].text.ptr);
    }
    return true;
}

bool draft_fail_private(struct err *err, const char *host, const char *range)
{
    return fail(err,
                "%s has a private address, which an approved rule does not reach; approve it with "
                "--allowed-ip %s, or set trusted_private_ranges",
                host, range);
}

/* Terms */

struct policy_endpoint draft_spell_out(struct arena *arena, const struct policy_endpoint *endpoint)
{
    struct policy_endpoint spelled = *endpoint;
    endpoint_spell_access(arena, &spelled);
    return spelled;
}

static bool make_read_only(struct arena *arena, struct policy_endpoint *e, struct err *err)
{
    if (e->tls || e->enforcement || (e->protocol && e->protocol != PROTOCOL_REST))
        return fail(err,
                    "the policy does not enforce HTTP rules on %s, so it cannot be made read-only; "
                    "approve it as it is, or reject it",
                    e->host.text.ptr);
    if (e->protocol && !e->access)
        return endpoint_keep_reading_rules(arena, e) ||
               fail(err,
                    "it asks only to write to %s, so read-only it would allow nothing; approve it "
                    "as it is, or reject it",
                    e->host.text.ptr);
    e->protocol = PROTOCOL_REST;
    e->access = ACCESS_READ_ONLY;
    return true;
}

bool draft_impose(struct arena *arena, struct policy_rule *rule, const struct draft_terms *terms,
                  struct err *err)
{
    size_t range_count = cstr_list_count(terms->allowed_ips);
    if (!range_count && !terms->read_only && !terms->expires_at)
        return true;
    if (!rule->endpoints.count)
        return fail(
            err, "a changed executable is trusted or not, on no other terms; approve it as it is");
    struct policy_range *ranges = arena_alloc(arena, range_count, sizeof *ranges);
    for (size_t i = 0; i < range_count; i++)
        ranges[i].text = str_from(terms->allowed_ips[i]);
    struct policy_endpoint *endpoints = UNSHARE(arena, rule->endpoints, 0);
    for (size_t i = 0; i < rule->endpoints.count; i++) {
        if (terms->read_only && !make_read_only(arena, &endpoints[i], err))
            return false;
        if (range_count) {
            endpoints[i].allowed_ips.items = ranges;
            endpoints[i].allowed_ips.count = range_count;
            rule->public_only = false;
        }
    }
    if (terms->expires_at)
        rule->expires_at.text = arena_str(arena, str_from(timestamp_of(terms->expires_at).text));
    return draft_read(arena, draft_print(arena, rule), rule, err) && draft_check_floor(rule, err);
}

/* Endpoints on one destination must agree on allowed_ips. One that was approved before, and found
 * that the name is private, loses nothing by taking them. */
static void share_ranges(struct policy_edit *edit, const struct policy_endpoint *added)
{
    for (size_t r = 0; r < edit->draft.rules.count; r++) {
        struct policy_rule *rule = &edit->rules[r];
        for (size_t i = 0; rule->public_only && i < rule->endpoints.count; i++) {
            const struct policy_endpoint *e = &rule->endpoints.items[i];
            if (e->allowed_ips.count || !endpoints_coincide(e, added))
                continue;
            struct policy_endpoint *endpoints = UNSHARE(edit->arena, rule->endpoints, 0);
            endpoints[i].allowed_ips = added->allowed_ips;
        }
    }
}

struct str draft_apply(struct policy_edit *edit, const struct policy_rule *rule)
{
    FOR_EACH(e, rule->endpoints)
        if (!rule->public_only)
            share_ranges(edit, e);
    return policy_edit_add_apart(edit, rule, rule->key.ptr);
}
