#include "cli/review/held.h"

#include "base/inode.h"
#include "base/paths.h"
#include "base/pathwalk.h"
#include "base/remove_tree.h"
#include "base/small_file.h"
#include "drivers/git/files.h"
#include "drivers/review.h"
#include "policy/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define CLAIM "claim" /* locked by `run` */
#define LIST "list"   /* for each change: its numbers, a space, its path and a NUL */

enum { NUMBERS = 11 };

void held_close(struct held *held)
{
    for (size_t i = 0; i < held->layer_count; i++) {
        fd_close(&held->layers[i].host);
        fd_close(&held->layers[i].upper);
    }
    fd_close(&held->claim);
    fd_close(&held->folder);
    map_free(&held->by_path);
}

static bool find_all(struct arena *arena, const char **out, struct err *err)
{
    if (!paths_state(arena, out, err))
        return false;
    *out = arena_printf(arena, "%s/reviews", *out);
    return true;
}

static bool locate(struct held *held, const char *name, struct err *err)
{
    const char *all;
    if (!paths_sandbox(held->arena, name, &all, err) || !find_all(held->arena, &all, err))
        return false;
    held->name = name;
    held->path = arena_printf(held->arena, "%s/%s", all, name);
    return true;
}

static bool refuse_name(const char *name, struct err *err)
{
    return fail(err,
                "the changes of an earlier run named '%s' still wait for review; use 'ultari apply "
                "%s' or 'ultari discard %s', or another --name",
                name, name, name);
}

bool held_check_free(struct arena *arena, const char *name, struct err *err)
{
    AUTO_HELD(held, arena);
    return locate(&held, name, err) && (access(held.path, F_OK) < 0 || refuse_name(name, err));
}

bool held_create(struct held *held, const char *name, struct err *err)
{
    const char *all;
    if (!locate(held, name, err) || !find_all(held->arena, &all, err) ||
        !dir_create(all, 0700, err))
        return false;
    if (mkdir(held->path, 0700) < 0)
        return errno == EEXIST ? refuse_name(name, err)
                               : fail_errno(err, "cannot make %s", held->path);
    held->claim = open(arena_printf(held->arena, "%s/" CLAIM, held->path),
                       O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return (held->claim >= 0 && flock(held->claim, LOCK_EX) == 0) ||
           fail_errno(err, "cannot lock %s", held->path);
}

bool held_open(struct held *held, const char *name, struct err *err)
{
    if (!locate(held, name, err))
        return false;
    held->folder = open(held->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int claim = git_open_file(held->folder, CLAIM);
    held->running = claim >= 0 && flock(claim, LOCK_SH | LOCK_NB) < 0;
    /* Its keeper may still be tidying up, or another command at work, which may remove it. */
    struct stat locked, named;
    if (held->folder >= 0 && (held->running || flock(held->folder, LOCK_EX) == 0) &&
        fstat(held->folder, &locked) == 0 && stat(held->path, &named) == 0 &&
        inode_eq(&locked, &named))
        return true;
    return fail(err,
                "no changes wait for review under the name '%s'; 'ultari diff' lists those "
                "that do",
                name);
}

static bool add_layer(struct held *held, const char *root)
{
    const char *upper = arena_printf(held->arena, "%zu/upper", held->layer_count);
    struct held_layer *layer = ARENA_PUSH(held->arena, held->layers, held->layer_count);
    *layer = (struct held_layer){root, path_open_literal(AT_FDCWD, root, O_RDONLY | O_DIRECTORY),
                                 .upper = git_open_folder(held->folder, upper)};
    if (layer->upper < 0 && errno == EACCES && fchmodat(held->folder, upper, S_IRWXU, 0) == 0)
        layer->upper = git_open_folder(held->folder, upper);
    return layer->upper >= 0 || errno == ENOENT;
}

static bool take_term(struct held *held, struct str field, const char **anchor)
{
    const char *text = arena_cstr(held->arena, str_skip(field, 1));
    struct held_layer *layer = held->layer_count ? &held->layers[held->layer_count - 1] : NULL;
    struct file_pattern pattern;
    switch (field.len ? field.ptr[0] : 0) {
    case REVIEW_SINCE:
        return str_to_u64(str_from(text), UINT64_MAX, &held->since_ns);
    case REVIEW_WORKDIR:
        held->workdir = text;
        return true;
    case REVIEW_LAYER:
        return add_layer(held, text);
    case REVIEW_GUARDED:
        if (layer)
            *ARENA_PUSH(held->arena, layer->guarded, layer->guarded_count) = text;
        return layer != NULL;
    case REVIEW_ANCHOR:
        *anchor = text;
        return true;
    case REVIEW_DENIED:
        if (!file_pattern_parse(held->arena, str_from(text), &pattern, &(struct err){""}))
            return false;
        *ARENA_PUSH(held->arena, held->denials, held->denial_count) =
            (struct held_denial){*anchor, pattern.below};
        return pattern.below != NULL;
    default:
        return false;
    }
}

/* The terms are written before the layers, so without both nothing has run. */
static bool read_terms(struct held *held)
{
    AUTO_BUF struct buf text = {0};
    const char *anchor = "/";
    if (!git_read_file(held->folder, REVIEW_TERMS, SIZE_MAX, &text))
        return errno == ENOENT && !side_stamp(held->folder, "0").mode;
    for (struct str rest = buf_str(&text), field; str_next(&rest, '\0', &field);)
        if (!take_term(held, field, &anchor))
            return false;
    return held->since_ns && held->workdir;
}

static bool take_change(struct held *held, struct str record)
{
    uint64_t n[NUMBERS];
    struct str word;
    for (size_t i = 0; i < NUMBERS; i++)
        if (!str_next(&record, ' ', &word) || !str_to_u64(word, UINT64_MAX, &n[i]))
            return false;
    const char *path = arena_cstr(held->arena, record);
    if (n[0] >= held->layer_count || n[9] >= BAR_COUNT || !path_in(path, held->layers[n[0]].root))
        return false;
    *ARENA_PUSH(held->arena, held->changes, held->count) =
        (struct held_change){path,
                             n[0],
                             {n[1], n[2], n[3], n[4], n[5]},
                             (mode_t)n[6],
                             n[7],
                             (enum git_role)n[8],
                             (enum held_bar)n[9],
                             .raced = n[10]};
    return true;
}

static void add_change(struct buf *out, const struct held_change *c)
{
    const struct held_stamp *was = &c->before;
    const uint64_t numbers[NUMBERS] = {c->layer,         was->mode,       was->inode, was->size,
                                       was->modified_ns, was->changed_ns, c->mode,    c->in_git,
                                       c->role,          c->bar,          c->raced};
    for (size_t i = 0; i < NUMBERS; i++)
        buf_printf(out, "%" PRIu64 " ", numbers[i]);
    buf_printf(out, "%s%c", c->path, '\0');
}

static bool write_list(const struct held *held, struct str list, struct err *err)
{
    return small_file_replace(held->folder, LIST, list) ||
           fail_errno(err, "cannot write %s/" LIST, held->path);
}

bool held_save(struct held *held, struct err *err)
{
    AUTO_BUF struct buf list = {0};
    for (size_t i = 0; i < held->count; i++)
        if (!held->changes[i].settled)
            add_change(&list, &held->changes[i]);
    return list.len ? write_list(held, buf_str(&list), err) : held_remove(held, err);
}

bool held_load(struct held *held, struct err *err)
{
    AUTO_BUF struct buf list = {0};
    bool sound = read_terms(held);
    bool listed = sound && git_read_file(held->folder, LIST, SIZE_MAX, &list);
    sound = sound && (listed || errno == ENOENT);
    for (struct str rest = buf_str(&list), record; sound && str_next(&rest, '\0', &record);)
        sound = take_change(held, record);
    if (!sound && !held->running)
        return fail(err,
                    "the review '%s' is damaged; take what you need from %s/0/upper, then use "
                    "'ultari discard %s'",
                    held->name, held->path, held->name);
    for (size_t i = 0; i < held->layer_count; i++)
        if (held->layers[i].host < 0)
            return fail(err,
                        "%s, which the changes of '%s' belong to, is gone or out of reach; "
                        "put it back, or use 'ultari discard %s'",
                        held->layers[i].root, held->name, held->name);
    if (sound && !listed && (!held_survey(held, err) || (!held->running && !held_save(held, err))))
        return false;
    for (size_t i = 0; i < held->count; i++)
        map_put(&held->by_path, str_from(held->changes[i].path), &held->changes[i]);
    return true;
}

/* Half a layer must never pass for a review, so it first gets a name that none can have. */
bool held_remove(struct held *held, struct err *err)
{
    const char *all, *gone = arena_printf(held->arena, ".%s", held->name);
    if (!find_all(held->arena, &all, err))
        return false;
    AUTO_CLOSE int parent = open(all, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return remove_tree(parent, gone, NULL, err) &&
           (renameat(parent, held->name, parent, gone) == 0 || errno == ENOENT ||
            fail_errno(err, "cannot remove %s", held->path)) &&
           remove_tree(parent, gone, NULL, err);
}

bool held_names(struct arena *arena, const char ***out, struct err *err)
{
    const char *all;
    struct dirent **entries = NULL;
    size_t kept = 0;
    if (!find_all(arena, &all, err))
        return false;
    int count = scandir(all, &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        return fail_errno(err, "cannot list %s", all);
    *out = NULL;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            *ARENA_PUSH(arena, *out, kept) = arena_cstr(arena, str_from(entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    *ARENA_PUSH(arena, *out, kept) = NULL;
    return true;
}

const char *held_shown(const struct held *held, const struct held_change *change)
{
    return change->path + (path_in(change->path, held->workdir) ? strlen(held->workdir) + 1 : 0);
}
