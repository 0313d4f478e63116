/* Reads a settled spec back, so that its answers are those of the mounts. */
#include "drivers/spec.h"

#include "base/pathwalk.h"
#include "drivers/git/layout.h"

#include <unistd.h>

enum { LINKS_MAX = 40 }; /* as in the kernel */

static const struct spec_entry *nearest(const struct spec_entry *entries, size_t count,
                                        const char *path)
{
    const struct spec_entry *found = NULL;
    for (size_t i = 0; i < count; i++)
        if (path_in(path, entries[i].path) && (!found || path_in(entries[i].path, found->path)))
            found = &entries[i];
    return found;
}

const struct spec_entry *spec_entry_around(const struct spec *spec, const char *path)
{
    return nearest(spec->entries, spec->entry_count, path);
}

/* Where the link at this path in the fence leads; NULL if it is none. */
static const char *link_at(const struct spec *spec, struct arena *arena, const char *path)
{
    const struct spec_entry *entry = nearest(spec->entries, spec->entry_count, path);
    if (entry && entry->kind == SPEC_PROTECTED)
        entry = spec_share_of(entry);
    if (entry && entry->kind == SPEC_LINK)
        return entry->source;
    if (!entry || (entry->kind != SPEC_SHARED && entry->kind != SPEC_IMAGE))
        return NULL;
    const char *source =
        entry->kind == SPEC_IMAGE
            ? arena_printf(arena, "%s%s", spec->image_root, path)
            : arena_printf(arena, "%s%s", entry->source, path + strlen(entry->path));
    char target[PATH_MAX];
    ssize_t length = readlink(source, target, sizeof target);
    return length > 0 ? arena_cstr(arena, (struct str){target, (size_t)length}) : NULL;
}

static const char *resolve(const struct spec *spec, struct arena *arena, const char *path)
{
    struct str rest =
        str_from(path[0] == '/' ? path : arena_printf(arena, "%s/%s", spec->workdir, path));
    AUTO_BUF struct buf real = {0};
    unsigned links = 0;
    for (struct str part; str_next(&rest, '/', &part);) {
        size_t folder = real.len;
        if (str_eq(part, STR("..")))
            real.len = folder ? str_find_last(buf_str(&real), '/') : 0;
        if (!part.len || str_choice(".|..", part) >= 0)
            continue;
        buf_printf(&real, "/%.*s", STR_ARG(part));
        const char *target = links < LINKS_MAX ? link_at(spec, arena, buf_cstr(&real)) : NULL;
        if (!target)
            continue;
        links++;
        real.len = target[0] == '/' ? 0 : folder;
        rest = str_from(arena_printf(arena, "%s/%.*s", target, STR_ARG(rest)));
    }
    return real.len ? arena_cstr(arena, buf_str(&real)) : "/";
}

/* A folder on the way to an entry exists, and shows that entry alone. */
static bool leads_to_entry(const struct spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->entry_count; i++)
        if (path_in(spec->entries[i].path, path))
            return true;
    return false;
}

/* A repository's folder is mirrored, and not all of it reaches the host. */
static void explain_git(const struct spec *spec, struct spec_verdict *verdict)
{
    for (size_t i = 0; i < spec->git.folder_count; i++) {
        if (!path_in(verdict->path, spec->git.folders[i]))
            continue;
        struct str name, below;
        str_cut(str_skip(str_from(verdict->path), strlen(spec->git.folders[i]) + 1), '/', &name,
                &below);
        if (git_role_of(GIT_REPOSITORY, name, true) == GIT_HOOKS) {
            verdict->allowed = false;
            verdict->cause = SPEC_GIT_CAUSE;
        } else if (git_role_of(GIT_REPOSITORY, name, false) == GIT_CONFIG) {
            verdict->cause = "git's configuration, of which only harmless settings reach the host";
        } else if (name.len && !git_role_of(GIT_REPOSITORY, name, true) &&
                   !git_role_of(GIT_REPOSITORY, name, false)) {
            verdict->own = true;
            verdict->cause = "a name in git's folder that never reaches the host";
        }
    }
}

struct spec_verdict spec_explain(const struct spec *spec, struct arena *arena, const char *path,
                                 bool write)
{
    struct spec_verdict verdict = {.path = resolve(spec, arena, path)};
    const struct spec_entry *entry = nearest(spec->entries, spec->entry_count, verdict.path);
    if (!entry) {
        const struct spec_entry *closed = nearest(spec->closed, spec->closed_count, verdict.path);
        verdict.on_the_way = !closed && leads_to_entry(spec, verdict.path);
        verdict.cause = closed ? closed->cause
                        : verdict.on_the_way
                            ? "no entry lists it, so it holds only what is listed beneath it"
                            : "no entry lists it";
        verdict.listing_helps = !closed;
        return verdict;
    }
    bool device = strcmp(entry->path, "/dev") == 0 && strcmp(verdict.path, "/dev") != 0;
    verdict.entry = entry;
    verdict.cause = entry->cause;
    verdict.allowed = write ? entry->writable || device : entry->kind != SPEC_HIDDEN;
    verdict.own = entry->kind == SPEC_PRIVATE || entry->kind == SPEC_FILE;
    verdict.listing_helps = !verdict.allowed && entry->kind == SPEC_SHARED && !entry->denied;
    if (write && verdict.allowed)
        explain_git(spec, &verdict);
    return verdict;
}
