/* The /sandbox that outlasts the fence. Each part that the policy makes writable is a share of the
 * same part of the storage. On an image it is a folder like any other, in the image's layer. */
#include "drivers/plan.h"

#include "policy/policy.h"

static const char *part_of(const char *path)
{
    return path + strlen(SPEC_SANDBOX);
}

void plan_list_storage(struct plan *plan, const char *path, bool writable)
{
    if (plan->spec->image_root) {
        plan_add(plan, SPEC_IMAGE, path)->writable = writable;
    } else if (writable) {
        struct spec_entry *entry = plan_add(plan, SPEC_SHARED, path);
        entry->source = arena_printf(plan->arena, "%s%s", plan->storage, part_of(path));
        entry->writable = true;
    } else if (*part_of(path)) {
        plan_add(plan, SPEC_PROTECTED, path);
    }
}

void plan_add_storage(struct plan *plan)
{
    const struct spec_request *request = plan->request;
    if (plan->storage && !request->workdir && request->policy->filesystem.include_workdir)
        plan_list_storage(plan, SPEC_SANDBOX, true);
}

/* Under an earlier policy the workload may have left a link on the way. */
static bool make_part(const struct plan *plan, const char *path)
{
    AUTO_CLOSE int folder =
        plan_make_folders(plan, plan->storage, str_skip(str_from(part_of(path)), 1));
    return folder >= 0;
}

static bool is_writable_image(const struct spec *spec)
{
    for (size_t i = 0; i < spec->entry_count; i++)
        if (spec->entries[i].kind == SPEC_IMAGE && strcmp(spec->entries[i].path, SPEC_SANDBOX) == 0)
            return spec->entries[i].writable;
    return false;
}

bool plan_finish_storage(struct plan *plan, struct err *err)
{
    struct spec *spec = plan->spec;
    if (!plan->storage)
        return true;
    if (spec->image_root)
        spec->layer = plan->storage;
    for (size_t i = 0; i < spec->entry_count; i++) {
        const struct spec_entry *entry = &spec->entries[i];
        if (entry->kind == SPEC_SHARED && path_in(entry->path, SPEC_SANDBOX) &&
            path_in(entry->source, plan->storage) && !make_part(plan, entry->path))
            return fail_errno(err, "cannot keep %s in %s", entry->path, entry->source);
    }
    if (plan->request->workdir)
        return true;
    spec->workdir = SPEC_SANDBOX;
    if (plan_covers(plan, SPEC_SHARED, SPEC_SANDBOX) || is_writable_image(spec))
        spec->home = SPEC_SANDBOX;
    return true;
}
