#include "drivers/git/scope.h"

#include "base/file.h"
#include "base/pathwalk.h"
#include "drivers/git/keys.h"

#include <errno.h>
#include <fcntl.h>

enum { TOLD_MAX = 100, KEYS_SHOWN = 400 };

void git_tell(struct git_scope *scope, const char *format, ...)
{
    if (scope->told == TOLD_MAX)
        return;
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    if (++scope->told == TOLD_MAX)
        buf_add(&text, STR(" (further refusals are not reported)"));
    scope->notify(scope->context, buf_cstr(&text));
}

const struct spec_entry *git_writable_share(const struct git_scope *scope, const char *path)
{
    const struct spec_entry *entry = spec_entry_around(scope->tree->spec, path);
    return entry && spec_is_writable_in_place(entry) ? entry : NULL;
}

int git_open_path(const struct git_scope *scope, const char *path, int flags)
{
    const struct spec_entry *share = git_writable_share(scope, path);
    errno = EROFS;
    return share ? tree_open_below(scope->tree, share, path, flags) : -1;
}

const char *git_join(struct arena *arena, const char *folder, struct str path)
{
    AUTO_BUF struct buf joined = {0};
    bool named = str_starts(path, STR("/"));
    buf_add(&joined, named ? STR("") : str_from(folder));
    for (struct str part; str_next(&path, '/', &part);) {
        if (str_eq(part, STR(".."))) {
            if (named)
                return NULL;
            joined.len = str_find_last(buf_str(&joined), '/');
        } else if (part.len && !str_eq(part, STR("."))) {
            buf_printf(&joined, "/%.*s", STR_ARG(part));
            named = true;
        }
    }
    return joined.len ? arena_cstr(arena, buf_str(&joined)) : "/";
}

/* The checkout that a git folder lies in, or the folder itself. */
static const char *top_of(struct arena *arena, const char *folder)
{
    const char *slashed = arena_printf(arena, "%s/", folder), *git = strstr(slashed, "/.git/");
    return git ? arena_cstr(arena, (struct str){slashed, (size_t)(git - slashed)}) : folder;
}

bool git_is_out_of_reach(const struct git_scope *scope, const char *path)
{
    const struct spec *spec = scope->tree->spec;
    for (size_t i = 0; i < spec->git.folder_count; i++) {
        struct str folder = str_from(spec->git.folders[i]);
        if (str_consume(&folder, str_from(path)) && (!folder.len || str_eq(folder, STR("/.git"))))
            return true;
    }
    for (size_t i = 0; i < spec->entry_count; i++)
        if (spec->entries[i].writable && path_in(spec->entries[i].path, path))
            return false;
    const struct spec_entry *entry = spec_entry_around(spec, path);
    return entry && entry->kind == SPEC_SHARED && !entry->writable;
}

bool git_all_lenders(const char *info, struct str alternates,
                     bool (*passes)(const void *context, const char *objects), const void *context)
{
    AUTO_ARENA struct arena arena = {0};
    const char *objects = git_join(&arena, info, STR(".."));
    bool sound = alternates.len <= GIT_ALTERNATES_MAX && !str_has(alternates, '\0');
    for (struct str line; sound && str_next(&alternates, '\n', &line);) {
        const char *lender = str_starts(line, STR("\"")) ? NULL : git_join(&arena, objects, line);
        sound = lender && passes(context, lender);
    }
    return sound;
}

static bool allows_remote(struct git_review *review, const struct git_setting *setting)
{
    struct arena *arena = &review->arena;
    struct str url = str_from(setting->value);
    str_consume(&url, STR("file://"));
    const char *path = git_join(arena, top_of(arena, review->folder), url);
    if (review->allows_paths || (path && git_is_out_of_reach(review->scope, path)))
        return true;
    map_put(&review->paths, setting->key, arena_cstr(arena, path ? str_from(path) : url));
    return false;
}

/* Git sets it for a submodule, to the submodule's folder in the checkout. */
static bool allows_work_tree(const struct git_review *review, struct str value)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path = git_join(&arena, review->folder, value);
    AUTO_CLOSE int fd = path ? git_open_path(review->scope, path, O_PATH) : -1;
    if (path && fd < 0 && errno == ELOOP)
        return false;
    return review->only_links ||
           (strstr(review->folder, "/modules/") && path &&
            git_writable_share(review->scope, path) && top_of(&arena, path) == path);
}

static bool allows(void *context, const struct git_setting *setting, bool removed)
{
    struct git_review *review = context;
    enum git_verdict verdict = git_key_judge(setting, removed);
    switch (review->only_links && verdict != GIT_KEY_WORK_TREE ? GIT_KEY_HARMLESS : verdict) {
    case GIT_KEY_LOCAL_REMOTE:
        return allows_remote(review, setting);
    case GIT_KEY_WORK_TREE:
        return allows_work_tree(review, str_from(setting->value));
    case GIT_KEY_HARMLESS:
        return true;
    default:
        return false;
    }
}

static void refused(void *context, struct str key)
{
    struct git_review *review = context;
    struct buf *list = &review->refused;
    const char *path = map_get(&review->paths, key);
    if (path) {
        buf_clear(&review->remote);
        buf_add(&review->remote, str_from(path));
    }
    if (list->len < KEYS_SHOWN)
        buf_printf(list, "%s%.*s", list->len ? ", " : "", STR_ARG(key));
    else if (!str_ends(buf_str(list), STR(" and more")))
        buf_add(list, STR(" and more"));
}

struct git_config_judge git_review_judge(struct git_review *review)
{
    return (struct git_config_judge){allows, refused, review};
}

void git_review_free(struct git_review *review)
{
    buf_free(&review->refused);
    buf_free(&review->remote);
    map_free(&review->paths);
    arena_free(&review->arena);
}
