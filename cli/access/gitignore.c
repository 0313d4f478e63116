#include "cli/access/gitignore.h"

#include "base/paths.h"
#include "base/pathwalk.h"
#include "cli/access/git_index.h"
#include "drivers/git/files.h"
#include "drivers/git/index.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

enum { RULES_FILE_MAX = 100 << 20, NAMES_SHOWN = 8 };

struct rule {
    const char **parts; /* between slashes; ends with NULL */
    size_t base;        /* how many parts of a path lead to the rule's folder */
    bool negated, folders_only, anchored;
};

/* What holds in one folder. */
struct level {
    struct level *above;
    size_t depth, first_rule, rule_count;
    bool ignored; /* it is entered only for what is tracked */
    bool in_git;  /* within a .git folder, to which no rule applies */
};

struct gitignore {
    struct archive_filter filter;
    struct arena arena;
    struct rule *rules;
    struct level *level;
    struct map tracked;
    struct buf prefix; /* from the repository's root to the top */
    struct buf personal_rules;
    bool next_ignored, next_in_git;
    size_t left_out;
    struct buf examples;
};

static const char **split(struct arena *arena, struct str path, size_t *count)
{
    const char **parts = NULL;
    *count = 0;
    for (struct str part; str_next(&path, '/', &part);)
        *ARENA_PUSH(arena, parts, *count) = arena_cstr(arena, part);
    return arena_grow(arena, (void *)parts, *count, sizeof *parts);
}

static void add_rule(struct gitignore *self, struct str line)
{
    if (str_ends(line, STR("\r")))
        line.len--;
    while (str_ends(line, STR(" ")) && !str_ends(line, STR("\\ ")))
        line.len--;
    if (str_starts(line, STR("#")))
        return;
    struct rule rule = {.base = self->level->depth, .negated = str_consume(&line, STR("!"))};
    rule.folders_only = str_ends(line, STR("/"));
    line.len -= rule.folders_only;
    rule.anchored = str_has(line, '/');
    str_consume(&line, STR("/"));
    size_t count;
    rule.parts = split(&self->arena, line, &count);
    if (!count)
        return;
    self->rules = mem_resize(self->rules, self->level->rule_count + 1, sizeof rule);
    self->rules[self->level->rule_count++] = rule;
}

static void add_rules(struct gitignore *self, struct str text)
{
    str_consume(&text, STR("\xef\xbb\xbf"));
    for (struct str line; str_next(&text, '\n', &line);)
        add_rule(self, line);
}

/* Like git, follows no link to a file of rules. */
static struct str read_within(int folder, const char *path, size_t limit, struct buf *out)
{
    out->len = 0;
    AUTO_CLOSE int fd = path_open_literal(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool read = S_ISREG(git_stamp_of(fd).mode) && git_read_all(fd, limit, out);
    return read ? buf_str(out) : STR("");
}

static bool is_any_depth(const char *part)
{
    return part && strcmp(part, "**") == 0;
}

/* On a mismatch only the last ** takes one more part, which keeps this quadratic. */
static bool matches_parts(const char *const *pattern, const char *const *path)
{
    const char *const *retry_pattern = NULL, *const *retry_path = NULL;
    while (*path) {
        if (is_any_depth(*pattern)) {
            if (!pattern[1])
                return true;
            retry_pattern = ++pattern;
            retry_path = path;
        } else if (*pattern && fnmatch(*pattern, *path, 0) == 0) {
            pattern++;
            path++;
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = ++retry_path;
        } else {
            return false;
        }
    }
    return !*pattern;
}

static bool is_ignored(const struct gitignore *self, struct str path)
{
    AUTO_ARENA struct arena scratch = {0};
    size_t count;
    const char **parts = split(&scratch, path, &count);
    for (size_t i = self->level->rule_count; i-- > self->level->first_rule;) {
        const struct rule *rule = &self->rules[i];
        if ((!rule->folders_only || str_ends(path, STR("/"))) &&
            matches_parts(rule->parts, parts + (rule->anchored ? rule->base : count - 1)))
            return !rule->negated;
    }
    return false;
}

static bool takes(struct archive_filter *filter, struct str below)
{
    struct gitignore *self = CONTAINER_OF(filter, struct gitignore, filter);
    AUTO_BUF struct buf full = {0};
    buf_add(&full, buf_str(&self->prefix));
    buf_add(&full, below);
    struct str path = buf_str(&full);
    bool is_git = str_eq(below, STR(".git/")) || str_ends(below, STR("/.git/"));
    self->next_in_git = self->level->in_git || is_git;
    self->next_ignored = !self->next_in_git && (self->level->ignored || is_ignored(self, path));
    if (!self->next_ignored || map_get(&self->tracked, path))
        return true;
    if (self->left_out++ < NAMES_SHOWN)
        buf_printf(&self->examples, "%s%.*s", self->examples.len ? ", " : "", STR_ARG(below));
    return false;
}

static void enter(struct archive_filter *filter, int folder, struct str below)
{
    struct gitignore *self = CONTAINER_OF(filter, struct gitignore, filter);
    struct level *level = NEW(struct level);
    if (self->level) {
        *level = *self->level;
        level->depth++;
    }
    level->above = self->level;
    level->ignored = self->next_ignored;
    level->in_git = self->next_in_git;
    self->level = level;
    if (level->in_git)
        return;

    AUTO_BUF struct buf text = {0};
    if (faccessat(folder, ".git", F_OK, 0) == 0) {
        const char *root =
            arena_printf(&self->arena, "%s%.*s", buf_cstr(&self->prefix), STR_ARG(below));
        git_index_read(read_within(folder, ".git/index", GIT_INDEX_MAX, &text), str_from(root),
                       &self->arena, &self->tracked);
        level->first_rule = level->rule_count;
        add_rules(self, buf_str(&self->personal_rules));
        add_rules(self, read_within(folder, ".git/info/exclude", RULES_FILE_MAX, &text));
    }
    add_rules(self, read_within(folder, ".gitignore", RULES_FILE_MAX, &text));
}

static void leave(struct archive_filter *filter)
{
    struct gitignore *self = CONTAINER_OF(filter, struct gitignore, filter);
    AUTO_FREE struct level *left = self->level;
    self->level = left->above;
}

static void read_personal_rules(struct gitignore *self)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = paths_user_home();
    const char *path = config && *config
                           ? arena_printf(&self->arena, "%s/git/ignore", config)
                           : arena_printf(&self->arena, "%s/.config/git/ignore", home ? home : "");
    struct err absent;
    if (!file_read(path, RULES_FILE_MAX, &self->personal_rules, &absent))
        self->personal_rules.len = 0;
}

/* The length of the path of the repository's root; that of `top` if there is none. */
static size_t find_root(struct arena *arena, struct str top)
{
    for (struct str folder = top; folder.len; folder.len = str_find_last(folder, '/'))
        if (access(arena_printf(arena, "%.*s/.git", STR_ARG(folder)), F_OK) == 0)
            return folder.len;
    return top.len;
}

/* The folders above are entered too. If they ignore the top itself, it was still asked for by
 * name, and their rules are dropped. */
static void enter_ancestors(struct gitignore *self, struct str top)
{
    bool ignored = false;
    size_t length = find_root(&self->arena, top);
    for (struct str rest = str_skip(top, length + 1), part; str_next(&rest, '/', &part);) {
        AUTO_CLOSE int folder =
            open(arena_cstr(&self->arena, str_head(top, length)), O_PATH | O_CLOEXEC);
        enter(&self->filter, folder, STR(""));
        buf_printf(&self->prefix, "%.*s/", STR_ARG(part));
        ignored |= str_eq(part, STR(".git")) || is_ignored(self, buf_str(&self->prefix));
        length += part.len + 1;
    }
    if (ignored)
        self->level->first_rule = self->level->rule_count;
}

struct gitignore *gitignore_new(const char *top)
{
    struct gitignore *self = NEW(struct gitignore);
    self->filter = (struct archive_filter){takes, enter, leave};
    read_personal_rules(self);
    enter_ancestors(self, str_from(top));
    return self;
}

struct archive_filter *gitignore_filter(struct gitignore *ignore)
{
    return &ignore->filter;
}

void gitignore_finish(struct gitignore *ignore)
{
    if (!ignore)
        return;
    if (ignore->left_out)
        report("skipped %zu that git ignores (%s%s); --no-git-ignore includes them",
               ignore->left_out, buf_cstr(&ignore->examples),
               ignore->left_out > NAMES_SHOWN ? ", ..." : "");
    while (ignore->level)
        leave(&ignore->filter);
    map_free(&ignore->tracked);
    arena_free(&ignore->arena);
    buf_free(&ignore->prefix);
    buf_free(&ignore->personal_rules);
    buf_free(&ignore->examples);
    free(ignore->rules);
    free(ignore);
}
