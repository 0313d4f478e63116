/* Reads filesystem_policy, and works out the paths that a sandbox gets. */
#include "policy/files.h"

#include "base/pathname.h"
#include "policy/credentials.h"
#include "policy/load.h"

enum { PATH_BYTES_MAX = 4096, PATHS_MAX = 256, DENIED_MAX = 4096 };

static const struct standard_path {
    struct str path;
    bool writable;
    bool in_default;  /* without a filesystem_policy */
    bool in_baseline; /* with any network rule */
} standard_paths[] = {
    {STR_INIT("/bin"), false, true, false},        {STR_INIT("/usr"), false, true, true},
    {STR_INIT("/lib"), false, true, true},         {STR_INIT("/proc"), false, true, true},
    {STR_INIT("/dev/urandom"), false, true, true}, {STR_INIT("/etc"), false, true, true},
    {STR_INIT("/var/log"), false, true, true},     {STR_INIT("/app"), false, false, true},
    {STR_INIT("/tmp"), true, true, true},          {STR_INIT("/dev/null"), true, true, true},
};

/* Nothing but a listing makes the host's /tmp writable. */
static bool is_hosts_tmp(const struct policy_filesystem *files, const struct standard_path *path)
{
    return files->host_tmp && str_eq(path->path, STR("/tmp"));
}

static bool check_path(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct str *path = value;
    if (path->len > PATH_BYTES_MAX)
        return schema_fail(reader, node->at, "this path is longer than %d bytes; shorten it",
                           PATH_BYTES_MAX);
    if (!str_starts(*path, STR("/")))
        return schema_fail(reader, node->at,
                           "'%.200s' is not absolute; write it in full from '/', "
                           "with no '~' or variable",
                           path->ptr);
    if (str_contains(*path, STR("/../")) || str_ends(*path, STR("/..")))
        return schema_fail(reader, node->at, "'%.200s' has a '..' part; write where it leads",
                           path->ptr);
    return true;
}

static bool check_writable(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    if (!check_path(reader, node, value))
        return false;
    return strcmp(pathname_tidy(reader->arena, *(struct str *)value), "/") != 0 ||
           schema_fail(reader, node->at, "'/' cannot be writable; list the folders that need it");
}

/* What pasting leaves around a name. To deny such a name would protect nothing. */
static bool has_stray_edge(struct str text)
{
    static const char *const strays[] = {" ",      "\u00a0", "\u200b", "\ufeff",
                                         "\u2018", "\u2019", "\u201c", "\u201d"};
    for (size_t i = 0; i < ARRAY_LEN(strays); i++) {
        struct str stray = str_from(strays[i]);
        bool escaped = str_ends(str_head(text, text.len - stray.len), STR("\\"));
        if (str_starts(text, stray) || (str_ends(text, stray) && !escaped))
            return true;
    }
    return false;
}

/* A real name may have these too. */
static const char *likely_slip(struct str text)
{
    if (str_contains(text, STR(", ")))
        return "give each path an entry of its own";
    if (str_contains(text, STR("/$")) || str_starts(text, STR("%")))
        return "variables are not expanded";
    for (size_t i = 0; i + 1 < text.len; i++)
        if (text.ptr[i] == '\\' && (ascii_is_alnum(text.ptr[++i]) || text.ptr[i] == '.'))
            return "folders are separated by '/'";
    return NULL;
}

static bool check_denied(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct str *text = value;
    AUTO_ARENA struct arena scratch = {0};
    struct file_pattern pattern;
    struct err why;
    if (text->len > PATH_BYTES_MAX)
        return check_path(reader, node, value);
    if (has_stray_edge(*text))
        return schema_fail(reader, node->at,
                           "'%.200s' starts or ends with a space, a curly quote or an invisible "
                           "character; remove it, or put '\\' before it",
                           text->ptr);
    if (likely_slip(*text))
        schema_warn(reader, node->at, "'%.200s' denies only that very name; %s", text->ptr,
                    likely_slip(*text));
    return file_pattern_parse(&scratch, *text, &pattern, &why) ||
           schema_fail(reader, node->at,
                       "cannot deny '%.*s': %s; write a path or glob from '/', '~/' or the work "
                       "directory",
                       STR_ARG(str_head(*text, 200)), why.text);
}

static bool check_group(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct str *name = value;
    return credential_group_exists(*name) ||
           schema_fail(reader, node->at, "'%.*s' is no credential group; choose from %s",
                       STR_ARG(str_head(*name, 80)), credential_group_names(reader->arena));
}

bool texts_have(struct texts texts, struct str text)
{
    FOR_EACH(item, texts)
        if (str_eq(*item, text))
            return true;
    return false;
}

void texts_add(struct arena *arena, struct texts *texts, struct str text)
{
    if (texts_have(*texts, text))
        return;
    struct str *items = arena_alloc(arena, texts->count + 1, sizeof *items);
    for (size_t i = 0; i < texts->count; i++)
        items[i] = texts->items[i];
    items[texts->count++] = arena_str(arena, text);
    texts->items = items;
}

static void list_default(struct arena *arena, struct policy_filesystem *files)
{
    files->include_workdir = true;
    for (size_t i = 0; i < ARRAY_LEN(standard_paths); i++) {
        const struct standard_path *path = &standard_paths[i];
        if (path->in_default && !is_hosts_tmp(files, path))
            texts_add(arena, path->writable ? &files->read_write : &files->read_only, path->path);
    }
}

void filesystem_spell_out(struct arena *arena, struct policy_filesystem *files)
{
    if (!files->at.line)
        list_default(arena, files);
    files->at.line = files->at.line ?: 1;
}

static bool finish_files(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_filesystem *files = value;
    /* To deny or grant one thing is not to give up all the rest. */
    if (node->count && !doc_get(node, "include_workdir") && !doc_get(node, "read_only") &&
        !doc_get(node, "read_write"))
        list_default(reader->arena, files);
    if (files->deny_read.count + files->deny_write.count > DENIED_MAX)
        return schema_fail(reader, node->key_at,
                           "more than %d deny entries; use globs, or deny whole folders",
                           DENIED_MAX);
    return files->read_only.count + files->read_write.count <= PATHS_MAX ||
           schema_fail(reader, node->key_at, "more than %d paths; list the folders that hold them",
                       PATHS_MAX);
}

static const struct schema_type readable_type = {.kind = SCHEMA_TEXT, .after = check_path};
static const struct schema_type readable_list_type = {LIST_OF(readable_type)};
static const struct schema_type writable_type = {.kind = SCHEMA_TEXT, .after = check_writable};
static const struct schema_type writable_list_type = {LIST_OF(writable_type)};
static const struct schema_type denied_type = {.kind = SCHEMA_TEXT, .after = check_denied};
static const struct schema_type denied_list_type = {LIST_OF(denied_type)};
static const struct schema_type group_type = {.kind = SCHEMA_TEXT, .after = check_group};
static const struct schema_type group_list_type = {LIST_OF(group_type)};

static const struct schema_field filesystem_fields[] = {
    FIELD(policy_filesystem, include_workdir, schema_flag, FIELD_SHOWN),
    FIELD(policy_filesystem, read_only, readable_list_type, 0),
    FIELD(policy_filesystem, read_write, writable_list_type, 0),
    FIELD(policy_filesystem, deny_read, denied_list_type, 0),
    FIELD(policy_filesystem, deny_write, denied_list_type, 0),
    FIELD(policy_filesystem, grant, group_list_type, 0),
    FIELD(policy_filesystem, host_tmp, schema_flag, 0),
    FIELD(policy_filesystem, host_home, schema_flag, 0),
    {0},
};
const struct schema_type filesystem_type = {OBJECT_OF(policy_filesystem, filesystem_fields),
                                            .after = finish_files};

/* The first mention of a path stands. */
static void add_path(struct policy_path *paths, size_t *count, struct policy_path path)
{
    for (size_t i = 0; i < *count; i++)
        if (str_eq(paths[i].path, path.path))
            return;
    paths[(*count)++] = path;
}

void list_effective_paths(struct arena *arena, struct policy *policy)
{
    const struct policy_filesystem *files = &policy->filesystem;
    size_t most = files->read_write.count + files->read_only.count + ARRAY_LEN(standard_paths);
    struct policy_path *paths = arena_alloc(arena, most, sizeof *paths);
    size_t *count = &policy->paths.count;
    FOR_EACH(path, files->read_write)
        add_path(paths, count,
                 (struct policy_path){str_from(pathname_tidy(arena, *path)), true, false});
    FOR_EACH(path, files->read_only)
        add_path(paths, count,
                 (struct policy_path){str_from(pathname_tidy(arena, *path)), false, false});
    for (size_t i = 0; i < ARRAY_LEN(standard_paths); i++) {
        const struct standard_path *path = &standard_paths[i];
        if (is_hosts_tmp(files, path))
            continue;
        if ((path->in_default && !files->at.line) || (path->in_baseline && policy->rules.count))
            add_path(paths, count, (struct policy_path){path->path, path->writable, true});
    }
    policy->paths.items = paths;
}
