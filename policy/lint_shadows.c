/* A part is shadowed if the prover finds the policy the same without it. Only endpoints that can
 * meet the rule's own can make it so, and only those are compared. */
#include "policy/edit.h"
#include "policy/glob_index.h"
#include "policy/lint.h"
#include "policy/load.h"
#include "policy/match.h"
#include "policy/merge.h"
#include "policy/prove/prove.h"

/* Endpoints and allow rules in all the policies that are built to be compared: some seconds. */
enum { WORK_MAX = 200 * 1000, NAMES_SHOWN = 3 };

struct shadows {
    struct lint *lint;
    struct arena arena;
    struct policy_rule *rules; /* without what has been reported */
    size_t count, work;
    struct policy_rule
        *near; /* the other rules, cut down to the endpoints that can meet this one */
    size_t near_count;
    struct glob_store store;
    struct glob_index hosts; /* of every endpoint, to its rule's place in `marks` */
    bool *marks;             /* by rule: it may be near */
};

static bool globs_meet(const struct policy_pattern *a, const struct policy_pattern *b)
{
    const struct glob *x = pattern_or_all(a), *y = pattern_or_all(b);
    if (x && y && !x->step_count && !y->step_count)
        return str_eq(x->prefix, y->prefix);
    return x && y && glob_overlap(x, y);
}

static bool meets_rule(const struct policy_endpoint *e, const struct policy_rule *rule)
{
    FOR_EACH(other, rule->endpoints)
        if (other != e && endpoints_share_port(e, other) && globs_meet(&e->host, &other->host))
            return true;
    return false;
}

static void set_mark(const void *mark, void *context)
{
    (void)context;
    *(bool *)mark = true;
}

static void mark_candidates(struct shadows *s, const struct policy_rule *rule)
{
    memset(s->marks, false, s->count);
    FOR_EACH(e, rule->endpoints) {
        const struct glob *host = pattern_or_all(&e->host);
        if (host && host->step_count)
            memset(s->marks, true, s->count);
        else if (host)
            glob_index_find(&s->store, &s->hosts, host->prefix, set_mark, NULL);
    }
}

static void find_near(struct shadows *s, const struct policy_rule *rule)
{
    mark_candidates(s, rule);
    s->near = NULL;
    s->near_count = 0;
    for (const struct policy_rule *other = s->rules; other < s->rules + s->count; other++) {
        if (!s->marks[other - s->rules])
            continue;
        struct policy_endpoint *kept = NULL;
        size_t count = 0;
        FOR_EACH(e, other->endpoints)
            if (other != rule && meets_rule(e, rule))
                *ARENA_PUSH(&s->arena, kept, count) = *e;
        if (!count)
            continue;
        struct policy_rule *near = ARENA_PUSH(&s->arena, s->near, s->near_count);
        *near = *other;
        near->endpoints.items = kept;
        near->endpoints.count = count;
    }
}

static bool build(struct shadows *s, struct arena *arena, const struct policy_rule *rule,
                  const struct policy **out)
{
    struct policy draft = {.version = 1, .rules = {s->near, s->near_count}};
    struct policy_rule *rules = UNSHARE(arena, draft.rules, 1);
    rules[draft.rules.count++] = *rule;
    FOR_EACH(each, draft.rules)
        FOR_EACH(e, each->endpoints)
            s->work += 1 + e->rules.count;
    struct policy_edit edit = policy_edit_begin(arena, &draft);
    edit.effective = true;
    return policy_edit_finish(&edit, out, &(struct err){""});
}

static bool same_without(struct shadows *s, const struct policy_rule *rule,
                         const struct policy_rule *less)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *with = NULL, *without = NULL;
    const struct prove_limits limits = {.steps = PROVE_STEPS_QUICK};
    return s->work <= WORK_MAX && build(s, &arena, rule, &with) &&
           build(s, &arena, less, &without) &&
           prove_within(&arena, with, without, &limits).result == PROOF_WITHIN &&
           prove_within(&arena, without, with, &limits).result == PROOF_WITHIN;
}

static const char *near_names(struct shadows *s)
{
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < size_min(s->near_count, NAMES_SHOWN); i++)
        buf_printf(&names, "%s'%s'", i ? ", " : "", s->near[i].key.ptr);
    buf_add(&names, s->near_count > NAMES_SHOWN ? STR(" and others") : STR(""));
    return s->near_count ? arena_cstr(&s->arena, buf_str(&names)) : "the rest of this rule";
}

static void drop_item(void *items, size_t *count, size_t index, size_t size)
{
    char *item = (char *)items + index * size;
    memmove(item, item + size, (--*count - index) * size);
}

static bool matchers_meet(const struct policy_matcher *a, const struct policy_matcher *b)
{
    return a != b &&
           (!a->method.len || !b->method.len || match_method(a->method, b->method) ||
            match_method(b->method, a->method)) &&
           globs_meet(&a->path, &b->path);
}

/* A quick look, which spares most proofs. */
static bool may_be_shadowed(const struct policy_matcher *m, const struct policy_rule *rule)
{
    FOR_EACH(e, rule->endpoints) {
        FOR_EACH(other, e->rules)
            if (matchers_meet(m, &other->allow))
                return true;
        FOR_EACH(deny, e->deny_rules)
            if (matchers_meet(m, deny))
                return true;
        if (e->access)
            return true;
    }
    return false;
}

static bool is_suspect(const struct shadows *s, const struct policy_rule *rule,
                       const struct policy_endpoint *e, const struct policy_matcher *allow)
{
    const struct policy_rule alone = {.endpoints = {e, 1}};
    bool suspect = may_be_shadowed(allow, meets_rule(e, rule) ? rule : &alone);
    for (size_t k = 0; k < s->near_count && !suspect; k++)
        suspect = may_be_shadowed(allow, &s->near[k]);
    return suspect;
}

/* Then nothing but its allow rules lets a request through. */
static bool is_plain_rest(const struct policy_rule *rule)
{
    FOR_EACH(e, rule->endpoints)
        if (e->protocol != PROTOCOL_REST || e->enforcement != ENFORCEMENT_ENFORCE ||
            e->tls == POLICY_TLS_SKIP || e->path.text.len || e->git.at.line)
            return false;
    return !rule->expires_at.seconds;
}

/* Does it allow a request that no other names? Then it needs no proof that it is not shadowed. */
static bool stands_out(const struct shadows *s, const struct policy_rule *rule,
                       const struct policy_endpoint *e)
{
    bool plain = is_plain_rest(rule);
    for (size_t k = 0; k < s->near_count && plain; k++)
        plain = is_plain_rest(&s->near[k]);
    FOR_EACH(allow, e->rules)
        if (plain && allow->allow.path.glob && !is_suspect(s, rule, e, &allow->allow))
            return true;
    return false;
}

static void check_allows(struct shadows *s, struct policy_rule *rule, size_t index)
{
    for (size_t i = rule->endpoints.items[index].rules.count; i-- && s->work <= WORK_MAX;) {
        const struct policy_endpoint *e = &rule->endpoints.items[index];
        const struct policy_allow *allow = &e->rules.items[i];
        if (!is_suspect(s, rule, e, &allow->allow))
            continue;
        struct policy_rule less = *rule;
        struct policy_endpoint *cut = UNSHARE(&s->arena, less.endpoints, 0);
        drop_item(UNSHARE(&s->arena, cut[index].rules, 0), &cut[index].rules.count, i,
                  sizeof *allow);
        if (!same_without(s, rule, &less))
            continue;
        lint_add(s->lint, "shadowed", NULL, allow->at,
                 "this allow rule changes no verdict, since other rules allow or deny all that it "
                 "names; remove it, or narrow them");
        *rule = less;
    }
}

static void check_rule(struct shadows *s, struct policy_rule *rule)
{
    find_near(s, rule);
    struct policy_rule less = *rule;
    less.endpoints.count = 0;
    if (s->near_count && !stands_out(s, rule, rule->endpoints.items) &&
        same_without(s, rule, &less)) {
        lint_add(s->lint, "shadowed", NULL, rule->at,
                 "it changes no verdict, since all that it names is decided by %s; remove it, or "
                 "narrow that",
                 near_names(s));
        *rule = less;
    }
    for (size_t i = rule->endpoints.count; i-- && s->work <= WORK_MAX;) {
        const struct policy_endpoint *e = &rule->endpoints.items[i];
        bool suspect = meets_rule(e, rule);
        for (size_t k = 0; k < s->near_count && !suspect; k++)
            suspect = meets_rule(e, &s->near[k]);
        suspect = suspect && !stands_out(s, rule, e);
        less = *rule;
        if (suspect)
            drop_item(UNSHARE(&s->arena, less.endpoints, 0), &less.endpoints.count, i, sizeof *e);
        if (!suspect || !same_without(s, rule, &less)) {
            check_allows(s, rule, i);
            continue;
        }
        lint_add(s->lint, "shadowed", NULL, e->at,
                 "the endpoint for %.*s changes no verdict, since all that it names is decided by "
                 "%s; remove it, or narrow that",
                 STR_ARG(e->host.text), near_names(s));
        *rule = less;
    }
}

void lint_shadows(struct lint *lint, const struct policy *policy)
{
    struct shadows s = {lint, .count = policy->rules.count};
    s.rules = array_copy(&s.arena, policy->rules.items, s.count, 0, sizeof *s.rules);
    s.marks = arena_alloc(&s.arena, s.count, sizeof *s.marks);
    for (size_t i = 0; i < s.count; i++)
        FOR_EACH(e, s.rules[i].endpoints)
            if (pattern_or_all(&e->host))
                glob_index_add(&s.store, &s.hosts, pattern_or_all(&e->host), &s.marks[i]);
    /* From the end, so that of two alike the later one is reported. */
    for (size_t i = s.count; i--;) {
        const struct policy_rule *written = &policy->rules.items[i];
        size_t before = lint->count;
        if (written->binaries.count)
            check_rule(&s, &s.rules[i]);
        while (before < lint->count)
            lint->findings[before++].rule = written;
        if (s.work > WORK_MAX) {
            lint_add(lint, "unchecked", written, written->at,
                     "too many rules share hosts, so this one and those above it are not checked "
                     "for being shadowed; merge some");
            break;
        }
    }
    glob_store_free(&s.store);
    arena_free(&s.arena);
}
