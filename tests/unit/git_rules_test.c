#include "drivers/git/keys.h"
#include "drivers/git/layout.h"
#include "drivers/git/packed_refs.h"
#include "drivers/git/scope.h"
#include "tests/unit/check.h"

static enum git_verdict judge(const char *key, const char *value)
{
    return git_key_judge(&(struct git_setting){.key = str_from(key), .value = value}, false);
}

TEST(only_listed_keys_are_harmless)
{
    CHECK_INT(judge("user.name", "x"), GIT_KEY_HARMLESS);
    CHECK_INT(judge("branch.fix/a.b.remote", "origin"), GIT_KEY_HARMLESS);
    CHECK_INT(judge("submodule.a.update", "rebase"), GIT_KEY_HARMLESS);
    static const char *const keys[] = {
        "core.fsmonitor", "core.sshcommand",       "user.x.name",  "remote.url",
        "alias.name",     "remote.a.uploadpack",   "remote.a.vcs", "submodule.a.update",
        "pull.twohead",   "branch.a.mergeoptions", "gpg.program",  "diff.a.textconv",
    };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        CHECK_INT(judge(keys[i], "!x"), GIT_KEY_REFUSED);
}

TEST(a_remote_is_a_server_a_path_or_a_program)
{
    static const char *const urls[][6] = {
        [GIT_KEY_HARMLESS] = {"https://example.com/a", "git@example.com:a/b", "host:/a"},
        [GIT_KEY_REFUSED] = {"ext::x", "helper://x", "-oProxyCommand=x:a", "ssh://-o/x", ""},
        [GIT_KEY_LOCAL_REMOTE] = {"../a", "file:///a", "git@folder/a:b", "plain"},
    };
    for (size_t verdict = 0; verdict < ARRAY_LEN(urls); verdict++)
        for (const char *const *url = urls[verdict]; *url; url++)
            CHECK_INT(judge("remote.a.url", *url), verdict);
    CHECK_INT(judge("branch.a.pushremote", "./folder"), GIT_KEY_LOCAL_REMOTE);
}

TEST(a_name_has_its_role_only_in_its_place)
{
    CHECK_INT(git_role_of(GIT_REPOSITORY, STR("commondir"), false), GIT_UNKNOWN);
    CHECK_INT(git_role_of(GIT_REPOSITORY, STR("CONFIG"), false), GIT_UNKNOWN);
    CHECK_INT(git_role_of(GIT_REPOSITORY, STR("config"), true), GIT_UNKNOWN);
    CHECK_INT(git_role_of(GIT_REPOSITORY, STR("ORIG_HEAD"), false), GIT_DATA);
    CHECK_INT(git_role_of(GIT_WORKTREE, STR("config"), false), GIT_UNKNOWN);
    CHECK_INT(git_role_of(GIT_MODULES, STR("config"), false), GIT_UNKNOWN);
    CHECK_INT(git_role_of(GIT_PROGRESS, STR("Strategy"), false), GIT_UNKNOWN);
}

TEST(a_todo_keeps_only_the_hosts_own_commands)
{
    AUTO_BUF struct buf out = {0};
    CHECK_INT(git_make_harmless(GIT_TODO, STR("pick 1 a\n x evil\nexec\tevil\n# b\nexec make"),
                                STR("exec make\n"), &out),
              GIT_CHANGED);
    CHECK_STR(buf_str(&out), "pick 1 a\n# b\nexec make\n");
}

TEST(other_checked_files_pass_whole_or_not_at_all)
{
    static const struct {
        enum git_role role;
        const char *good, *bad;
    } cases[] = {
        {GIT_HEAD, "0123456789012345678901234567890123456789\n", "0123\n"},
        {GIT_COMMONDIR, "../..\n", "../../x\n"},
        {GIT_STRATEGY, "ort\n", "ort/../x\n"},
        {GIT_PICK_OPTIONS, "[options]\nedit = true\n", "[Options] Strategy = x\n"},
        {GIT_APPLY_OPTIONS, " '--whitespace=fix'\n", " '--build-fake-ancestor=/x'\n"},
        {GIT_APPLY_OPTIONS, " '-C1' '-p2'\n", " '-C1'\t'--build-fake-ancestor=/x'\n"},
        {GIT_APPLY_OPTIONS, "", " '-p1'\n'--directory=..'\r'--unsafe-paths'\n"},
    };
    AUTO_BUF struct buf out = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK_INT(git_make_harmless(cases[i].role, str_from(cases[i].good), STR(""), &out),
                  GIT_KEPT);
        CHECK_INT(git_make_harmless(cases[i].role, str_from(cases[i].bad), STR(""), &out),
                  GIT_REFUSED);
    }
}

TEST(packed_refs_keep_the_changes_of_both_sides)
{
    AUTO_BUF struct buf out = {0};
    CHECK_INT(git_merge_packed_refs(STR("# pack-refs\n1 gone\n1 inner\n^9\n1 host\n1 both\n"),
                                    STR("2 inner\n1 host\n2 both\n2 new\n"),
                                    STR("1 gone\n1 inner\n3 host\n3 both\n"), &out),
              1);
    static const char *const lines[] = {"2 inner\n", "3 host\n", "3 both\n", "2 new\n",
                                        "2 refs/rescued/2\n"};
    size_t length = 0;
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        CHECK(str_contains(buf_str(&out), str_from(lines[i])));
        length += strlen(lines[i]);
    }
    CHECK_INT(out.len, length);
}

TEST(a_path_may_climb_only_before_its_first_name)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(str_from(git_join(&arena, "/a/b", STR("./../c//d/"))), "/a/c/d");
    CHECK_STR(str_from(git_join(&arena, "/a", STR("../../.."))), "/");
    CHECK(!git_join(&arena, "/a/b", STR("link/../c")));
}
