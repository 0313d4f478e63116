#include "drivers/git/keys.h"

static const struct section {
    const char *name, *keys;
    bool named; /* as in [remote "origin"] */
} sections[] = {
    {"branch", "autosetupmerge|autosetuprebase|sort", false},
    {"branch",
     "remote|pushremote|merge|rebase|description|gh-merge-base|vscode-merge-base|"
     "github-pr-owner-number",
     true},
    {"checkout", "defaultremote|guess", false},
    {"color", "ui|branch|diff|status|grep", false},
    {"commit", "gpgsign|verbose|cleanup", false},
    {"core",
     "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|"
     "precomposeunicode|autocrlf|eol|safecrlf|quotepath|abbrev|whitespace|commentchar|compression|"
     "sparsecheckout|sparsecheckoutcone|untrackedcache|splitindex|preloadindex|commitgraph|"
     "multipackindex|longpaths|worktree",
     false},
    {"diff", "algorithm|renames|colormoved|context|mnemonicprefix|noprefix", false},
    {"extensions", "objectformat|refstorage|worktreeconfig|relativeworktrees", false},
    {"feature", "manyfiles", false},
    {"fetch", "prune|prunetags|parallel|writecommitgraph", false},
    {"gc", "auto|autodetach|autopacklimit|packrefs", false},
    {"index", "version|sparse|skiphash", false},
    {"init", "defaultbranch", false},
    {"lfs", "repositoryformatversion", false},
    {"lfs", "access|locksverify", true},
    {"log", "date|decorate|follow", false},
    {"maintenance", "auto", false},
    {"merge", "ff|conflictstyle|renames|autostash|log", false},
    {"pull", "rebase|ff", false},
    {"push", "default|autosetupremote|followtags", false},
    {"rebase", "autosquash|autostash|updaterefs", false},
    {"remote", "pushdefault", false},
    {"remote",
     "url|pushurl|fetch|push|tagopt|prune|prunetags|mirror|promisor|partialclonefilter|"
     "skipdefaultupdate|gh-resolved",
     true},
    {"rerere", "enabled|autoupdate", false},
    {"status", "short|branch|showuntrackedfiles", false},
    {"submodule", "active", false},
    {"submodule", "url|active|branch|ignore|update|shallow", true},
    {"tag", "gpgsign|sort", false},
    {"user", "name|email|useconfigonly", false},
};

static bool is_listed(struct str section, bool named, struct str name)
{
    if (!named && str_eq(section, STR("advice")))
        return true;
    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        if (named == sections[i].named && str_eq(section, str_from(sections[i].name)))
            return str_choice(sections[i].keys, name) >= 0;
    return false;
}

/* Another scheme, or "name::", has git run a helper of that name. */
static enum git_verdict judge_url(struct str url)
{
    struct str before, after;
    if (!url.len || str_has(url, '\n') || url.ptr[0] == '-')
        return GIT_KEY_REFUSED;
    if (!str_cut(url, ':', &before, &after) || str_has(before, '/') ||
        str_starts(url, STR("file://")))
        return GIT_KEY_LOCAL_REMOTE;
    bool server =
        str_consume(&after, STR("//"))
            ? str_choice("https|http|ssh|git", before) >= 0 && after.len && after.ptr[0] != '-'
            : before.len && str_consists_of(before, "@._-") && !str_starts(after, STR(":"));
    return server ? GIT_KEY_HARMLESS : GIT_KEY_REFUSED;
}

static bool chooses_remote(struct str key)
{
    return str_choice("remote|pushremote|pushdefault",
                      str_skip(key, str_find_last(key, '.') + 1)) >= 0;
}

bool git_key_names_remote(const struct git_setting *setting)
{
    struct str key = setting->key, value = str_from(setting->value);
    return (str_starts(key, STR("branch.")) || str_starts(key, STR("remote."))) &&
           chooses_remote(key) && value.len && value.ptr[0] != '-' &&
           str_consists_of(value, "._-") && str_choice(".|..", value) < 0;
}

enum git_verdict git_key_judge(const struct git_setting *setting, bool removed)
{
    struct str key = setting->key, value = str_from(setting->value);
    size_t first = str_find(key, '.'), last = str_find_last(key, '.');
    struct str name = str_skip(key, last + 1);
    if (!is_listed(str_head(key, first), first != last, name))
        return GIT_KEY_REFUSED;
    if (str_eq(name, STR("worktree")))
        return GIT_KEY_WORK_TREE;
    if (removed)
        return GIT_KEY_HARMLESS;
    if (str_eq(name, STR("update")))
        return str_choice("checkout|rebase|merge|none", value) >= 0 ? GIT_KEY_HARMLESS
                                                                    : GIT_KEY_REFUSED;
    if (git_key_names_remote(setting) || (chooses_remote(key) && str_eq(value, STR("."))))
        return GIT_KEY_HARMLESS;
    return chooses_remote(key) || str_choice("url|pushurl", name) >= 0 ? judge_url(value)
                                                                       : GIT_KEY_HARMLESS;
}

bool git_is_own_strategy(struct str name)
{
    return str_choice("ort|recursive|resolve|octopus|ours|subtree", name) >= 0;
}
