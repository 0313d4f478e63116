#include "base/pathwalk.h"
#include "drivers/spec.h"
#include "policy/credentials.h"
#include "policy/edit.h"
#include "policy/files.h"
#include "policy/print.h"
#include "tests/unit/prove_support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct arena memory;
static struct spec spec;
static struct err why;

static const char *at(const char *name)
{
    return arena_printf(&memory, "%s/%s", check_tmpdir(), name);
}

/* A name that ends in '/' is a folder. */
static void make(const char *name)
{
    struct str path = str_from(at(name));
    CHECK(dir_create(arena_cstr(&memory, str_head(path, str_find_last(path, '/'))), 0755, &why));
    if (!str_ends(path, STR("/")))
        CHECK(close(open(path.ptr, O_WRONLY | O_CREAT | O_CLOEXEC, 0644)) == 0);
}

static void make_all(const char *const *names)
{
    CHECK(setenv("HOME", at("home"), 1) == 0 && setenv("ULTARI_HOME", at("state"), 1) == 0);
    CHECK(chmod(check_tmpdir(), 0755) == 0);
    for (; *names; names++)
        make(*names);
}
#define MAKE(...) make_all((const char *const[]){"home/", "state/", "work/", __VA_ARGS__, NULL})

/* Each '@' stands for the test's folder. */
static bool plan(const char *lists)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("version: 1\nfilesystem_policy: {include_workdir: true, "));
    for (; *lists; lists++)
        buf_add(&text, *lists == '@' ? str_from(check_tmpdir()) : (struct str){lists, 1});
    buf_add_char(&text, '}');
    AUTO_POLICY const struct policy *policy = NULL;
    return policy_parse("test.yaml", buf_str(&text), &policy, &why) &&
           spec_plan(&(struct spec_request){.policy = policy, .workdir = at("work")}, &memory,
                     &spec, &why);
}

enum { NONE, READ, WRITE };

static int access_to(const char *name)
{
    struct spec_verdict read = spec_explain(&spec, &memory, at(name), false);
    return read.own ? NONE : read.allowed + spec_explain(&spec, &memory, at(name), true).allowed;
}

static const char *cause_of(const char *name)
{
    return spec_explain(&spec, &memory, at(name), true).cause;
}

TEST(each_group_is_hidden_until_it_is_granted)
{
    MAKE("home/notes");
    for (const struct credential_place *p = credential_places; p->group; p++)
        make(arena_printf(&memory, "home/%s%s", p->name, p->folder ? "/" : ""));
    for (struct str groups = str_from(credential_group_names(&memory)), group;
         str_next(&groups, ',', &group);) {
        group = str_trim(group);
        CHECK(plan(arena_printf(&memory, "read_write: [@/home], host_home: true, grant: [%.*s]",
                                STR_ARG(group))));
        CHECK_INT(access_to("home/notes"), WRITE);
        for (const struct credential_place *p = credential_places; p->group; p++)
            CHECK_INT(access_to(arena_printf(&memory, "home/%s", p->name)),
                      str_eq(group, str_from(p->group)) ? READ : NONE);
        for (const struct credential_place *p = startup_places; p->group; p++)
            CHECK_INT(access_to(arena_printf(&memory, "home/%s", p->name)), READ);
    }
}

TEST(variables_and_links_do_not_bring_credentials_out)
{
    MAKE("xdg/gh/hosts.yml", "xdg/other", "k/a", "k/b", "k/c", "real/.ssh/config", "work/id",
         "work/npmrc", "work/bashrc", "cargo/credentials.toml", "cargo/bin/cargo");
    CHECK(rmdir(at("home")) == 0 && symlink("real", at("home")) == 0);
    CHECK(symlink("../../work/id", at("real/.ssh/id")) == 0);
    CHECK(symlink("../work/npmrc", at("real/.npmrc")) == 0);
    CHECK(symlink("../work/bashrc", at("real/.bashrc")) == 0);
    CHECK(setenv("XDG_CONFIG_HOME", at("xdg"), 1) == 0 && setenv("GNUPGHOME", "/", 1) == 0);
    CHECK(setenv("CARGO_HOME", at("cargo"), 1) == 0);
    CHECK(setenv("KUBECONFIG", arena_printf(&memory, "%s:../k/b", at("k/a")), 1) == 0);
    CHECK(plan("read_only: [@]"));
    static const char *const hidden[] = {
        "xdg/gh/hosts.yml",       "k/a",   "k/b",     "home/.ssh/config",
        "real/.ssh/config",       "state", "work/id", "work/npmrc",
        "cargo/credentials.toml",
    };
    for (size_t i = 0; i < ARRAY_LEN(hidden); i++)
        CHECK_INT(access_to(hidden[i]), NONE);
    CHECK(access_to("xdg/other") && access_to("k/c") && access_to("cargo/bin/cargo"));
    CHECK_INT(access_to("work/bashrc"), READ);
    CHECK_CONTAINS(cause_of("work/id"), "--grant ssh");
    CHECK(plan("grant: [ssh]"));
    CHECK_INT(access_to("home/.ssh/id"), READ);
}

TEST(an_exact_path_opens_that_path_alone)
{
    MAKE("home/.aws/config", "home/.aws/credentials", "home/.kube/config", "home/.bashrc",
         "home/.profile", "other/.git/hooks/");
    CHECK(plan("host_home: true, read_only: [@/home/.aws/config, @/home/.kube], "
               "read_write: [@/home, @/home/.bashrc, @/state, @/other/.git/hooks]"));
    CHECK_INT(access_to("home/.aws/config"), READ);
    CHECK_INT(access_to("home/.aws/credentials"), NONE);
    CHECK_INT(access_to("home/.kube/config"), READ);
    CHECK_INT(access_to("home/.bashrc"), WRITE);
    CHECK_INT(access_to("home/.profile"), READ);
    CHECK_INT(access_to("state"), NONE);
    CHECK_INT(access_to("other/.git/hooks/pre-commit"), READ);
}

TEST(denials_agree_with_a_model)
{
    static const char *const names[] = {"t", "t/a", "t/a/b", "t/a/b/c", "t/a-b", "t/a/d"};
    MAKE("t/a/b/c/", "t/a-b/", "t/a/d/");
    for (int round = 0; round < 150; round++) {
        const char *lists[4] = {"@/missing, ", "", "", ""};
        bool in[ARRAY_LEN(names)][4];
        for (size_t i = 0; i < ARRAY_LEN(names); i++)
            for (size_t k = 0; k < 4; k++)
                if ((in[i][k] = check_random_below(k < 2 ? 3 : 6) == 0))
                    lists[k] = arena_printf(&memory, "%s@/%s, ", lists[k], names[i]);
        CHECK(plan(arena_printf(&memory,
                                "read_only: [%s], read_write: [%s], deny_read: [%s], "
                                "deny_write: [%s]",
                                lists[0], lists[1], lists[2], lists[3])));
        for (size_t i = 0; i < ARRAY_LEN(names); i++) {
            int nearest = NONE;
            bool fixed = false;
            for (size_t k = 0; k <= i; k++) {
                if (!path_in(at(names[i]), at(names[k])))
                    continue;
                nearest = in[k][2] ? NONE : in[k][1] ? WRITE : in[k][0] ? READ : nearest;
                fixed |= in[k][3];
            }
            CHECK_INT(access_to(names[i]), fixed && nearest ? READ : nearest);
        }
    }
}

TEST(globs_match_as_documented)
{
    MAKE("work/a.pem", "work/sub/.deep/b.pem", "work/a.key", "work/sub/b.key", "work/app/[id]/x",
         "work/st*r", "work/star", "work/out/x", "home/one/token", "elsewhere/token");
    CHECK(symlink("../elsewhere", at("home/two")) == 0);
    CHECK(plan("read_only: [@], deny_write: ['*.pem', './*.key', 'app/[id]', 'st\\*r', out/**], "
               "deny_read: ['~/*/token']"));
    static const char *const fixed[] = {"work/a.pem", "work/sub/.deep/b.pem",
                                        "work/a.key", "work/app/[id]/x",
                                        "work/st*r",  "work/out/new"};
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        CHECK_INT(access_to(fixed[i]), READ);
    CHECK(access_to("work/sub/b.key") == WRITE && access_to("work/star") == WRITE);
    CHECK(access_to("home/one/token") == NONE && access_to("elsewhere/token") == NONE);
    CHECK_CONTAINS(cause_of("work/a.pem"), "deny_write entry *.pem");
}

TEST(what_cannot_be_enforced_is_refused)
{
    MAKE("work/x");
    static const char *const cases[][2] = {
        {"deny_write: ['*.[pem']", "never closed"}, {"deny_read: ['']", "empty"},
        {"deny_read: [$HOME/x]", "variables"},      {"deny_read: ['!keep']", "mean nothing"},
        {"deny_read: [/a/../b]", "'..'"},           {"deny_read: [.]", "the work directory"},
        {"deny_read: [/proc/1]", "own /proc"},      {"grant: [shh]", "choose from ssh, aws"},
        {"read_write: [@/home]", "whole home"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(!plan(cases[i][0]));
        CHECK_CONTAINS(why.text, cases[i][1]);
    }
}

#define FILES(lists) "{version: 1, filesystem_policy: {" lists "}}"

static const struct policy *parse(struct str text)
{
    static const struct policy *kept[8];
    static size_t count;
    CHECK(policy_parse("", text, &kept[count], &why));
    return kept[count++];
}

TEST(denials_are_printed_and_hashed_and_fixed_for_a_sandbox)
{
    const struct policy *bare = parse(STR(FILES("grant: [ssh]")));
    const struct policy *strict = parse(STR(FILES("grant: [ssh], deny_write: ['*.pem']")));
    CHECK(strict->filesystem.include_workdir && strict->paths.count == bare->paths.count);
    CHECK(texts_have(strict->filesystem.read_only, STR("/usr")));
    const struct policy *again = parse(policy_yaml(strict, &memory));
    CHECK(strcmp(policy_hash(again).text, policy_hash(strict).text) == 0);
    CHECK(strcmp(policy_hash(bare).text, policy_hash(strict).text) != 0);
    CHECK(policy_check_static(strict, bare, &why) && !policy_check_static(bare, strict, &why));
    CHECK_CONTAINS(why.text, "deny_write entry *.pem");
}

TEST(the_prover_knows_denials_and_groups)
{
    static const char *const cases[][3] = {
        {"read_only: [/a]", "read_only: [/a], deny_read: [/a/b]", "filesystem read /a/b"},
        {"read_only: [/a], deny_read: [/a/b]", "read_only: [/a], deny_read: [/a/b/c]", "within"},
        {"read_only: [/a/b/c]", "read_only: [/a], deny_read: [/a/b]", "filesystem read /a/b/c"},
        {"read_only: [/a/b/c]", "read_only: [/a, /a/b/c], deny_read: [/a/b]", "within"},
        {"read_write: [/a/b/c]", "read_write: [/a/b/c], deny_write: [/a]", "write /a/b/c"},
        {"read_write: [/a], deny_write: [/a]", "read_only: [/a]", "within"},
        {"read_only: [/a/x.pem]", "read_only: [/a], deny_read: [/a/*.pem]", "read /a/x.pem"},
        {"read_only: [/a/b], deny_read: [/a]", "read_only: [/a], deny_read: [/a/b/*.pem]",
         "unsupported"},
        {"read_write: [/a]", "read_write: [/a], deny_write: ['*.pem']", "unsupported"},
        {"read_only: [/a/b], deny_read: [~/x]", "read_only: [/a], deny_read: [~/x]", "unsupported"},
        {"read_only: [/], grant: [ssh]", "read_only: [/]", "read ~/.ssh"},
        {"read_only: [/home/me/.aws]", "read_only: [/home]", "read /home/me/.aws"},
        {"read_only: [/], host_tmp: true", "read_only: [/]", "read /tmp"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *candidate = arena_printf(&memory, FILES("%s"), cases[i][0]);
        CHECK_CONTAINS(proved(candidate, arena_printf(&memory, FILES("%s"), cases[i][1])),
                       cases[i][2]);
        CHECK_STR(proved(candidate, candidate), "within_boundary");
    }
}
