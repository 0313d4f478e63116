#include "cli/launch/policy.h"

#include "cli/launch/project_policy.h"

#include <stdio.h>

/* Applied in this order, each only if one of its flags was given. */
static const struct {
    const char *flags; /* as "one|other" */
    bool (*add)(struct args *args, struct policy_edit *edit, struct err *err);
} additions[] = {
    {"grant", grant_groups},
    {"allow|allow-public", grant_hosts},
    {"preset|tier|tiers", grant_presets},
};

bool launch_policy_base(struct args *args, const struct project *project, const struct policy **out,
                        const char **file, struct err *err)
{
    const char *from_environment = getenv("OPENSHELL_SANDBOX_POLICY");
    *file = args_value(args, "policy");
    if (!*file && from_environment && from_environment[0])
        *file = from_environment;
    const char *top = NULL;
    *out = NULL;
    if (*file ? !policy_load(*file, out, err)
              : project && !project_policy_load(project, out, &top, err))
        return false;
    if (!*out) {
        *out = policy_default();
        return true;
    }
    *file = arena_cstr(&args->arena, str_from((*out)->file));
    (void)fprintf(stderr, "%.*s", STR_ARG((*out)->warnings));
    return !top || project_policy_anchor(&args->arena, top, out, err);
}

static bool has_any(const struct args *args, const char *flags)
{
    for (size_t i = 0; i < args->use_count; i++)
        if (str_choice(flags, str_from(args->uses[i].flag->name)) >= 0)
            return true;
    return false;
}

void report_notes(const struct policy_edit *edit)
{
    for (size_t i = 0; i < edit->note_count; i++)
        report("%s", edit->notes[i]);
}

bool launch_policy_edit(struct args *args, struct policy_edit *edit, const struct policy **out,
                        struct err *err)
{
    bool changed = false, added = true;
    *out = NULL;
    for (size_t i = 0; added && i < ARRAY_LEN(additions); i++) {
        if (!has_any(args, additions[i].flags))
            continue;
        changed = true;
        added = additions[i].add(args, edit, err);
    }
    report_notes(edit);
    return added && (!changed || policy_edit_finish(edit, out, err) ||
                     fail_prefix(err, "the flags do not fit the policy"));
}

bool launch_policy_add(struct args *args, const struct policy **policy, bool *changed,
                       struct err *err)
{
    struct policy_edit edit = policy_edit_begin(&args->arena, *policy);
    const struct policy *result;
    if (!launch_policy_edit(args, &edit, &result, err))
        return false;
    *changed = result != NULL;
    if (*changed) {
        policy_release(*policy);
        *policy = result;
    }
    return true;
}
