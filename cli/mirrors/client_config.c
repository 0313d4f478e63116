#include "cli/mirrors/client_config.h"

#include "base/pathwalk.h"
#include "base/subprocess.h"

#include <sys/stat.h>

enum { CONFIG_BYTES_MAX = 1 << 20, COMMAND_WORDS_MAX = 16 };

/* ---- Trust ---- */

struct trust {
    const struct mirrors *mirrors;
    bool writable;
};

static bool lies_in(const char *path, const char *folder)
{
    struct pathwalk walk = {0};
    return pathwalk_from_here(&walk, folder) && path_in(path, walk.real);
}

static bool is_writable(const struct mirrors *m, const char *real)
{
    for (const char *const *folder = m->shared; folder && *folder; folder++)
        if (lies_in(real, *folder))
            return true;
    FOR_EACH(path, m->edit->draft.paths) {
        bool private = (str_eq(path->path, STR("/tmp")) && !m->edit->draft.filesystem.host_tmp) ||
                       path_within(path->path, STR("/dev"));
        if (path->writable && !private && lies_in(real, path->path.ptr))
            return true;
    }
    return false;
}

static void on_link(void *context, const char *link, const char *target)
{
    (void)target;
    struct trust *trust = context;
    trust->writable |= is_writable(trust->mirrors, link);
}

static bool may_be_written(const struct mirrors *mirrors, const char *path)
{
    struct trust trust = {mirrors, false};
    struct pathwalk walk = {.on_link = on_link, .context = &trust};
    (void)pathwalk_from_here(&walk, path);
    return trust.writable || is_writable(mirrors, walk.real);
}

bool config_is_trusted(const struct mirrors *mirrors, const char *path)
{
    if (!may_be_written(mirrors, path))
        return true;
    policy_edit_note(mirrors->edit,
                     "%s chooses no host, since the sandbox can write it; allow the registry with "
                     "--allow, or move the file",
                     path);
    return false;
}

bool config_read(const struct mirrors *mirrors, const char *path, struct buf *text)
{
    struct stat st;
    struct err why;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || !config_is_trusted(mirrors, path))
        return false;
    if (!file_read(path, CONFIG_BYTES_MAX, text, &why)) {
        policy_edit_note(mirrors->edit, "%s; no host is taken from it", why.text);
        return false;
    }
    /* The clients take a lone CR for the end of a line. */
    for (char *c = buf_cstr(text); (c = strchr(c, '\r')); c++)
        if (c[1] != '\n')
            *c = '\n';
    return true;
}

bool config_ask(const struct mirrors *mirrors, const char *const *command, struct buf *answer)
{
    AUTO_BUF struct buf search = {0};
    for (struct str rest = str_from(getenv("PATH")), folder; str_next(&rest, ':', &folder);) {
        const char *name = arena_cstr(mirrors->edit->arena, folder);
        if (name[0] == '/' && !strstr(name, "/node_modules/") && !may_be_written(mirrors, name))
            buf_printf(&search, "%s:", name);
    }
    buf_add(&search, STR("/usr/bin"));
    const char *argv[COMMAND_WORDS_MAX] = {
        "/bin/sh", "-c", "export PATH=\"$0\"; cd / && exec \"$@\" 2>/dev/null", buf_cstr(&search)};
    memcpy((void *)(argv + 4), (const void *)command, cstr_list_count(command) * sizeof *command);
    return subprocess_run((char *const *)argv, STR(""), CONFIG_BYTES_MAX, answer);
}

/* ---- Syntax ---- */

struct parser {
    struct arena *arena;
    enum config_syntax syntax;
    struct str rest;
    struct config_setting setting;
    void (*take)(void *context, const struct config_setting *setting);
    void *context;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static struct str without_comment(struct str line)
{
    for (size_t i = 0; i < line.len; i++)
        if ((line.ptr[i] == '#' || line.ptr[i] == ';') && (!i || is_blank(line.ptr[i - 1])))
            return str_trim(str_head(line, i));
    return str_trim(line);
}

static bool goes_on(const struct parser *p, struct str value)
{
    if (!p->rest.len)
        return false;
    if (p->syntax == CONFIG_TOML)
        return str_starts(value, STR("[")) && !str_ends(value, STR("]"));
    /* Keys may be indented too, and have a blank or a '=' before any '/'. */
    struct str next = str_trim(str_head(p->rest, str_find(p->rest, '\n')));
    return p->syntax == CONFIG_INI && is_blank(p->rest.ptr[0]) &&
           !str_has(str_head(next, str_find(next, '/')), '=');
}

static struct str read_value(struct parser *p, struct str first)
{
    AUTO_BUF struct buf value = {0};
    buf_add(&value, str_trim(first));
    for (struct str line; goes_on(p, str_trim(buf_str(&value))) && str_next(&p->rest, '\n', &line);)
        buf_printf(&value, " %.*s", STR_ARG(without_comment(line)));
    return arena_str(p->arena, str_trim(buf_str(&value)));
}

static void take_members(struct parser *p)
{
    struct config_setting member = p->setting;
    struct str members = str_skip(str_head(member.value, str_find_last(member.value, '}')), 1);
    for (struct str pair, key; str_next(&members, ',', &pair);) {
        if (!str_cut(pair, '=', &key, &member.value))
            continue;
        member.key = str_from(
            arena_printf(p->arena, "%.*s.%.*s", STR_ARG(p->setting.key), STR_ARG(str_trim(key))));
        member.value = str_trim(member.value);
        p->take(p->context, &member);
    }
}

static void take_line(struct parser *p, struct str line)
{
    size_t end =
        size_min(str_find(line, '='), p->syntax == CONFIG_INI ? str_find(line, ':') : line.len);
    if (end == line.len)
        return;
    p->setting.key = arena_str(p->arena, str_trim(str_head(line, end)));
    p->setting.value = read_value(p, str_skip(line, end + 1));
    if (p->syntax == CONFIG_TOML && str_starts(p->setting.value, STR("{")))
        take_members(p);
    else
        p->take(p->context, &p->setting);
}

void config_parse(struct arena *arena, struct str text, enum config_syntax syntax,
                  void (*take)(void *context, const struct config_setting *setting), void *context)
{
    struct parser p = {arena, syntax, text, .take = take, .context = context};
    (void)str_consume(&p.rest, STR("\xef\xbb\xbf"));
    for (struct str line; str_next(&p.rest, '\n', &line);) {
        line = without_comment(line);
        if (!str_starts(line, STR("["))) {
            take_line(&p, line);
            continue;
        }
        p.setting.section = arena_str(arena, line);
        p.setting.instance = str_starts(line, STR("[[")) ? p.rest.len + 1 : 0;
    }
}
