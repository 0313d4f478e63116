/* deny_read and deny_write. Landlock can only add rights, so each becomes a mount over a path. */
#include "drivers/plan.h"

#include "drivers/file_search.h"

#include <sys/stat.h>
#include <unistd.h>

enum { MATCHES_MAX = 4096 };

struct denial {
    struct plan *plan;
    bool reading;
    struct file_pattern pattern;
    struct file_search search;
    size_t matches; /* so far, for all entries together */
    struct err *err;
};

static bool is_stored(const struct plan *plan, const char *path)
{
    return plan->storage && !plan->spec->image_root && path_in(path, SPEC_SANDBOX);
}

/* What is kept under /sandbox has another name on the host. */
static const char *on_host(const struct plan *plan, const char *path)
{
    if (!is_stored(plan, path))
        return path;
    return arena_printf(plan->arena, "%s%s", plan->storage, path + strlen(SPEC_SANDBOX));
}

static struct place locate(struct plan *plan, const char *path)
{
    struct place stored = {.named = path, .real = path};
    return is_stored(plan, path) ? stored : plan_locate(plan, path);
}

/* Only the work directory is the host's in an image, and only the host's paths can be covered. */
static bool check_reach(struct denial *d, const char *path)
{
    struct plan *plan = d->plan;
    if (d->reading && (path_in(path, "/proc") || path_in(path, "/dev")) &&
        !path_in(path, "/dev/shm"))
        return fail(d->err, "cannot enforce %s: a sandbox has its own /proc and /dev; remove it",
                    plan->cause);
    if (plan->spec->image_root && !plan_covers(plan, SPEC_SHARED, path) &&
        (plan_meets(plan, SPEC_IMAGE, path) || path_in(path, SPEC_SANDBOX)))
        return fail(d->err,
                    "cannot enforce %s on an image, where only paths in a shared work directory "
                    "can be denied; narrow read_only and read_write instead",
                    plan->cause);
    return true;
}

static void deny_writing(struct plan *plan, const char *real)
{
    bool own = !plan_covers(plan, SPEC_SHARED, real) && path_in(real, "/tmp");
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        struct spec_entry *entry = &plan->spec->entries[i];
        bool listed = entry->kind == SPEC_SHARED || entry->kind == SPEC_PRIVATE;
        if (listed && entry->writable && path_in(entry->path, real)) {
            entry->writable = false;
            entry->denied = true;
            entry->cause = plan->cause;
        }
    }
    plan_add(plan, own ? SPEC_PRIVATE : SPEC_PROTECTED, real);
}

static bool deny(struct denial *d, const char *path)
{
    struct plan *plan = d->plan;
    struct place place = locate(plan, path);
    const char *workdir = plan->spec->workdir;
    if (d->reading && str_eq(str_from(place.real), str_from(workdir)))
        return fail(d->err, "%s names the work directory; start elsewhere, or remove the entry",
                    plan->cause);
    if (++d->matches > MATCHES_MAX)
        return fail(d->err,
                    "with %s, more than %d paths are denied; deny the folders that hold them",
                    plan->cause, MATCHES_MAX);
    plan_protect_links(plan, &place);
    if (d->reading)
        plan_hide(plan, place.real)->unreadable = true;
    else
        deny_writing(plan, place.real);
    return true;
}

/* What a folder that cannot be listed holds is unknown, so it is denied whole if the workload
 * could get in: by a name that it knows, or by changing the mode. */
static bool on_found(void *context, const char *path, bool unlisted)
{
    struct denial *d = context;
    const char *source = on_host(d->plan, path);
    struct stat st;
    if (unlisted && (stat(source, &st) < 0 || (st.st_uid != geteuid() && access(source, X_OK) < 0)))
        return true;
    return deny(d, path);
}

/* Where links are followed, a folder that is not shared may lead into one that is. */
static const char *source_of(void *context, const char *folder)
{
    const struct denial *d = context;
    bool shared = d->pattern.depth != UINT_MAX || plan_meets(d->plan, SPEC_SHARED, folder);
    return shared ? on_host(d->plan, folder) : NULL;
}

static const char *anchor_of(const struct denial *d)
{
    const struct plan *plan = d->plan;
    if (d->pattern.anchor == ANCHOR_ROOT)
        return "";
    if (d->pattern.anchor == ANCHOR_HOME)
        return plan->homes[0];
    return plan->request->workdir ? plan->request->workdir : SPEC_SANDBOX;
}

static const char *join(struct arena *arena, const char *anchor, struct str rest)
{
    return anchor[0] || rest.len ? arena_printf(arena, "%s%.*s", anchor, STR_ARG(rest)) : "/";
}

static bool apply(struct denial *d, struct str text)
{
    struct plan *plan = d->plan;
    plan->cause =
        arena_printf(plan->arena, "%s entry %s", d->reading ? "deny_read" : "deny_write", text.ptr);
    if (!file_pattern_parse(plan->arena, text, &d->pattern, d->err))
        return false;
    const char *anchor = anchor_of(d);
    if (!anchor)
        return fail(d->err, "cannot enforce %s with no home folder; set HOME", plan->cause);
    const char *named = join(plan->arena, anchor, d->pattern.folder);
    const char *folder = locate(plan, named).real;
    if (!check_reach(d, folder))
        return false;
    if (!d->pattern.below)
        return deny(d, named);

    const char *plain = join(plan->arena, anchor, d->pattern.plain);
    if (access(on_host(plan, plain), F_OK) == 0 && !deny(d, plain))
        return false;
    return file_search(&d->search, &d->pattern, folder, d->err);
}

bool plan_apply_denials(struct plan *plan, struct err *err)
{
    const struct policy_filesystem *files = &plan->request->policy->filesystem;
    struct denial d = {.plan = plan, .search = {on_found, source_of, &d, 0}, .err = err};
    FOR_EACH(text, files->deny_write)
        if (!apply(&d, *text))
            return false;
    d.reading = true;
    FOR_EACH(text, files->deny_read)
        if (!apply(&d, *text))
            return false;
    return true;
}

void plan_check_overruled(struct plan *plan)
{
    FOR_EACH(listed, plan->request->policy->paths) {
        if (listed->implied || !listed->writable)
            continue;
        struct spec_verdict verdict = spec_explain(plan->spec, plan->arena, listed->path.ptr, true);
        if (verdict.entry && !verdict.allowed && !verdict.own && !verdict.listing_helps)
            plan_warn(plan, false,
                      arena_printf(plan->arena, "%s is listed as writable, but is overruled by %s",
                                   listed->path.ptr, verdict.cause));
    }
}
