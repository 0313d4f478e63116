#include "cli/review/held.h"

#include "base/pathname.h"
#include "base/pathwalk.h"
#include "drivers/git/config.h"
#include "drivers/git/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Always the same, so that the next attempt removes what an interrupted one left. */
#define UNFINISHED ".ultari-unfinished"

static bool is_as_listed(const struct sides *sides, const struct held_change *change)
{
    struct held_stamp was = change->before, now = side_stamp(sides->host, sides->name);
    if (!now.mode) /* between the two steps of a replacement, perhaps */
        return !was.mode || S_ISDIR(was.mode) != S_ISDIR(change->mode);
    if (S_ISDIR(now.mode))
        return S_ISDIR(was.mode) || S_ISDIR(change->mode);
    if (!was.changed_ns)
        now.changed_ns = 0;
    return memcmp(&was, &now, sizeof was) == 0;
}

static bool host_changed_beside(const struct held *held, const struct held_change *change,
                                struct str repository, const char *name)
{
    struct held_change other = {arena_printf(held->arena, "%.*s/%s", STR_ARG(repository), name),
                                .layer = change->layer};
    AUTO_SIDES struct sides sides = sides_open(held, &other);
    struct held_stamp stamp = side_stamp(sides.host, name);
    other.mode = (mode_t)stamp.mode;
    return held_changed_since(held, stamp) && !sides_agree(&sides, &other);
}

/* The host's git may have moved the branch and then packed it, which leaves no file to compare. */
static bool may_be_packed(const struct held *held, const struct held_change *change)
{
    const char *refs = change->in_git ? strstr(change->path, "/refs/") : NULL;
    return refs && S_ISREG(change->mode) && !change->before.mode &&
           refs >= change->path + strlen(held->layers[change->layer].root) &&
           host_changed_beside(held, change,
                               (struct str){change->path, (size_t)(refs - change->path)},
                               "packed-refs");
}

static bool is_index(const struct held_change *change)
{
    return change->in_git && str_ends(str_from(change->path), STR("/index")) &&
           !strstr(change->path, "/refs/");
}

/* Editors rewrite the index all the time. The sandbox's is the better one if it made a commit or a
 * checkout and the host did neither, which the log of HEAD tells. */
static enum held_state judge_index(const struct held *held, const struct held_change *change)
{
    struct str repository = pathname_folder(str_from(change->path));
    const char *log = arena_printf(held->arena, "%.*s/logs", STR_ARG(repository));
    if (!map_get(&held->by_path, str_from(arena_printf(held->arena, "%s/HEAD", log))))
        return HELD_MOOT;
    return host_changed_beside(held, change, str_from(log), "HEAD") ? HELD_CONFLICT : HELD_READY;
}

static enum held_state state_at(const struct held *held, const struct held_change *change,
                                const struct sides *sides)
{
    if (change->bar)
        return HELD_BARRED;
    if (sides_agree(sides, change))
        return HELD_MOOT;
    if (sides->host < 0 && !map_get(&held->by_path, pathname_folder(str_from(change->path))))
        return HELD_CONFLICT;
    if (!change->raced && is_as_listed(sides, change))
        return may_be_packed(held, change) ? HELD_CONFLICT : HELD_READY;
    if (is_index(change))
        return judge_index(held, change);
    bool is_note = str_choice("FETCH_HEAD|ORIG_HEAD|COMMIT_EDITMSG", str_from(sides->name)) >= 0;
    return change->in_git && is_note ? HELD_MOOT : HELD_CONFLICT;
}

enum held_state held_state_of(const struct held *held, const struct held_change *change)
{
    AUTO_SIDES struct sides sides = sides_open(held, change);
    return state_at(held, change, &sides);
}

/* Root's work keeps the owner of the file that it replaces, or else gets that of its folder. */
static bool set_owner(const struct sides *sides, const char *made, const char *model)
{
    struct stat st;
    return geteuid() != 0 ||
           ((fstatat(sides->host, model, &st, AT_SYMLINK_NOFOLLOW) == 0 ||
             fstat(sides->host, &st) == 0) &&
            fchownat(sides->host, made, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) == 0);
}

static bool fill_screened(int fd, const struct sides *sides, const struct held_change *change)
{
    AUTO_BUF struct buf text = {0}, trusted = {0}, harmless = {0}, dropped = {0};
    if (!side_read(sides->upper, sides->name, GIT_CONFIG_MAX, &text) ||
        !side_read(sides->host, sides->name, GIT_CONFIG_MAX, &trusted))
        return false;
    errno = EBADMSG;
    if (!screen_git_text(change->role, buf_str(&text), buf_str(&trusted), &harmless, &dropped))
        return false;
    if (dropped.len)
        report("left out of %s, since git could be made to run a program:%.400s", change->path,
               buf_cstr(&dropped));
    return fd_write_all(fd, buf_str(&harmless));
}

/* It gets the present time, so that a build notices it. */
static bool prepare(const struct sides *sides, const struct held_change *change)
{
    AUTO_BUF struct buf target = {0};
    (void)unlinkat(sides->host, UNFINISHED, 0);
    if (S_ISLNK(change->mode))
        return side_read(sides->upper, sides->name, PATH_MAX, &target) &&
               symlinkat(buf_cstr(&target), sides->host, UNFINISHED) == 0;
    AUTO_CLOSE int source = git_open_file(sides->upper, sides->name);
    AUTO_CLOSE int fd =
        source < 0 ? -1
                   : openat(sides->host, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 &&
           (screen_is_rewritten(change) ? fill_screened(fd, sides, change)
                                        : git_fill(fd, &(struct git_content){.source = source})) &&
           futimens(fd, NULL) == 0 && fchmod(fd, change->mode & 0777) == 0;
}

/* The last look at the host's file comes after the copying, which may take long. */
static bool put_file(const struct sides *sides, const struct held_change *change)
{
    struct held_stamp before = side_stamp(sides->host, sides->name);
    if (prepare(sides, change) && set_owner(sides, UNFINISHED, sides->name)) {
        struct held_stamp now = side_stamp(sides->host, sides->name);
        errno = EBUSY;
        if (memcmp(&before, &now, sizeof now) == 0 &&
            (!S_ISDIR(now.mode) || unlinkat(sides->host, sides->name, AT_REMOVEDIR) == 0) &&
            renameat(sides->host, UNFINISHED, sides->host, sides->name) == 0)
            return true;
    }
    int error = errno;
    (void)unlinkat(sides->host, UNFINISHED, 0);
    errno = error;
    return false;
}

static bool set_folder_mode(const struct sides *sides, mode_t mode)
{
    AUTO_CLOSE int fd = path_open_literal(sides->host, sides->name, O_PATH | O_DIRECTORY);
    return fd >= 0 && chmod(fd_name(fd).text, (git_stamp_of(fd).mode & S_ISGID) | mode) == 0;
}

/* It stays open to its owner until all in it has been written. */
static bool put_folder(const struct sides *sides, const struct held_change *change)
{
    uint64_t mode = side_stamp(sides->host, sides->name).mode;
    if (!S_ISDIR(mode) &&
        ((mode && unlinkat(sides->host, sides->name, 0) < 0) ||
         mkdirat(sides->host, sides->name, S_IRWXU) < 0 || !set_owner(sides, sides->name, ".")))
        return false;
    return set_folder_mode(sides, (change->mode & 0777) | S_IRWXU);
}

/* A folder stays if something in it does. */
static bool remove_name(const struct sides *sides)
{
    bool is_folder = S_ISDIR(side_stamp(sides->host, sides->name).mode);
    return unlinkat(sides->host, sides->name, is_folder ? AT_REMOVEDIR : 0) == 0 ||
           errno == ENOTEMPTY;
}

static bool land(const struct held *held, const struct held_change *change, bool force,
                 struct err *err)
{
    AUTO_SIDES struct sides sides = sides_open(held, change);
    enum held_state state = state_at(held, change, &sides);
    const char *shown = held_shown(held, change);
    if (state == HELD_MOOT)
        return true;
    if (state == HELD_CONFLICT && !force)
        return fail(err, "%s has just changed on the host; look at 'ultari diff %s'", shown,
                    held->name);
    if (sides.host < 0)
        return fail(err, "the folder of %s is gone, or is now a link; make it again", shown);
    if (change->in_git &&
        side_stamp(sides.host, arena_printf(held->arena, "%s.lock", sides.name)).mode)
        return fail(err, "git has locked %s; apply again when it has finished", shown);
    /* What the host had staged meanwhile is nowhere else. */
    if (is_index(change) && (change->raced || !is_as_listed(&sides, change)))
        (void)renameat(sides.host, sides.name, sides.host, "index.before-apply");
    bool done = !change->mode           ? remove_name(&sides)
                : S_ISDIR(change->mode) ? put_folder(&sides, change)
                                        : put_file(&sides, change);
    return done || fail(err, "cannot write %s (%s); put that right and apply again", shown,
                        strerror(errno));
}

/* A ref must not name an object that has yet to arrive. */
static bool comes_late(const struct held_change *change)
{
    return change->in_git && !S_ISDIR(change->mode) && !strstr(change->path, "/objects/");
}

static void close_folders(const struct held *held)
{
    for (size_t i = held->count; i-- > 0;) {
        const struct held_change *change = &held->changes[i];
        if (!change->settled || !S_ISDIR(change->mode) || (change->mode & S_IRWXU) == S_IRWXU)
            continue;
        AUTO_SIDES struct sides sides = sides_open(held, change);
        set_folder_mode(&sides, change->mode & 0777);
    }
}

bool held_land(struct held *held, bool force, struct err *err)
{
    bool ok = true;
    for (int late = 0; late < 2; late++)
        for (size_t i = 0; ok && i < held->count; i++) {
            struct held_change *change = &held->changes[i];
            if (change->chosen && !change->bar && comes_late(change) == late)
                ok = change->settled = land(held, change, force, err);
        }
    if (ok)
        close_folders(held);
    /* The layer is the only other copy, and may be about to go. */
    for (size_t i = 0; ok && i < held->layer_count; i++)
        ok = syncfs(held->layers[i].host) == 0 ||
             fail_errno(err, "cannot write %s", held->layers[i].root);
    return ok;
}
