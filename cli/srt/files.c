/* srt's file rules as the lists of filesystem_policy. */
#include "cli/srt/setup.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "drivers/file_search.h"
#include "drivers/plan.h"
#include "policy/credentials.h"

#include <unistd.h>

enum { MATCHES_MAX = 200 };

/* A deny entry that means this path alone. A policy is text, so other bytes become wildcards. */
static struct str exactly(struct arena *arena, struct str path)
{
    char *entry = arena_cstr(arena, file_pattern_escape(arena, path));
    bool is_text = utf8_valid(path);
    for (char *c = entry; *c; c++)
        if ((uint8_t)*c < ' ' || *c == '\x7f' || (!is_text && (uint8_t)*c > 0x7f))
            *c = '?';
    return str_from(entry);
}

/* An entry, split before its first part with a wildcard. */
struct split {
    const char *folder; /* absolute */
    struct str glob;    /* empty, or from its '/' */
};

static struct split split(const struct srt_setup *setup, const struct srt_path *entry)
{
    struct str path = entry->path;
    if (!entry->literal && (str_ends(path, STR("/**")) || str_eq(path, STR("**"))))
        path.len -= strlen("**");
    size_t plain = 0;
    for (struct str rest = path, part;
         str_next(&rest, '/', &part) && (entry->literal || !srt_is_glob(part));)
        plain += part.len + 1;
    struct str glob = str_skip(path, plain);
    return (struct split){srt_absolute(setup, str_head(path, plain)),
                          glob.len ? str_from(arena_printf(setup->arena, "/%.*s", STR_ARG(glob)))
                                   : glob};
}

static struct str pattern_of(const struct srt_setup *setup, struct split entry)
{
    struct str folder = exactly(setup->arena, str_from(entry.folder));
    if (!entry.glob.len)
        return folder;
    struct str glob = srt_glob(setup->arena, entry.glob);
    return str_from(arena_printf(setup->arena, "%s%s", folder.len > 1 ? folder.ptr : "", glob.ptr));
}

static struct str resolved(struct arena *arena, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return arena_str(arena, str_from(real ? real : path));
}

/* One more than the length of the nearest folder, or the path itself, that the entry names; 0 if
 * it names none. `real` is free of links. */
static size_t nearness(const struct srt_setup *setup, const struct srt_path *listed,
                       struct str real)
{
    struct split entry = split(setup, listed);
    struct str folder = resolved(setup->arena, entry.folder);
    if (!path_within(real, folder))
        return 0;
    struct file_pattern pattern;
    struct err malformed; /* the policy is refused for it later */
    if (!entry.glob.len ||
        !file_pattern_parse(setup->arena, srt_glob(setup->arena, entry.glob), &pattern,
                            &malformed) ||
        !pattern.below)
        return folder.len + 1;
    size_t start = folder.len > 1 ? folder.len : 0;
    for (; real.len > start; real.len = str_find_last(real, '/'))
        if (glob_match(pattern.below, str_skip(real, start)))
            return real.len + 1;
    return 0;
}

static size_t nearest(const struct srt_setup *setup, struct srt_paths list, struct str real)
{
    size_t best = 0;
    FOR_EACH(entry, list)
        best = size_max(best, nearness(setup, entry, real));
    return best;
}

static bool is_denied_credential(const struct srt_setup *setup, struct str real)
{
    FOR_EACH(file, setup->settings.credentials.files)
        if (file->mode == SRT_DENY && nearness(setup, &(struct srt_path){.path = file->name}, real))
            return true;
    return false;
}

bool srt_denies_reading(const struct srt_setup *setup, const char *path)
{
    const struct srt_filesystem *lists = &setup->settings.filesystem;
    struct str real = resolved(setup->arena, path);
    size_t denied = nearest(setup, lists->deny_read, real);
    return (denied && denied >= nearest(setup, lists->allow_read, real)) ||
           is_denied_credential(setup, real);
}

bool srt_allows_writing(const struct srt_setup *setup, const char *path)
{
    return nearest(setup, setup->settings.filesystem.allow_write, resolved(setup->arena, path)) > 0;
}

/* A policy takes each path in its lists as named by the user, which opens credentials. So the paths
 * that only follow from the settings are screened first. */
struct screen {
    struct spec_request request;
    struct plan plan; /* has no secrets until they are needed */
};

static bool prepare_screen(struct screen *screen, struct err *err)
{
    screen->plan.request = &screen->request;
    return screen->plan.secret_count || plan_find_secrets(&screen->plan, err);
}

struct expansion {
    const struct srt_setup *setup;
    struct screen *screen;
    bool writing;
    const char *folder; /* the real path of the glob's own */
    struct names *out;
    struct err *err;
};

static bool on_match(void *context, const char *path, bool unlisted)
{
    struct expansion *e = context;
    if (!prepare_screen(e->screen, e->err))
        return false;
    if (!unlisted && !plan_is_kept_from(&e->screen->plan, resolved(e->setup->arena, path).ptr,
                                        e->folder, e->writing))
        names_add(e->setup->arena, e->out, arena_str(e->setup->arena, str_from(path)));
    return e->out->count <= MATCHES_MAX ||
           fail(e->err, "the allow lists match more than %d paths; list the folders that hold them",
                MATCHES_MAX);
}

/* An allow list has no globs in a policy, so each becomes what it matches now. */
static bool expand(const struct srt_setup *setup, struct screen *screen, bool writing,
                   struct names *out, struct err *err)
{
    const struct srt_filesystem *lists = &setup->settings.filesystem;
    struct srt_paths list = writing ? lists->allow_write : lists->allow_read;
    struct expansion expansion = {setup, screen, writing, NULL, out, err};
    struct file_search search = {.found = on_match, .context = &expansion};
    FOR_EACH(listed, list) {
        struct split entry = split(setup, listed);
        expansion.folder = entry.glob.len ? resolved(setup->arena, entry.folder).ptr : NULL;
        struct file_pattern pattern;
        const char *plain = entry.glob.len ? srt_absolute(setup, listed->path) : entry.folder;
        if (!entry.glob.len || access(plain, F_OK) == 0)
            names_add(setup->arena, out, str_from(plain));
        else if (!file_pattern_parse(setup->arena, srt_glob(setup->arena, entry.glob), &pattern,
                                     err) ||
                 (pattern.below && !file_search(&search, &pattern, entry.folder, err)))
            return fail_prefix(err, "cannot allow '%.200s'", listed->path.ptr);
    }
    return true;
}

static struct texts without_repeats(struct names names)
{
    CLEANUP(map_free) struct map seen = {0};
    size_t kept = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (!map_get(&seen, names.items[i]))
            names.items[kept++] = names.items[i];
        map_put(&seen, names.items[i], &seen);
    }
    return (struct texts){names.items, kept};
}

static bool lists_folder_of(struct names list, const char *path)
{
    FOR_EACH(folder, list)
        if (path_within(str_from(path), *folder))
            return true;
    return false;
}

/* An agent that may write its own folder is meant to run here, and it keeps its login there. */
static void add_logins(const struct srt_setup *setup, struct names *writable)
{
    for (const struct credential_place *known = credential_places; known->group; known++) {
        if (strcmp(known->group, AGENTS_GROUP) != 0)
            continue;
        struct str moved = str_from(known->variable ? getenv(known->variable) : NULL);
        const char *named = moved.len ? arena_printf(setup->arena, "%s/%s", moved.ptr, known->below)
                                      : arena_printf(setup->arena, "~/%s", known->name);
        const char *path = srt_absolute(setup, str_from(named));
        if (lists_folder_of(*writable, path) && !srt_denies_reading(setup, path))
            names_add(setup->arena, writable, str_from(path));
    }
}

static bool list_writable(const struct srt_setup *setup, struct screen *screen,
                          const char *temporary, struct names *out, struct err *err)
{
    if (!expand(setup, screen, true, out, err))
        return false;
    FOR_EACH(path, *out)
        if (path->len == 1)
            return fail(err, "filesystem.allowWrite has '/', which cannot be writable; list the "
                             "folders that need it");
    add_logins(setup, out);
    if (temporary)
        names_add(setup->arena, out, str_from(temporary));
    for (struct str rest = STR("~/.npm/_logs|~/.claude/debug"), name;
         str_next(&rest, '|', &name);) {
        const char *path = srt_absolute(setup, name);
        if (access(path, F_OK) == 0 && !srt_denies_reading(setup, path))
            names_add(setup->arena, out, str_from(path));
    }
    return true;
}

/* The root is the sandbox's own and cannot be covered, so to deny it is to list less. A network
 * rule brings these folders all the same. */
static void deny_root(struct arena *arena, struct names allowed, struct names *denied)
{
    for (struct str rest = STR("/usr|/lib|/etc|/app"), folder; str_next(&rest, '|', &folder);)
        if (!texts_have((struct texts){allowed.items, allowed.count}, folder))
            names_add(arena, denied, folder);
}

/* Gives true if all that is not denied may be read. */
static bool list_unreadable(const struct srt_setup *setup, struct names allowed, struct names *out)
{
    bool reads_all = true;
    FOR_EACH(entry, setup->settings.filesystem.deny_read) {
        struct str pattern = pattern_of(setup, split(setup, entry));
        if (str_choice("/|/*", pattern) >= 0)
            reads_all = false;
        else
            names_add(setup->arena, out, pattern);
    }
    if (!reads_all)
        deny_root(setup->arena, allowed, out);
    FOR_EACH(file, setup->settings.credentials.files)
        if (file->mode == SRT_DENY)
            names_add(setup->arena, out,
                      pattern_of(setup, split(setup, &(struct srt_path){.path = file->name})));
    FOR_EACH(path, setup->hidden)
        names_add(setup->arena, out, exactly(setup->arena, *path));
    return reads_all;
}

static bool writes_near_cwd(const struct srt_setup *setup, struct names writable)
{
    struct str cwd = str_from(setup->cwd);
    FOR_EACH(path, writable) {
        struct str real = resolved(setup->arena, path->ptr);
        if (path_within(cwd, real) || path_within(real, cwd))
            return true;
    }
    return false;
}

static struct names list_unwritable(const struct srt_setup *setup, struct names writable)
{
    struct names paths = {0};
    /* A run that could write the settings would set the rules of the next. */
    names_add(setup->arena, &paths, str_from(srt_absolute(setup, STR("~/" SRT_SETTINGS_NAME))));
    for (size_t i = 0; i < setup->extras.file_count; i++)
        names_add(setup->arena, &paths, str_from(setup->extras.files[i].path));
    if (writes_near_cwd(setup, writable))
        srt_find_protected(setup, writable, &paths);
    for (size_t i = 0; i < paths.count; i++)
        paths.items[i] = exactly(setup->arena, paths.items[i]);
    FOR_EACH(entry, setup->settings.filesystem.deny_write)
        names_add(setup->arena, &paths, pattern_of(setup, split(setup, entry)));
    return paths;
}

/* In a policy, a read-only path inside a writable one takes the writing away. */
static bool list_reopened(const struct srt_setup *setup, struct screen *screen,
                          struct names reopened, struct names *readable, struct names *writable,
                          struct err *err)
{
    struct names folders = {0};
    for (size_t i = 0; reopened.count && i < writable->count; i++)
        names_add(setup->arena, &folders, resolved(setup->arena, writable->items[i].ptr));
    FOR_EACH(path, reopened) {
        struct str real = resolved(setup->arena, path->ptr);
        bool writes = texts_have((struct texts){folders.items, folders.count}, real);
        FOR_EACH(folder, folders) {
            if (writes || !path_within(real, *folder))
                continue;
            if (!prepare_screen(screen, err))
                return false;
            writes = !plan_is_kept_from(&screen->plan, real.ptr, folder->ptr, true);
        }
        if (!is_denied_credential(setup, real))
            names_add(setup->arena, writes ? writable : readable, *path);
    }
    return true;
}

bool srt_list_files(struct srt_setup *setup, const char *temporary, struct err *err)
{
    struct names reopened = {0}, readable = {0}, writable = {0}, unreadable = {0};
    struct screen screen = {{.workdir = setup->cwd}, {.arena = setup->arena}};
    if (!list_writable(setup, &screen, temporary, &writable, err) ||
        !expand(setup, &screen, false, &reopened, err))
        return false;
    if (list_unreadable(setup, reopened, &unreadable)) {
        names_add(setup->arena, &readable, STR("/"));
        names_add(setup->arena, &readable, STR("/tmp"));
    }
    /* Root's workload reads as others do, and a listing opens the way through /root. */
    if (geteuid() == 0 && !srt_denies_reading(setup, setup->cwd) &&
        !srt_allows_writing(setup, setup->cwd))
        names_add(setup->arena, &readable, str_from(setup->cwd));
    if (!list_reopened(setup, &screen, reopened, &readable, &writable, err))
        return false;
    setup->fixed = (struct srt_fixed){
        .deny_write = without_repeats(list_unwritable(setup, writable)),
        .deny_read = without_repeats(unreadable),
        .read_only = without_repeats(readable),
        .terminates = setup->settings.network.tls.at.line > 0,
        .masks = srt_masks_any(&setup->settings.credentials),
    };
    setup->fixed.read_write = without_repeats(writable);
    return true;
}
