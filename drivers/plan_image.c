/* What differs when the system's folders are an image's. Its tree is a stranger's work, so every
 * look at it follows links within the image alone. */
#include "drivers/plan.h"

#include "base/listing.h"

#include <sys/stat.h>

const char *const *plan_children(struct plan *plan, const char *path)
{
    const char **children = NULL, *root = plan->spec->image_root;
    size_t count = 0;
    struct place place = plan_locate_system(plan, path);
    const char *folder = arena_printf(plan->arena, "%s%s", root ? root : "", place.real);
    for (const char *const *name = place.error ? NULL : folder_names(plan->arena, folder);
         name && *name; name++)
        *ARENA_PUSH(plan->arena, children, count) =
            arena_printf(plan->arena, "%s/%s", path[1] ? path : "", *name);
    *ARENA_PUSH(plan->arena, children, count) = NULL;
    return children;
}

const char *plan_variable(const struct plan *plan, const char *name)
{
    if (!plan->spec->image_root)
        return getenv(name);
    for (const char *const *each = plan->spec->image_env; each && *each; each++) {
        struct str rest = str_from(*each);
        if (str_consume(&rest, str_from(name)) && str_consume(&rest, STR("=")))
            return rest.len ? rest.ptr : "";
    }
    return NULL;
}

/* The fence's own folders and the work directory are where they should be, whatever the image has
 * on the way; and the warden's folders take nothing from it. */
static bool is_in_the_way(const struct spec *spec, const char *link)
{
    static const char *const closed[] = {"/run", "/dev", "/proc", SPEC_RESERVED};
    for (size_t i = 0; i < ARRAY_LEN(closed); i++)
        if (path_in(link, closed[i]))
            return true;
    for (size_t i = 0; i < spec->entry_count; i++) {
        enum spec_kind kind = spec->entries[i].kind;
        bool needed = kind == SPEC_FILE || kind == SPEC_PRIVATE || kind == SPEC_SHARED;
        if (needed && path_in(spec->entries[i].path, link))
            return true;
    }
    return false;
}

void plan_drop_image_links(struct plan *plan)
{
    struct spec *spec = plan->spec;
    for (size_t i = spec->entry_count; spec->image_root && i-- > 0;)
        if (spec->entries[i].kind == SPEC_LINK && is_in_the_way(spec, spec->entries[i].path))
            spec->entries[i] = spec->entries[--spec->entry_count];
}

static bool is_present(const struct plan *plan, const char *path)
{
    return plan_covers(plan, SPEC_IMAGE, path) || plan_covers(plan, SPEC_LINK, path) ||
           plan_covers(plan, SPEC_SHARED, path);
}

/* False if the image has no such file. */
static bool check_program(struct plan *plan, const char *path)
{
    struct place place = plan_locate_system(plan, path);
    if (path[0] != '/' || place.error || !S_ISREG(place.mode))
        return false;
    const char *absent = is_present(plan, place.real) ? NULL : place.real;
    for (size_t i = 0; !absent && i < place.link_count; i++)
        absent = is_present(plan, place.links[i].path) ? NULL : place.links[i].path;
    if (absent)
        plan_warn(plan, false,
                  arena_printf(plan->arena,
                               "the image has %s, but the policy does not list it; add it to "
                               "filesystem_policy.read_only, or add / for the whole image",
                               absent));
    return true;
}

void plan_check_image_command(struct plan *plan)
{
    const char *command = plan->request->command;
    if (!plan->spec->image_root || !command)
        return;
    if (strchr(command, '/')) {
        check_program(plan, command);
        return;
    }
    for (struct str rest = str_from(plan_variable(plan, "PATH")), folder;
         str_next(&rest, ':', &folder);)
        if (folder.len &&
            check_program(plan, arena_printf(plan->arena, "%.*s/%s", STR_ARG(folder), command)))
            return;
}
