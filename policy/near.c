#include "policy/near.h"

#include "policy/load.h"

bool rules_share_host(const struct policy_rule *a, const struct policy_rule *b)
{
    FOR_EACH(one, a->endpoints) {
        FOR_EACH(other, b->endpoints) {
            const struct glob *x = pattern_or_all(&one->host), *y = pattern_or_all(&other->host);
            if (!x || !y || glob_overlap(x, y))
                return true;
        }
    }
    return false;
}

struct policy_edit policy_edit_near(struct arena *arena, const struct policy *base,
                                    const struct policy_rule *rule)
{
    struct policy_edit edit = {.arena = arena, .draft = *base};
    edit.draft.rules.count = 0;
    FOR_EACH(other, base->rules)
        if (rules_share_host(other, rule))
            *ARENA_PUSH(arena, edit.rules, edit.draft.rules.count) = *other;
    edit.draft.rules.items = edit.rules;
    return edit;
}
