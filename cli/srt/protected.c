#include "cli/srt/setup.h"

#include "base/file.h"
#include "base/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES \
    ".bashrc|.bash_profile|.zshrc|.zprofile|.profile|.gitconfig|.gitmodules|.ripgreprc|.mcp.json"
#define FOLDERS ".vscode|.idea"
#define AGENT_FOLDER ".claude"
#define IN_AGENT_FOLDER "commands|agents"
#define IN_GIT_FOLDER "hooks|config|commondir"

struct search {
    struct arena *arena;
    struct names writable;
    struct names *out;
    struct buf path;
    size_t cwd_length;
};

static void add(struct search *search, const char *folder, struct str name)
{
    const char *path = arena_printf(search->arena, "%.*s/%s%.*s", STR_ARG(buf_str(&search->path)),
                                    folder, STR_ARG(name));
    names_add(search->arena, search->out, str_from(path));
}

static void add_each(struct search *search, const char *folder, struct str names)
{
    for (struct str name; str_next(&names, '|', &name);)
        add(search, folder, name);
}

/* The folder being listed. */
struct level {
    struct search *search;
    int folder;
    unsigned depth;
};

static bool is_folder(int parent, const char *name, unsigned type)
{
    struct stat st;
    if (type != DT_UNKNOWN)
        return type == DT_DIR;
    return fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

/* Every sandbox guards the repository at the top of a writable folder, in a way that lets git save
 * its settings. One further down it would only clean up after. */
static void take_repository(struct search *search)
{
    struct str folder = buf_str(&search->path);
    if (folder.len == search->cwd_length)
        return;
    FOR_EACH(path, search->writable)
        if (str_eq(*path, folder))
            return;
    add_each(search, ".git/", STR(IN_GIT_FOLDER));
}

/* True if there is nothing more to look for under that name. */
static bool take_name(struct search *search, struct str name, bool folders_count)
{
    if (str_choice(FILES, name) >= 0 || (folders_count && str_choice(FOLDERS, name) >= 0)) {
        add(search, "", name);
        return true;
    }
    if (folders_count && str_eq(name, STR(AGENT_FOLDER)))
        add_each(search, AGENT_FOLDER "/", STR(IN_AGENT_FOLDER));
    return str_eq(name, STR(".git"));
}

static void search_folder(struct search *search, int parent, const char *name, unsigned depth);

static void visit(void *context, const char *name, unsigned type)
{
    const struct level *level = context;
    struct search *search = level->search;
    unsigned depth = level->depth;
    if (depth > 1 && strcmp(name, ".git") == 0 && is_folder(level->folder, name, type))
        take_repository(search);
    if ((name[0] == '.' && take_name(search, str_from(name), depth > 1)) || depth == 1 ||
        !is_folder(level->folder, name, type) || strcmp(name, "node_modules") == 0)
        return;
    size_t length = search->path.len;
    buf_add_char(&search->path, '/');
    buf_add(&search->path, str_from(name));
    search_folder(search, level->folder, name, depth - 1);
    search->path.len = length;
}

static void search_folder(struct search *search, int parent, const char *name, unsigned depth)
{
    AUTO_CLOSE int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        /* An earlier run could have closed it, to open it again once the search is over. */
        if (errno != ENOENT && errno != ENOTDIR)
            add(search, "", STR(""));
        return;
    }
    folder_visit(folder, visit, &(struct level){search, folder, depth});
}

void srt_find_protected(const struct srt_setup *setup, struct names writable, struct names *out)
{
    struct search search = {.arena = setup->arena, .writable = writable, .out = out};
    buf_add(&search.path, str_from(setup->cwd[1] ? setup->cwd : ""));
    search.cwd_length = search.path.len;
    add_each(&search, "", STR(FILES "|" FOLDERS));
    add_each(&search, AGENT_FOLDER "/", STR(IN_AGENT_FOLDER));
    if (setup->settings.search_depth > 1)
        search_folder(&search, AT_FDCWD, ".", setup->settings.search_depth);
    buf_free(&search.path);
}
