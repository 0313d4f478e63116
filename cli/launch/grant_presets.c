#include "cli/launch/grant_presets.h"

#include "cli/launch/grant_files.h"
#include "policy/tier.h"

#include <stdio.h>

enum { PRESETS_MAX = 256 };

struct choice {
    struct mirrors mirrors;
    struct preset *presets;
    size_t count;
};

bool preset_open(const struct mirrors *mirrors, const char *name_or_file, struct preset *out,
                 struct err *err)
{
    struct policy_edit *edit = mirrors->edit;
    if (!preset_load(edit->arena, name_or_file, out, err))
        return false;
    (void)fprintf(stderr, "%.*s", STR_ARG(out->warnings));
    if (out->built_in)
        return mirrors_add(mirrors, out, err);
    policy_need(edit->arena, &edit->needs.read_only_files, name_or_file);
    return true;
}

/* A preset given by --preset stands for the member of its name. False if there is none. */
static bool take_given(struct choice *choice, const struct tier_member *member)
{
    struct policy_edit *edit = choice->mirrors.edit;
    bool found = false;
    for (struct preset *p = choice->presets; p < choice->presets + choice->count; p++) {
        if (!str_eq(p->about.name, member->name))
            continue;
        found = true;
        if (tier_member_only_reads(member) && !p->built_in &&
            preset_keep_to_reading(edit->arena, p))
            policy_edit_note(edit, "preset '%s' is kept to reading, as the tier says",
                             member->name.ptr);
    }
    return found;
}

static bool take_tier(struct choice *choice, const char *name, const char *file, struct err *err)
{
    struct policy_edit *edit = choice->mirrors.edit;
    struct tiers tiers;
    const struct tier *tier;
    if (!tiers_load(edit->arena, file, &tiers, err) || !(tier = tiers_find(&tiers, name, err)))
        return false;
    if (file)
        policy_need(edit->arena, &edit->needs.read_only_files, file);
    AUTO_BUF struct buf missing = {0};
    FOR_EACH(member, tier->presets) {
        struct preset preset;
        struct err why;
        if (take_given(choice, member))
            continue;
        if (str_choice(PRESET_NAMES, member->name) < 0)
            buf_printf(&missing, "%s%.*s", missing.len ? ", " : "", STR_ARG(member->name));
        else if (preset_open(&choice->mirrors, member->name.ptr, &preset, &why))
            *ARENA_PUSH(edit->arena, choice->presets, choice->count) = preset;
        else
            policy_edit_note(edit, "tier '%s' goes without one: %s", name, why.text);
    }
    if (missing.len)
        policy_edit_note(edit,
                         "tier '%s' goes without these missing presets: %s; give each one's file "
                         "with --preset",
                         name, buf_cstr(&missing));
    return true;
}

static struct mirrors mirrors_for(struct args *args, struct policy_edit *edit)
{
    struct mirrors mirrors = mirrors_from_here(edit, args_value(args, "workdir"));
    for (const char *const *path = args_values(args, "write"); *path; path++)
        policy_need(edit->arena, &mirrors.shared, grant_absolute(edit->arena, *path) ?: *path);
    return mirrors;
}

void grant_mirror_settings(struct args *args, struct policy_edit *edit)
{
    unsigned done = 1U << str_choice(PRESET_NAMES, STR("apt")); /* it has none to pass on */
    FOR_EACH(rule, edit->draft.rules) {
        int which = str_choice(PRESET_NAMES, rule->preset);
        if (which < 0 || done >> which & 1)
            continue;
        done |= 1U << which;
        struct mirrors mirrors = mirrors_for(args, edit);
        struct preset unused;
        (void)!preset_open(&mirrors, rule->preset.ptr, &unused, &(struct err){""});
    }
}

bool grant_presets(struct args *args, struct policy_edit *edit, struct err *err)
{
    struct choice choice = {.mirrors = mirrors_for(args, edit)};
    const char *const *given = args_values(args, "preset");
    const char *tier = args_value(args, "tier"), *tiers = args_value(args, "tiers");
    if (tiers && !tier)
        return fail(err, "--tiers only says where the tiers are; choose one with --tier");
    if (cstr_list_count(given) > PRESETS_MAX)
        return fail(err, "more than %d presets; merge some", PRESETS_MAX);
    for (const char *const *name = given; *name; name++)
        if (!cstr_list_has(name + 1, *name) &&
            !preset_open(&choice.mirrors, *name,
                         ARENA_PUSH(edit->arena, choice.presets, choice.count), err))
            return false;
    size_t asked_for = choice.count;
    if (tier && !take_tier(&choice, tier, tiers, err))
        return false;
    for (size_t i = 0; i < choice.count; i++) {
        /* One of a tier's that does not fit has left its notes. */
        struct err why;
        if (!policy_edit_add_preset(edit, &choice.presets[i], &why) && i < asked_for)
            return fail(err, "%s", why.text);
    }
    return true;
}
