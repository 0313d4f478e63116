/* Narrows a preset, and layers it over a policy. */
#include "policy/load.h"
#include "policy/match.h"
#include "policy/merge.h"
#include "policy/preset.h"
#include "policy/print.h"
#include "policy/prove/addresses.h"

/* ---- Reading only ---- */

/* False if nothing is left of it. */
static bool keep_endpoint_reading(struct arena *arena, struct policy_endpoint *e)
{
    if (e->any_public || e->protocol == PROTOCOL_TCP || e->protocol > PROTOCOL_GRAPHQL)
        return false;
    bool unlimited = !endpoint_inspects(e) || e->tls == POLICY_TLS_SKIP;
    e->protocol = e->protocol ?: PROTOCOL_REST;
    e->tls = POLICY_TLS_AUTO;
    e->enforcement = ENFORCEMENT_ENFORCE;
    if (unlimited || e->access)
        e->access = ACCESS_READ_ONLY;
    return endpoint_keep_reading_rules(arena, e) || e->access;
}

bool preset_keep_to_reading(struct arena *arena, struct preset *preset)
{
    bool changed = false;
    struct policy_rule *rules = UNSHARE(arena, preset->rules, 0);
    for (struct policy_rule *rule = rules; rule < rules + preset->rules.count; rule++) {
        const struct policy_rule before = *rule;
        struct policy_endpoint *endpoints = UNSHARE(arena, rule->endpoints, 0);
        rule->endpoints.count = 0;
        FOR_EACH(e, before.endpoints) {
            endpoints[rule->endpoints.count] = *e;
            rule->endpoints.count +=
                keep_endpoint_reading(arena, &endpoints[rule->endpoints.count]);
        }
        changed |= !policy_parts_equal(&policy_rule_type, &before, rule);
    }
    return changed;
}

/* ---- Layering ---- */

struct clash {
    const struct policy_rule *rule;
    const char *option;
};

/* A preset's `tls: skip` gives way to a rule that looks inside, which grants nothing more. */
static bool gives_way(const struct policy_rule *rule, const struct policy_endpoint *e)
{
    return rule->preset.len && e->tls == POLICY_TLS_SKIP;
}

static bool admits_all_public(const struct policy_endpoint *e)
{
    const struct policy_range ranges[] = {{.range = {address_from_v4(0), 96}},
                                          {.range = {{{0x20}}, 3}}};
    const struct policy_endpoint internet = {.allowed_ips = {ranges, ARRAY_LEN(ranges)}};
    struct budget budget = {.limits.steps = PROVE_STEPS_QUICK};
    struct address_kinds kinds =
        address_kinds_of(&budget, (const struct policy_endpoint *[]){&internet, e}, NULL);
    FOR_EACH(kind, kinds)
        if (!kind->private && kind->admitted[CANDIDATE] && !kind->admitted[BOUNDARY])
            return false;
    return !budget.spent;
}

/* A preset's endpoint for anything on any host can become `any_public`, which grants less. */
static bool steps_aside(const struct policy_rule *rule, const struct policy_endpoint *e)
{
    return rule->preset.len && !e->host.text.len && e->allowed_ips.count && !e->protocol &&
           admits_all_public(e);
}

static struct clash find_clash(const struct policy_edit *edit, const struct policy_rule *from,
                               const struct policy_endpoint *added)
{
    FOR_EACH(rule, edit->draft.rules) {
        FOR_EACH(e, rule->endpoints) {
            const char *option = endpoints_conflict(added, e);
            if (option && (gives_way(from, added) || gives_way(rule, e))) {
                struct policy_endpoint a = *added, b = *e;
                (gives_way(from, added) ? &a : &b)->tls = POLICY_TLS_AUTO;
                option = endpoints_conflict(&a, &b);
            }
            if (option && !steps_aside(rule, e))
                return (struct clash){rule, option};
        }
    }
    return (struct clash){0};
}

/* The first rule with an endpoint that `ours` cannot stand beside, unless both skip TLS. */
static const struct policy_rule *find_rival(const struct policy_edit *edit,
                                            const struct policy_endpoint *ours)
{
    FOR_EACH(rule, edit->draft.rules) {
        FOR_EACH(e, rule->endpoints)
            if (!(e->tls && ours->tls) && endpoints_conflict(ours, e))
                return rule;
    }
    return NULL;
}

static void settle_hostless(struct policy_edit *edit, struct policy_rule *rule)
{
    for (size_t i = 0; i < rule->endpoints.count; i++) {
        const struct policy_endpoint *e = &rule->endpoints.items[i];
        if (!steps_aside(rule, e) || !find_rival(edit, e))
            continue;
        policy_edit_note(edit,
                         "preset '%s' opens only public hosts that no other rule lists; those "
                         "that are listed keep their rules",
                         rule->preset.ptr);
        struct policy_endpoint rest =
            *(const struct policy_endpoint *)policy_endpoint_type.defaults;
        rest.at = e->at;
        rest.ports = e->ports;
        rest.any_public = true;
        ((struct policy_endpoint *)UNSHARE(edit->arena, rule->endpoints, 0))[i] = rest;
    }
}

/* True if anything changed, which may bring another endpoint to give way. */
static bool settle_tls(struct policy_edit *edit, struct policy_rule *rule)
{
    bool changed = false;
    for (size_t i = 0; i < rule->endpoints.count; i++) {
        const struct policy_endpoint *e = &rule->endpoints.items[i];
        const struct policy_rule *onlooker = gives_way(rule, e) ? find_rival(edit, e) : NULL;
        if (!onlooker)
            continue;
        policy_edit_note(edit,
                         "preset '%s': TLS to %.*s is terminated despite its 'tls: skip', since "
                         "rule '%s' looks inside",
                         rule->preset.ptr, STR_ARG(e->host.text), onlooker->key.ptr);
        ((struct policy_endpoint *)UNSHARE(edit->arena, rule->endpoints, 0))[i].tls =
            POLICY_TLS_AUTO;
        changed = true;
    }
    return changed;
}

static bool has_rule(const struct policy_edit *edit, const struct policy_rule *wanted)
{
    FOR_EACH(rule, edit->draft.rules) {
        struct policy_rule renamed = *wanted;
        renamed.name = rule->name;
        if (str_eq(rule->preset, wanted->preset) &&
            policy_parts_equal(&policy_rule_type, rule, &renamed))
            return true;
    }
    return false;
}

static const char *describe_clash(struct arena *arena, const struct policy_endpoint *e,
                                  struct clash clash)
{
    return arena_printf(arena, "%s and rule '%s' can match the same host but differ in '%s'",
                        e->host.text.len ? e->host.text.ptr : "its endpoint with no host",
                        clash.rule->key.ptr, clash.option);
}

/* The rule without the endpoints that clash. *why describes the last of those. */
static struct policy_rule fitted(struct policy_edit *edit, const struct policy_rule *rule,
                                 const char **why)
{
    struct policy_rule fit = *rule;
    struct policy_endpoint *endpoints = UNSHARE(edit->arena, fit.endpoints, 0);
    fit.endpoints.count = 0;
    FOR_EACH(e, rule->endpoints) {
        struct clash clash = find_clash(edit, rule, e);
        if (!clash.rule || steps_aside(rule, e)) {
            endpoints[fit.endpoints.count++] = *e;
            continue;
        }
        *why = describe_clash(edit->arena, e, clash);
        policy_edit_note(edit, "preset '%s': %s, so the preset goes without that endpoint",
                         rule->preset.ptr, *why);
    }
    return fit;
}

bool policy_edit_add_preset(struct policy_edit *edit, const struct preset *preset, struct err *err)
{
    const char *why = NULL;
    bool grants = false;
    FOR_EACH(rule, preset->rules) {
        struct policy_rule fit = fitted(edit, rule, &why);
        grants |= fit.endpoints.count > 0;
        if (!fit.endpoints.count || has_rule(edit, &fit))
            continue;
        struct str key = policy_edit_add_apart(edit, &fit, fit.key.ptr);
        if (str_eq(key, fit.key))
            edit->rules[edit->draft.rules.count - 1].name = fit.name;
    }
    if (why && !grants)
        return fail(err,
                    "preset '%s' does not fit the policy: %s; make them agree, or leave it out",
                    preset->about.name.ptr, why);
    for (size_t i = 0; i < edit->draft.rules.count; i++)
        settle_hostless(edit, &edit->rules[i]);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < edit->draft.rules.count; i++)
            changed |= settle_tls(edit, &edit->rules[i]);
    }
    return true;
}

bool policy_edit_remove_preset(struct policy_edit *edit, struct str name)
{
    size_t count = edit->draft.rules.count, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!name.len || !str_eq(edit->rules[i].preset, name))
            edit->rules[kept++] = edit->rules[i];
    edit->draft.rules.count = kept;
    return kept < count;
}

bool policy_edit_renew_preset(struct policy_edit *edit, const struct preset *preset,
                              struct err *err)
{
    size_t place = 0;
    while (place < edit->draft.rules.count &&
           !str_eq(edit->rules[place].preset, preset->about.name))
        place++;
    policy_edit_remove_preset(edit, preset->about.name);
    size_t others = edit->draft.rules.count;
    if (!policy_edit_add_preset(edit, preset, err))
        return false;
    size_t added = edit->draft.rules.count - others;
    if (!added)
        return true;
    const struct policy_rule *rules =
        array_copy(edit->arena, edit->rules + others, added, 0, sizeof *rules);
    memmove(edit->rules + place + added, edit->rules + place, (others - place) * sizeof *rules);
    memcpy(edit->rules + place, rules, added * sizeof *rules);
    return true;
}
