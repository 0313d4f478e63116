#include "drivers/git_controls.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { CONFIG_MAX = 64 << 10, SAMPLES_MAX = 256 };

static const struct section {
    const char *name, *keys;
    bool named; /* as in [remote "origin"] */
} sections[] = {
    {"core",
     "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode",
     false},
    {"extensions", "objectformat|refstorage", false},
    {"user", "name|email", false},
    {"remote", "url|fetch|tagOpt", true},
    {"branch", "remote|merge", true},
};

static const struct section *find_section(struct str header)
{
    struct str name, quoted;
    if (!str_consume(&header, STR("[")) || !str_ends(header, STR("]")))
        return NULL;
    bool named = str_cut(str_head(header, header.len - 1), ' ', &name, &quoted);
    if (named && !(str_consume(&quoted, STR("\"")) && str_find(quoted, '"') + 1 == quoted.len))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        if (named == sections[i].named && str_eq(name, str_from(sections[i].name)))
            return &sections[i];
    return NULL;
}

/* Not a path, whose own hooks a push would run, nor a helper program. */
static bool is_server(struct str url)
{
    return str_starts(url, STR("https://")) || str_starts(url, STR("http://")) ||
           str_starts(url, STR("ssh://")) ||
           (str_starts(url, STR("git@")) && str_find(url, ':') < str_find(url, '/') &&
            !str_has(url, '"') && !str_has(url, '#') && !str_has(url, ';'));
}

static bool is_harmless_setting(const struct section *section, struct str line)
{
    struct str key, value;
    if (!section || !str_cut(line, '=', &key, &value))
        return false;
    key = str_trim(key);
    value = str_trim(value);
    if (str_choice(section->keys, key) < 0)
        return false;
    if (str_eq(key, STR("remote")))
        return str_choice("origin|upstream|.", value) >= 0;
    return !str_eq(key, STR("url")) || is_server(value);
}

bool git_config_is_harmless(struct str text)
{
    /* With these, git could see other lines than we do. */
    if (str_has(text, '\\') || str_has(text, '\r') || str_has(text, '\0'))
        return false;
    const struct section *section = NULL;
    for (struct str line; str_next(&text, '\n', &line);) {
        line = str_trim(line);
        if (str_starts(line, STR("[")) ? !(section = find_section(line))
                                       : line.len && !is_harmless_setting(section, line))
            return false;
    }
    return true;
}

static bool holds_only_samples(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry;
    errno = 0;
    for (int count = 0; (entry = readdir(folder)) && count < SAMPLES_MAX; count++) {
        struct str name = str_from(entry->d_name);
        if (!str_ends(name, STR(".sample")) && str_choice(".|..", name) < 0)
            break;
    }
    bool all = !entry && !errno;
    closedir(folder);
    return all;
}

bool git_control_is_harmless(const char *path, int fd)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return false;
    if (str_ends(str_from(path), STR("/.git/hooks")))
        return S_ISDIR(st.st_mode) && holds_only_samples(fd_name(fd).text);
    /* A second name would be a way to change it in a later run. */
    if (!str_ends(str_from(path), STR("/.git/config")) || !S_ISREG(st.st_mode) || st.st_nlink > 1)
        return false;
    /* A lease on the file must not hold up the caller. */
    AUTO_CLOSE int config = open(fd_name(fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    return config >= 0 && fd_read_all(config, CONFIG_MAX, &text) &&
           git_config_is_harmless(buf_str(&text));
}
