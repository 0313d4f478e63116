#include "drivers/git/sweep.h"

#include "base/listing.h"
#include "base/pathname.h"
#include "base/pathwalk.h"
#include "drivers/git/files.h"
#include "drivers/git/layout.h"
#include "drivers/git/remotes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { CHECKED_MAX = 16 << 20 };

/* A git folder, or a folder in one. */
struct found {
    const struct sweep *sweep;
    int fd;
    const char *path;
    enum git_role role;
    bool is_new;     /* so all in it counts as changed, whatever its age */
    bool is_vouched; /* a mirror has checked its files */
};

static bool is_over(const struct sweep *sweep)
{
    return sweep->until.tv_sec != 0;
}

static bool during_run(const struct sweep *sweep, struct statx_timestamp stamp)
{
    struct timespec at = {stamp.tv_sec, stamp.tv_nsec};
    return !git_is_before(at, sweep->scope->since) &&
           !(is_over(sweep) && git_is_before(sweep->until, at));
}

static bool examine(int folder, const char *name, struct statx *st)
{
    return statx(folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
                 st) == 0;
}

/* Nobody can set a file's change time. */
static bool has_changed(const struct sweep *sweep, int folder, const char *name)
{
    struct statx st;
    return examine(folder, name, &st) && during_run(sweep, st.stx_ctime);
}

/* Was the folder made, or moved here? A move changes one of its times, and work in it both. */
static bool has_arrived(const struct sweep *sweep, int folder, const char *name)
{
    struct statx st;
    if (!examine(folder, name, &st) || !during_run(sweep, st.stx_ctime))
        return false;
    return ((st.stx_mask & STATX_BTIME) && during_run(sweep, st.stx_btime)) ||
           st.stx_ctime.tv_sec != st.stx_mtime.tv_sec ||
           st.stx_ctime.tv_nsec != st.stx_mtime.tv_nsec;
}

static void set_aside(const struct sweep *sweep, int folder, const char *path, const char *name)
{
    struct aside_name aside = aside_name(name);
    if (aside_move(folder, name, &aside))
        git_tell(sweep->scope,
                 "%s/%s could make the host's git run a program, so it was set aside as %s; no "
                 "grant allows it, so rename it back afterwards if you trust it",
                 path, name, aside.text);
    else if (errno != ENOENT && errno != EROFS && errno != EBUSY)
        git_tell(sweep->scope, "cannot set aside %s/%s (%s); inspect it before you run git there",
                 path, name, strerror(errno));
}

/* What the workload has made impossible to check is set aside whole. Our rights over the user's
 * files do not reach those of another group. */
static int enter(const struct sweep *sweep, int folder, const char *path, const char *name)
{
    int fd = git_open_folder(folder, name), error = errno;
    struct statx st;
    if (fd < 0 && (error == EMFILE || error == EACCES) && examine(folder, name, &st) &&
        during_run(sweep, st.stx_ctime) && st.stx_uid == geteuid())
        set_aside(sweep, folder, path, name);
    return fd;
}

/* Puts `harmless` in the place of `text`, which is kept. */
static void replace(const struct found *in, const char *name, struct git_stamp stamp,
                    struct str text, struct str harmless, const char *what)
{
    struct aside_name aside = aside_name(name);
    if (!git_replace(in->fd, aside.text, &(struct git_content){text, -1, stamp.mode},
                     &(struct git_stamp){0}) ||
        !git_replace(in->fd, name, &(struct git_content){harmless, -1, stamp.mode}, &stamp)) {
        set_aside(in->sweep, in->fd, in->path, name);
        return;
    }
    git_tell(in->sweep->scope,
             "took %s out of %s/%s, since the host's git could be made to run a program; no grant "
             "allows it, so rename %s back afterwards if you trust it",
             what, in->path, name, aside.text);
}

static void clean_config(const struct found *in, const char *name, struct git_stamp stamp,
                         struct str text)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf harmless = {0};
    struct git_config config, none = {0};
    if (!git_config_parse(&arena, text, &config)) {
        if (!in->is_vouched)
            set_aside(in->sweep, in->fd, in->path, name);
        return;
    }
    /* Only a push runs a remote's hooks, and no editor pushes unasked. */
    CLEANUP(git_review_free)
    struct git_review review = {.scope = in->sweep->scope,
                                .folder = in->path,
                                .allows_paths = !is_over(in->sweep),
                                .only_links = in->is_vouched};
    struct git_config_judge judge = git_review_judge(&review);
    (in->is_vouched ? git_config_merge : git_remotes_merge)(&none, &config, &none, &judge,
                                                            &harmless);
    if (review.refused.len)
        replace(in, name, stamp, text, buf_str(&harmless), buf_cstr(&review.refused));
}

static void clean_file(const struct found *in, const char *name, enum git_role role,
                       struct git_stamp stamp)
{
    AUTO_BUF struct buf text = {0}, harmless = {0};
    enum git_outcome outcome = GIT_REFUSED;
    if (git_read_file(in->fd, name, role == GIT_CONFIG ? GIT_CONFIG_MAX : CHECKED_MAX, &text)) {
        if (role == GIT_CONFIG) {
            clean_config(in, name, stamp, buf_str(&text));
            return;
        }
        outcome = git_make_harmless(role, buf_str(&text), STR(""), &harmless);
    }
    if (outcome == GIT_CHANGED)
        replace(in, name, stamp, buf_str(&text), buf_str(&harmless), "the commands");
    else if (outcome == GIT_REFUSED && !in->is_vouched)
        set_aside(in->sweep, in->fd, in->path, name);
}

/* A copy of a sandbox's git folder has links for packed-refs, and `git init` tries one out. */
static bool is_harmful_link(const struct found *in, const char *name, enum git_role role)
{
    if (role == GIT_PACKED_REFS)
        return git_leads_out(in->fd, name);
    return role || git_role_of(in->role, str_from(name), true) ||
           (is_over(in->sweep) && git_leads_out(in->fd, name));
}

static void clean_name(void *context, const char *name, unsigned type)
{
    (void)type;
    const struct found *in = context;
    const struct sweep *sweep = in->sweep;
    struct git_stamp stamp = git_stamp_at(in->fd, name);
    enum git_role role = git_role_of(in->role, str_from(name), S_ISDIR(stamp.mode));
    if (role == GIT_HOOKS || (role == GIT_PROGRESS && is_over(sweep))) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_CLOSE int fd = enter(sweep, in->fd, in->path, name);
        folder_visit(fd, clean_name,
                     &(struct found){sweep, fd, arena_printf(&arena, "%s/%s", in->path, name), role,
                                     .is_new = in->is_new || has_arrived(sweep, in->fd, name)});
        return;
    }
    if (strstr(name, ".set-aside-") || !(in->is_new || has_changed(sweep, in->fd, name)))
        return;
    bool is_hook = in->role == GIT_HOOKS && !strchr(name, '.');
    if (is_hook || (S_ISLNK(stamp.mode) && is_harmful_link(in, name, role)) ||
        (role == GIT_UNKNOWN && strcmp(name, "commondir") == 0))
        set_aside(sweep, in->fd, in->path, name);
    else if (role == GIT_CONFIG || (git_role_is_checked(role) && role != GIT_HEAD &&
                                    (role != GIT_CONFLICTS || is_over(sweep))))
        clean_file(in, name, role, stamp);
}

/* After the config, which says how to read it. */
static void clean_index(void *context, const char *name, unsigned type)
{
    const struct found *in = context;
    if (!git_holds_entries(in->role, str_from(name)) || strstr(name, ".set-aside-") ||
        type == DT_DIR || type == DT_LNK)
        return;
    AUTO_CLOSE int common = git_open_folder(in->fd, in->role == GIT_WORKTREE ? "../.." : ".");
    if ((in->is_new || has_changed(in->sweep, in->fd, name) ||
         has_changed(in->sweep, common, "config")) &&
        !git_is_sound_index(in->fd, name, git_hash_size_in(common)))
        set_aside(in->sweep, in->fd, in->path, name);
}

static bool has(int folder, const char *name)
{
    return git_stamp_at(folder, name).mode != 0;
}

static void clean_repository(const struct sweep *sweep, int fd, const char *path, bool is_new)
{
    struct str above = pathname_folder(str_from(path));
    bool linked =
        str_ends(above, STR("/worktrees")) && has(fd, "../../HEAD") && has(fd, "commondir");
    struct found found = {sweep, fd, path, GIT_WORKTREE,
                          .is_new = is_new || has_arrived(sweep, fd, "")};
    if (linked) { /* its own config counts if commondir is set aside */
        folder_visit(fd, clean_name, &found);
        linked = has(fd, "commondir");
    }
    if (!linked) {
        found.role = GIT_REPOSITORY;
        folder_visit(fd, clean_name, &found);
    }
    if (is_over(sweep))
        folder_visit(fd, clean_index, &found);
}

/* A link can have taken the place of the work tree that a mirror let through. */
static void clean_vouched(const struct sweep *sweep, int fd, const char *path)
{
    static const char *const names[] = {"config", "config.worktree"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (has_changed(sweep, fd, names[i]))
            clean_file(&(struct found){sweep, fd, path, .is_vouched = true}, names[i], GIT_CONFIG,
                       git_stamp_at(fd, names[i]));
}

/* Is the folder one that no workload can write, or one that is swept? */
static bool is_sound_lender(const void *context, const char *path)
{
    const struct git_scope *scope = context;
    const struct spec_entry *share = spec_entry_around(scope->tree->spec, path);
    AUTO_CLOSE int fd = git_open_path(scope, path, O_PATH | O_DIRECTORY);
    return fd >= 0 || (share && share->kind == SPEC_SHARED && !share->writable);
}

static void clean_alternates(const struct sweep *sweep, int info, const char *path)
{
    AUTO_BUF struct buf text = {0};
    if (has_changed(sweep, info, "alternates") &&
        !(git_read_file(info, "alternates", GIT_ALTERNATES_MAX, &text) &&
          git_all_lenders(path, buf_str(&text), is_sound_lender, sweep->scope)))
        set_aside(sweep, info, path, "alternates");
}

static bool is_mirrored(const struct sweep *sweep, const char *path)
{
    const struct spec_git *git = &sweep->scope->tree->spec->git;
    for (size_t i = 0; i < git->folder_count; i++)
        if (path_in(path, git->folders[i]) && git_writable_share(sweep->scope, git->folders[i]))
            return true;
    return false;
}

static bool is_vouched_for(const struct sweep *sweep, const char *path)
{
    for (size_t i = 0; i < sweep->mirror_count; i++) {
        struct mirror *mirror = sweep->mirrors[i];
        if (!is_over(sweep) && !mirror_vouches_for(mirror, path))
            mirror_sync(mirror, 0); /* it may be newer than the last pass */
        if (mirror_vouches_for(mirror, path))
            return true;
    }
    return false;
}

/* Does a new .git file lead to a folder that is, or can now be made, harmless? */
static bool clean_target(const struct sweep *sweep, int folder, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    if (!git_read_file(folder, ".git", PATH_MAX, &text))
        return false;
    const char *named = git_named_folder(&arena, buf_str(&text), STR("gitdir: "));
    const char *target = named ? git_join(&arena, path, str_from(named)) : NULL;
    if (!target)
        return !text.len;
    AUTO_CLOSE int fd = git_open_path(sweep->scope, target, O_RDONLY | O_DIRECTORY);
    if (is_mirrored(sweep, target)) /* git writes this file before it fills that folder */
        return (!is_over(sweep) && !has(fd, "HEAD")) || is_vouched_for(sweep, target);
    if (fd < 0 || strstr(target, "/objects/"))
        return false;
    clean_repository(sweep, fd, target, true);
    return true;
}

static bool may_be_pointer(int folder, const char *name)
{
    char start[sizeof "gitdir: " - 1];
    AUTO_CLOSE int fd = git_open_file(folder, name);
    ssize_t count = fd < 0 ? -1 : read(fd, start, sizeof start);
    return count < 0 || str_eq((struct str){start, (size_t)count}, STR("gitdir: "));
}

/* People type these names without looking. If the workload has removed that remote, git takes the
 * name for a path, and follows a link or a pointer there. A folder is swept like any other. */
static void clean_false_remotes(const struct sweep *sweep, int folder, const char *path)
{
    static const char *const names[] = {"origin", "origin.git", "upstream", "upstream.git"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (!has_changed(sweep, folder, names[i]))
            continue;
        mode_t mode = git_stamp_at(folder, names[i]).mode;
        if (S_ISLNK(mode) || (S_ISREG(mode) && may_be_pointer(folder, names[i])))
            set_aside(sweep, folder, path, names[i]);
    }
}

bool sweep_checkout(const struct sweep *sweep, int folder, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    const char *git = arena_printf(&arena, "%s/.git", path);
    AUTO_CLOSE int fd = git_open_folder(folder, ".git");
    if (fd >= 0 && !is_mirrored(sweep, git))
        clean_repository(sweep, fd, git, false);
    else if (fd < 0 && has_changed(sweep, folder, ".git") && !clean_target(sweep, folder, path))
        set_aside(sweep, folder, path, ".git");
    return has(folder, ".git");
}

struct walk {
    const struct sweep *sweep;
    struct sweep_reach reach;
    size_t folders;
    struct buf path;
    bool in_mirror, skips_objects;
};

/* What a folder is to the repository around it. */
struct standing {
    enum git_role role;
    bool is_vouched; /* that repository is a mirror's */
};

struct entries {
    struct buf folders, links; /* each name ends with a NUL */
    bool has_git, has_head;
};

static void entries_free(struct entries *entries)
{
    buf_free(&entries->folders);
    buf_free(&entries->links);
}

static void note_entry(void *context, const char *name, unsigned type)
{
    struct entries *entries = context;
    entries->has_git |= name[0] == '.' && strcmp(name, ".git") == 0;
    entries->has_head |= name[0] == 'H' && strcmp(name, "HEAD") == 0;
    if (type == DT_DIR || type == DT_UNKNOWN)
        buf_add(&entries->folders, (struct str){name, strlen(name) + 1});
    if (type == DT_LNK || type == DT_UNKNOWN)
        buf_add(&entries->links, (struct str){name, strlen(name) + 1});
}

static bool is_mirrors_data(const struct walk *walk, enum git_role role)
{
    return walk->in_mirror && git_role_holds_data(role);
}

/* Most folders have no subfolders, as their link count shows, and no new entries. Of such a folder
 * only a file that was written in place matters, and two looks cost far less than a listing.
 * Among a mirror's data one is enough, as no .git file is left there. */
static bool can_pass_over(const struct walk *walk, int parent, const char *name, enum git_role role)
{
    struct statx st;
    char git[NAME_MAX + sizeof "/.git"];
    if (!examine(parent, name, &st))
        return false;
    if (during_run(walk->sweep, st.stx_ctime) || walk->reach.changed_only)
        return !during_run(walk->sweep, st.stx_ctime);
    (void)snprintf(git, sizeof git, "%s/.git", name);
    return st.stx_nlink == 2 && !str_ends(buf_str(&walk->path), STR("/worktrees")) &&
           strcmp(name, "info") != 0 && (is_mirrors_data(walk, role) || !has(parent, git));
}

/* Git writes through a link among a repository's data, and follows one to a submodule's. */
static void clean_links(const struct sweep *sweep, int fd, const char *path, struct str names)
{
    for (struct str name; str_next(&names, '\0', &name);)
        if (S_ISLNK(git_stamp_at(fd, name.ptr).mode) && has_changed(sweep, fd, name.ptr) &&
            !str_contains(name, STR(".set-aside-")))
            set_aside(sweep, fd, path, name.ptr);
}

static struct standing clean_folder(struct walk *walk, int fd, const struct entries *entries,
                                    struct standing at)
{
    const struct sweep *sweep = walk->sweep;
    const char *path = buf_cstr(&walk->path);
    bool is_git = str_ends(buf_str(&walk->path), STR("/.git"));
    bool vouched = walk->in_mirror && is_vouched_for(sweep, path);
    bool is_repository =
        is_git || vouched ||
        (entries->has_head && ((has(fd, "objects") && has(fd, "refs")) || has(fd, "commondir")));
    if (entries->has_git && is_mirrors_data(walk, at.role) &&
        S_ISREG(git_stamp_at(fd, ".git").mode))
        set_aside(sweep, fd, path, ".git");
    else if (entries->has_git && sweep_checkout(sweep, fd, path))
        clean_false_remotes(sweep, fd, path);
    if (vouched)
        clean_vouched(sweep, fd, path);
    else if (is_repository && (!is_git || walk->in_mirror))
        clean_repository(sweep, fd, path, false);
    if (is_repository)
        at = (struct standing){git_role_holds_data(at.role) ? at.role : GIT_REPOSITORY, vouched};

    if (git_role_holds_data(at.role) || at.role == GIT_MODULES || at.role == GIT_WORKTREES)
        clean_links(sweep, fd, path, buf_str(&entries->links));
    if (at.role && !at.is_vouched && str_ends(buf_str(&walk->path), STR("/objects/info")))
        clean_alternates(sweep, fd, path);
    return at;
}

static bool walk_folder(struct walk *walk, int fd, struct standing at)
{
    const struct sweep *sweep = walk->sweep;
    CLEANUP(entries_free) struct entries entries = {0};
    folder_visit(fd, note_entry, &entries);
    if (!walk->in_mirror && (entries.has_head || str_ends(buf_str(&walk->path), STR("/.git"))) &&
        is_mirrored(sweep, buf_cstr(&walk->path)))
        return true;
    at = clean_folder(walk, fd, &entries, at);

    size_t length = walk->path.len;
    for (struct str rest = buf_str(&entries.folders), name; str_next(&rest, '\0', &name);) {
        struct standing inner = at;
        if (!git_role_holds_data(at.role))
            inner.role = git_role_of(at.role, name, true);
        if (at.is_vouched && (inner.role == GIT_UNKNOWN || inner.role == GIT_HOOKS))
            continue; /* the fence could not write there */
        if (walk->skips_objects && at.role == GIT_REPOSITORY && str_eq(name, STR("objects")))
            continue;
        if (length + name.len >= PATH_MAX) { /* git can still reach its data, by a relative path */
            if (inner.role && has_changed(sweep, fd, name.ptr))
                set_aside(sweep, fd, buf_cstr(&walk->path), name.ptr);
            continue;
        }
        if (++walk->folders == walk->reach.folders)
            return false;
        if (can_pass_over(walk, fd, name.ptr, inner.role))
            continue;
        AUTO_CLOSE int child = enter(sweep, fd, buf_cstr(&walk->path), name.ptr);
        buf_add_char(&walk->path, '/');
        buf_add(&walk->path, name);
        if (child >= 0 && !walk_folder(walk, child, inner))
            return false;
        walk->path.len = length;
    }
    return true;
}

bool sweep_shares(const struct sweep *sweep, struct sweep_reach reach)
{
    const struct spec *spec = sweep->scope->tree->spec;
    bool finished = true;
    for (size_t i = 0; finished && i < spec->entry_count; i++) {
        const struct spec_entry *share = &spec->entries[i];
        /* What is under review is screened when it is applied. */
        if (!spec_is_writable_in_place(share) || share->reviewed || is_mirrored(sweep, share->path))
            continue;
        struct walk walk = {.sweep = sweep, .reach = reach};
        AUTO_CLOSE int fd = git_open_folder(tree_share(sweep->scope->tree, share), ".");
        buf_add(&walk.path, str_from(share->path));
        finished = fd < 0 || (reach.changed_only && !has_changed(sweep, fd, "")) ||
                   walk_folder(&walk, fd, (struct standing){0});
        buf_free(&walk.path);
    }
    return finished;
}

void sweep_mirrors(const struct sweep *sweep, bool wrote_nothing)
{
    for (size_t i = 0; i < sweep->mirror_count; i++) {
        const char *path = mirror_path(sweep->mirrors[i]);
        if (git_writable_share(sweep->scope, path)->reviewed)
            continue;
        struct walk walk = {.sweep = sweep, .in_mirror = true, .skips_objects = wrote_nothing};
        buf_add(&walk.path, str_from(path));
        walk_folder(&walk, mirror_host_folder(sweep->mirrors[i]), (struct standing){0});
        buf_free(&walk.path);
    }
}
