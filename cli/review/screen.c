/* The fence has refused most of this already. It is judged again here, since a sandbox that is
 * killed outright leaves its layer as it was. */
#include "cli/review/held.h"

#include "base/pathname.h"
#include "base/paths.h"
#include "base/pathwalk.h"
#include "drivers/git/files.h"
#include "drivers/git/keys.h"
#include "drivers/git/remotes.h"
#include "drivers/git/scope.h"
#include "policy/glob.h"

#include <errno.h>
#include <fcntl.h>

const char *screen_reason(enum held_bar bar)
{
    static const char *const reasons[BAR_COUNT] = {
        [BAR_GUARDED] = "the name is protected",
        [BAR_DENIED] = "deny_write covers it",
        [BAR_GIT] = "it could make the host's git run a program",
        [BAR_SPECIAL] = "it is a pipe or socket",
    };
    return reasons[bar];
}

/* One that the sandbox removed counts too, as the removal may be left unapplied. */
static bool has(int upper, int host, const char *name)
{
    return side_stamp(upper, name).mode || side_stamp(host, name).mode;
}

bool screen_is_repository(int upper, int host)
{
    return has(upper, host, "HEAD") && ((has(upper, host, "objects") && has(upper, host, "refs")) ||
                                        has(upper, host, "commondir"));
}

/* Nor may a file or link take the place of a folder on the way to such a name. */
static bool is_guarded(const struct held_layer *layer, const struct held_change *change)
{
    for (size_t i = 0; i < layer->guarded_count; i++)
        if (path_in(change->path, layer->guarded[i]) ||
            (change->mode && !S_ISDIR(change->mode) && path_in(layer->guarded[i], change->path)))
            return true;
    return false;
}

static bool is_denied(const struct held *held, const char *path)
{
    for (size_t i = 0; i < held->denial_count; i++) {
        const struct held_denial *denial = &held->denials[i];
        size_t skipped = denial->folder[1] ? strlen(denial->folder) : 0;
        if (path_in(path, denial->folder) && glob_match(denial->below, str_from(path + skipped)))
            return true;
    }
    return false;
}

static bool allows_setting(void *context, const struct git_setting *setting, bool removed)
{
    (void)context;
    return git_key_judge(setting, removed) == GIT_KEY_HARMLESS;
}

static void note_dropped(void *dropped, struct str key)
{
    buf_printf(dropped, " %.*s", STR_ARG(key));
}

bool screen_is_rewritten(const struct held_change *change)
{
    return change->in_git && S_ISREG(change->mode) && change->role != GIT_ALTERNATES &&
           (change->role == GIT_CONFIG || git_role_is_checked(change->role));
}

bool screen_git_text(enum git_role role, struct str text, struct str trusted, struct buf *out,
                     struct buf *dropped)
{
    if (role != GIT_CONFIG) {
        enum git_outcome outcome = git_make_harmless(role, text, trusted, out);
        buf_add(dropped, outcome == GIT_CHANGED ? STR(" its commands") : STR(""));
        return outcome != GIT_REFUSED;
    }
    AUTO_ARENA struct arena arena = {0};
    struct git_config before, after;
    if (!git_config_parse(&arena, trusted, &before) || !git_config_parse(&arena, text, &after))
        return false;
    git_remotes_merge(&before, &after, &before,
                      &(struct git_config_judge){allows_setting, note_dropped, dropped}, out);
    return true;
}

static bool passes_link(int top, const char *path)
{
    AUTO_CLOSE int fd = path_open_literal(top, path, O_PATH);
    return fd < 0 && errno == ELOOP;
}

/* On either side, as only a part of the changes may be applied. */
static bool is_reached_directly(const struct held_layer *layer, const char *path)
{
    const char *below = path + strlen(layer->root);
    below += below[0] == '/';
    return !passes_link(layer->upper, below) && !passes_link(layer->host, below);
}

/* A .git file may lead only to a submodule's or worktree's folder, which is screened in turn. */
static bool is_sound_pointer(const struct held *held, const char *folder, struct str text)
{
    const char *named = git_named_folder(held->arena, text, STR("gitdir: "));
    const char *target = named ? git_join(held->arena, folder, str_from(named)) : NULL;
    const char *git = target ? strstr(target, "/.git/") : NULL;
    struct str rest = str_skip(str_from(git), strlen("/.git/"));
    if (!str_starts(rest, STR("modules/")) && !str_starts(rest, STR("worktrees/")))
        return false;
    for (size_t i = 0; i < held->layer_count; i++)
        if (path_in(target, held->layers[i].root))
            return !str_contains(rest, STR("/objects/")) && !str_contains(rest, STR("/refs/")) &&
                   !str_contains(rest, STR("/logs/")) &&
                   is_reached_directly(&held->layers[i], target);
    return false;
}

/* A repository in a layer is screened in turn, and one in another writable folder was swept. That
 * leaves the state folder, where sandboxes have their homes. */
static bool is_sound_lender(const void *context, const char *objects)
{
    const struct held *held = context;
    for (size_t i = 0; i < held->layer_count; i++)
        if (path_in(objects, held->layers[i].root))
            return is_reached_directly(&held->layers[i], objects);
    const char *state;
    struct pathwalk walk = {0};
    AUTO_CLOSE int fd = path_open_literal(AT_FDCWD, objects, O_PATH | O_DIRECTORY);
    return fd >= 0 && paths_state(held->arena, &state, &(struct err){""}) &&
           pathwalk_from_here(&walk, state) && !path_in(objects, walk.real);
}

/* That of the host's config if there is one, as no change to it lands. */
static size_t hash_size_beside(const struct held *held, const struct held_change *change,
                               bool in_worktree)
{
    struct str folder = pathname_folder(str_from(change->path));
    if (in_worktree)
        folder = pathname_folder(pathname_folder(folder));
    struct held_change config = {arena_printf(held->arena, "%.*s/config", STR_ARG(folder)),
                                 .layer = change->layer};
    AUTO_SIDES struct sides common = sides_open(held, &config);
    return git_hash_size_in(side_stamp(common.host, "config").mode ? common.host : common.upper);
}

static bool is_harmless_to_git(const struct held *held, const struct held_change *folder, int upper,
                               const struct held_change *change)
{
    const char *name = strrchr(change->path, '/') + 1;
    AUTO_BUF struct buf text = {0}, harmless = {0}, dropped = {0};
    if (S_ISLNK(change->mode) || str_ends(str_from(name), STR(".lock")))
        return false;
    if (str_eq_nocase(str_from(name), STR(".git")) && S_ISREG(change->mode))
        return !git_role_holds_data(folder->role) && git_read_file(upper, name, PATH_MAX, &text) &&
               is_sound_pointer(held, folder->path, buf_str(&text));
    if (folder->role == GIT_HOOKS)
        return S_ISREG(change->mode) && str_ends(str_from(name), STR(".sample"));
    if (change->role == GIT_UNKNOWN) /* `git init` makes this one, empty */
        return S_ISDIR(change->mode) && strcmp(name, "branches") == 0;
    if (!change->mode)
        return change->role != GIT_HEAD && change->role != GIT_CONFIG &&
               change->role != GIT_COMMONDIR && change->role != GIT_HOOKS;
    if (change->role == GIT_ALTERNATES)
        return S_ISREG(change->mode) && git_read_file(upper, name, GIT_ALTERNATES_MAX, &text) &&
               git_all_lenders(folder->path, buf_str(&text), is_sound_lender, held);
    if (git_holds_entries(folder->role, str_from(name)))
        return git_is_sound_index(upper, name,
                                  hash_size_beside(held, change, folder->role == GIT_WORKTREE));
    if (change->role == GIT_CONFIG &&
        git_hash_size_in(upper) != hash_size_beside(held, change, false) &&
        strcmp(name, "config") == 0)
        return false;
    return !screen_is_rewritten(change) ||
           (git_read_file(upper, name, GIT_CONFIG_MAX, &text) &&
            screen_git_text(change->role, buf_str(&text), STR(""), &harmless, &dropped));
}

static void find_role(const struct held_change *folder, bool is_repository,
                      struct held_change *change)
{
    struct str name = str_from(strrchr(change->path, '/') + 1);
    bool is_folder = S_ISDIR(change->mode ? change->mode : change->before.mode);
    if (folder->in_git)
        change->role = git_role_of(folder->role, name, is_folder);
    /* A repository, or a worktree's part of one, that goes as a whole is only so many files. */
    bool whole = !folder->in_git || change->role == GIT_WORKTREE || change->role == GIT_MODULES ||
                 change->role == GIT_WORKTREES;
    bool named = str_eq_nocase(name, STR(".git"));
    change->in_git = (folder->in_git || named || is_repository) && (change->mode || !whole);
    if (change->in_git && (is_repository || (named && is_folder)) && change->role != GIT_WORKTREE)
        change->role = GIT_REPOSITORY;
}

void screen_change(const struct held *held, const struct held_change *folder, int upper,
                   bool is_repository, struct held_change *change)
{
    mode_t mode = change->mode;
    find_role(folder, is_repository, change);
    if (folder->bar)
        change->bar = folder->bar;
    else if (is_guarded(&held->layers[change->layer], change))
        change->bar = BAR_GUARDED;
    else if (is_denied(held, change->path))
        change->bar = BAR_DENIED;
    else if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        change->bar = BAR_SPECIAL;
    else if (change->in_git && !is_harmless_to_git(held, folder, upper, change))
        change->bar = BAR_GIT;
}
