#include "drivers/git/layout.h"

#include "base/map.h"
#include "drivers/git/keys.h"

static const struct known {
    const char *names;
    enum git_role role;
    enum git_role in;
} known[] = {
    {"objects|lfs", GIT_STORE, GIT_REPOSITORY},
    {"refs|logs|reftable|rr-cache", GIT_REFS, GIT_REPOSITORY},
    {"info|NOTES_MERGE_WORKTREE", GIT_PLAIN, GIT_REPOSITORY},
    {"rebase-merge|rebase-apply|sequencer", GIT_PROGRESS, GIT_REPOSITORY},
    {"worktrees", GIT_WORKTREES, GIT_REPOSITORY},
    {"modules", GIT_MODULES, GIT_REPOSITORY},
    {"hooks", GIT_HOOKS, GIT_REPOSITORY},
    {"HEAD", GIT_HEAD, GIT_REPOSITORY},
    {"config|config.worktree", GIT_CONFIG, GIT_REPOSITORY},
    {"packed-refs", GIT_PACKED_REFS, GIT_REPOSITORY},
    {"index|shallow|description|gc.log", GIT_DATA, GIT_REPOSITORY},
    {"MERGE_RR", GIT_CONFLICTS, GIT_REPOSITORY},

    {"alternates", GIT_ALTERNATES, GIT_STORE},

    {"refs|logs|reftable|info", GIT_PLAIN, GIT_WORKTREE},
    {"rebase-merge|rebase-apply|sequencer", GIT_PROGRESS, GIT_WORKTREE},
    {"modules", GIT_MODULES, GIT_WORKTREE},
    {"HEAD", GIT_HEAD, GIT_WORKTREE},
    {"config.worktree", GIT_CONFIG, GIT_WORKTREE},
    {"commondir", GIT_COMMONDIR, GIT_WORKTREE},
    {"index|gitdir|locked", GIT_DATA, GIT_WORKTREE},
    {"MERGE_RR", GIT_CONFLICTS, GIT_WORKTREE},

    {"git-rebase-todo|todo", GIT_TODO, GIT_PROGRESS},
    {"strategy", GIT_STRATEGY, GIT_PROGRESS},
    {"opts", GIT_PICK_OPTIONS, GIT_PROGRESS},
    {"apply-opt", GIT_APPLY_OPTIONS, GIT_PROGRESS},
};

/* ORIG_HEAD, MERGE_MSG and their kin. */
static bool is_in_capitals(struct str name)
{
    for (size_t i = 0; i < name.len; i++)
        if ((name.ptr[i] < 'A' || name.ptr[i] > 'Z') && name.ptr[i] != '_')
            return false;
    return str_has(name, '_');
}

/* On a file system that ignores case, another spelling would be the same file. */
static bool is_plain_in_progress(struct str name)
{
    for (size_t i = 0; i < name.len; i++)
        if (name.ptr[i] != ascii_lower(name.ptr[i]))
            return false;
    return str_consists_of(name, "._-");
}

bool git_is_index(enum git_role folder, struct str name)
{
    return (folder == GIT_REPOSITORY || folder == GIT_WORKTREE) && str_eq(name, STR("index"));
}

bool git_holds_entries(enum git_role folder, struct str name)
{
    return git_is_index(folder, str_starts(name, STR("sharedindex.")) ? STR("index") : name);
}

enum git_role git_role_of(enum git_role folder, struct str name, bool is_folder)
{
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (known[i].in == folder && str_choice(known[i].names, name) >= 0)
            return is_folder == (known[i].role < GIT_DATA) ? known[i].role : GIT_UNKNOWN;
    switch (folder) {
    case GIT_STORE:
    case GIT_REFS:
    case GIT_PLAIN:
        return is_folder ? folder : GIT_DATA;
    case GIT_WORKTREES:
        return is_folder ? GIT_WORKTREE : GIT_UNKNOWN;
    case GIT_MODULES:
        return is_folder ? GIT_MODULES : GIT_UNKNOWN;
    case GIT_PROGRESS:
        return !is_folder && is_plain_in_progress(name) ? GIT_DATA : GIT_UNKNOWN;
    case GIT_REPOSITORY:
    case GIT_WORKTREE:
        return !is_folder && (is_in_capitals(name) || str_starts(name, STR("sharedindex.")))
                   ? GIT_DATA
                   : GIT_UNKNOWN;
    default:
        return GIT_UNKNOWN;
    }
}

/* With a HEAD that it cannot read, git would look for a repository in the work tree instead. */
static bool is_head(struct str text)
{
    if (str_starts(text, STR("ref: refs/")))
        return true;
    size_t digits = 0;
    while (digits < text.len && ascii_hex_value(text.ptr[digits]) >= 0)
        digits++;
    return (digits == 40 || digits == 64) && !str_trim(str_skip(text, digits)).len;
}

static bool runs_nothing(struct str line)
{
    struct str word, rest;
    line = str_trim(line);
    str_cut(line, ' ', &word, &rest);
    return !line.len || !ascii_is_alnum(line.ptr[0]) ||
           str_choice("pick|p|revert|edit|e|reword|r|fixup|f|squash|s|break|b|label|l|reset|t|"
                      "merge|m|update-ref|u|noop|drop|d",
                      word) >= 0;
}

static bool is_empty(struct str line)
{
    return !line.len;
}

/* Keeps the lines that are harmless, or the user's own. */
static enum git_outcome keep_lines(struct str text, bool (*is_harmless)(struct str line),
                                   struct str trusted, struct buf *out)
{
    CLEANUP(map_free) struct map users = {0};
    enum git_outcome outcome = GIT_KEPT;
    struct str line;
    while (str_next(&trusted, '\n', &line))
        map_put(&users, line, &users);
    while (str_next(&text, '\n', &line)) {
        if (is_harmless(line) || map_get(&users, line))
            buf_printf(out, "%.*s\n", STR_ARG(line));
        else
            outcome = GIT_CHANGED;
    }
    return outcome;
}

static bool picks_with_own_strategy(struct str text)
{
    AUTO_ARENA struct arena arena = {0};
    struct git_config options;
    if (!git_config_parse(&arena, text, &options))
        return false;
    const char *strategy = git_config_get(&options, "options.strategy");
    return !strategy || git_is_own_strategy(str_from(strategy));
}

/* Others can have `git am` write outside the work tree. git writes spaces between them, but would
 * split at any blank. */
static bool only_matches_patches(struct str text)
{
    text = str_trim(text);
    if (!str_consists_of(text, " '=-"))
        return false;
    for (struct str word; str_next(&text, ' ', &word);)
        if (!str_starts(word, STR("'--whitespace=")) && !str_starts(word, STR("'--ignore-")) &&
            !str_starts(word, STR("'-C")) && !str_starts(word, STR("'-p")) &&
            !str_eq(word, STR("'--reject'")))
            return false;
    return true;
}

static bool is_harmless(enum git_role role, struct str text)
{
    switch (role) {
    case GIT_HEAD:
        return is_head(text);
    case GIT_COMMONDIR:
        return str_eq(text, STR("../..\n"));
    case GIT_STRATEGY:
        return git_is_own_strategy(str_head(text, text.len - str_ends(text, STR("\n"))));
    case GIT_PICK_OPTIONS:
        return picks_with_own_strategy(text);
    case GIT_APPLY_OPTIONS:
        return only_matches_patches(text);
    case GIT_CONFLICTS:
        return !text.len;
    default:
        return false;
    }
}

enum git_outcome git_make_harmless(enum git_role role, struct str text, struct str trusted,
                                   struct buf *out)
{
    if (str_has(text, '\0'))
        return GIT_REFUSED;
    if (role == GIT_TODO)
        return keep_lines(text, runs_nothing, trusted, out);
    if (role == GIT_ALTERNATES)
        return keep_lines(text, is_empty, trusted, out) == GIT_KEPT ? GIT_KEPT : GIT_REFUSED;
    if (!is_harmless(role, text))
        return GIT_REFUSED;
    buf_add(out, text);
    return GIT_KEPT;
}

const char *git_named_folder(struct arena *arena, struct str text, struct str prefix)
{
    while (str_ends(text, STR("\n")) || str_ends(text, STR("\r")))
        text.len--;
    bool named = str_consume(&text, prefix) && text.len && !str_has(text, '\0');
    return named ? arena_cstr(arena, text) : NULL;
}
