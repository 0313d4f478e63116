/* Chooses the shares that go under a copy-on-write layer, and notes what must not come out of it.
 */
#include "drivers/plan.h"

#include "drivers/review.h"
#include "policy/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static uint64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Files get their times from a clock that lags by up to a tick. */
static uint64_t draw_line(void)
{
    uint64_t line = now_ns(CLOCK_REALTIME);
    while (now_ns(CLOCK_REALTIME_COARSE) <= line)
        usleep(500);
    return line;
}

static void add_field(struct buf *terms, enum review_tag tag, const char *text)
{
    buf_printf(terms, "%c%s%c", tag, text, '\0');
}

static void add_denials(struct plan *plan, struct buf *terms)
{
    FOR_EACH(text, plan->request->policy->filesystem.deny_write) {
        struct file_pattern pattern;
        if (!file_pattern_parse(plan->arena, *text, &pattern, &(struct err){""}) || !pattern.below)
            continue;
        const char *anchor = pattern.anchor == ANCHOR_WORKDIR ? plan->spec->workdir
                             : pattern.anchor == ANCHOR_HOME  ? plan->homes[0]
                                                              : "";
        const char *folder = arena_printf(plan->arena, "%s%.*s/", anchor, STR_ARG(pattern.folder));
        add_field(terms, REVIEW_ANCHOR, plan_locate(plan, folder).real);
        add_field(terms, REVIEW_DENIED, text->ptr);
    }
}

static bool choose_layers(struct spec *spec, struct buf *terms, struct err *err)
{
    const struct spec_entry *around = spec->workdir ? spec_entry_around(spec, spec->workdir) : NULL;
    if (!around || !spec_is_writable_in_place(around))
        return fail(err, "--review has nothing to hold back, as the policy lets nothing be written "
                         "in the work directory; leave it out, or set include_workdir to true");
    if (strcmp(around->path, spec->workdir) != 0)
        return fail(err,
                    "--review cannot hold changes back while %s, which holds the work directory, "
                    "is writable; start from there, or make only its other parts writable",
                    around->path);
    for (size_t i = 0; i < spec->entry_count; i++) {
        struct spec_entry *share = &spec->entries[i];
        bool is_git = false;
        for (size_t k = 0; k < spec->git.folder_count; k++)
            is_git |= share->lent && path_in(spec->git.folders[k], share->path);
        if (!spec_is_writable_in_place(share) || !(is_git || path_in(share->path, spec->workdir)))
            continue;
        share->reviewed = true;
        add_field(terms, REVIEW_LAYER, share->path);
        for (size_t k = i + 1; k < spec->entry_count; k++)
            if (spec->entries[k].parent == share)
                add_field(terms, REVIEW_GUARDED, spec->entries[k].path);
    }
    return true;
}

/* The top of an overlay has the mode of its upper folder. */
static bool make_layers(struct plan *plan, int folder, struct err *err)
{
    size_t number = 0;
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *share = &plan->spec->entries[i];
        struct stat st;
        if (!share->reviewed)
            continue;
        if (stat(share->source, &st) < 0 || !S_ISDIR(st.st_mode))
            return fail(err, "--review cannot hold back the single file %s; list its folder",
                        share->path);
        const char *layer = arena_printf(plan->arena, "%zu", number++);
        const char *upper = arena_printf(plan->arena, "%s/upper", layer);
        if (mkdirat(folder, layer, 0700) < 0 || mkdirat(folder, upper, 0700) < 0 ||
            fchmodat(folder, upper, (st.st_mode & 0777) | S_IRWXU, 0) < 0 ||
            mkdirat(folder, arena_printf(plan->arena, "%s/work", layer), 0700) < 0)
            return fail_errno(err, "cannot make a layer in %s", plan->spec->review);
    }
    return true;
}

bool plan_review(struct plan *plan, struct err *err)
{
    struct spec *spec = plan->spec;
    if (!plan->request->review)
        return true;
    spec->review = plan_locate(plan, plan->request->review).real;
    AUTO_BUF struct buf terms = {0};
    if (!choose_layers(spec, &terms, err))
        return false;
    add_field(&terms, REVIEW_WORKDIR, spec->workdir);
    add_denials(plan, &terms);
    add_field(&terms, REVIEW_SINCE, arena_printf(plan->arena, "%" PRIu64, draw_line()));

    AUTO_CLOSE int folder = open(spec->review, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int file =
        openat(folder, REVIEW_TERMS, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, buf_str(&terms)) || fsync(file) < 0)
        return fail_errno(err, "cannot write in %s", spec->review);
    return make_layers(plan, folder, err);
}
