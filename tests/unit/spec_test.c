#include "base/pathwalk.h"
#include "drivers/spec.h"
#include "policy/policy.h"
#include "tests/unit/check.h"

#include <sys/stat.h>
#include <unistd.h>

static struct arena arena;
static struct spec spec;
static struct err err;

static const char *at(const char *name)
{
    return arena_printf(&arena, "%s/%s", check_tmpdir(), name);
}

static void make_folders(const char *const *names)
{
    CHECK(setenv("HOME", at("home"), 1) == 0 && setenv("ULTARI_HOME", at("state"), 1) == 0);
    CHECK(chmod(check_tmpdir(), 0755) == 0);
    for (; *names; names++)
        CHECK(dir_create(at(*names), 0755, &err));
}
#define FOLDERS(...) make_folders((const char *const[]){"home", "state", __VA_ARGS__, NULL})

static bool plan(const char *workdir, const char *read_only, const char *read_write)
{
    const char *text = arena_printf(&arena,
                                    "version: 1\nfilesystem_policy: {include_workdir: true, "
                                    "read_only: [%s], read_write: [%s]}\n",
                                    read_only, read_write);
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_parse("test.yaml", str_from(text), &policy, &err))
        FAIL("%s", err.text);
    struct spec_request request = {.policy = policy, .workdir = workdir};
    return spec_plan(&request, &arena, &spec, &err);
}

/* The entry that decides what is at a path. */
static const struct spec_entry *nearest(const char *path)
{
    const struct spec_entry *found = NULL;
    for (size_t i = 0; i < spec.entry_count; i++)
        if (path_in(path, spec.entries[i].path))
            found = &spec.entries[i];
    return found;
}

static bool is_visible(const char *path)
{
    const struct spec_entry *entry = nearest(path);
    return entry && (entry->kind == SPEC_SHARED || entry->kind == SPEC_PROTECTED);
}

TEST(refuses_unsafe_work_directories)
{
    FOLDERS("home/.ssh/keys", "home/.config/gh", "state/logs");
    const char *const cases[][2] = {
        {"/", "whole file system"},
        {"/etc", "accounts"},
        {"/tmp", ""},
        {"/proc/sys", "system folder"},
        {at("home"), "is your whole home"},
        {check_tmpdir(), "holds your whole home"},
        {at("home/.ssh/keys"), "lies in the credential folder"},
        {at("home/.config"), "holds the credential folder"},
        {at("state/logs"), "lies in Ultari's state"},
        {at("absent"), "No such file"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(!plan(cases[i][0], "", ""));
        CHECK_CONTAINS(err.text, cases[i][1]);
    }
}

TEST(the_nearest_listing_decides)
{
    static const char *const names[] = {"t", "t/a", "t/a/b", "t/a/b/c", "t/a-b", "t/a/d"};
    FOLDERS("t/a/b/c", "t/a-b", "t/a/d");
    for (int round = 0; round < 200; round++) {
        enum { UNLISTED, READ, WRITE, CHOICES };
        size_t listed[ARRAY_LEN(names)];
        const char *lists[CHOICES] = {"", "", ""};
        for (size_t i = 0; i < ARRAY_LEN(names); i++) {
            listed[i] = check_random_below(CHOICES);
            lists[listed[i]] = arena_printf(&arena, "%s%s, ", lists[listed[i]], at(names[i]));
        }
        CHECK(plan(NULL, lists[READ], lists[WRITE]));
        for (size_t i = 0; i < ARRAY_LEN(names); i++) {
            size_t expected = UNLISTED;
            for (size_t k = 0; k <= i; k++)
                if (listed[k] != UNLISTED && path_in(at(names[i]), at(names[k])))
                    expected = listed[k];
            CHECK_INT(is_visible(at(names[i])), expected != UNLISTED);
            if (expected != UNLISTED)
                CHECK_INT(nearest(at(names[i]))->writable, expected == WRITE);
        }
    }
}

TEST(a_planted_link_shares_nothing_and_spoils_nothing)
{
    FOLDERS("work", "elsewhere", "data");
    CHECK(symlink(at("elsewhere"), at("work/cache")) == 0 && symlink("/", at("work/out")) == 0);
    CHECK(symlink("data", at("alias")) == 0);
    const char *writable = arena_printf(&arena, "%s, %s", at("work/cache"), at("work/out"));
    CHECK(plan(at("work"), at("alias"), writable));
    CHECK(!is_visible(at("elsewhere")) && is_visible(at("data")));
    CHECK_INT(spec.warning_count, 2);
    CHECK_CONTAINS(spec.warnings[0].text, "a link that a sandbox can write");
}

TEST(only_an_exact_listing_opens_credentials)
{
    FOLDERS("home/.ssh", "home/.aws");
    CHECK(symlink(at("home/.ssh"), at("alias")) == 0);
    const char *listed = arena_printf(&arena, "%s, %s, %s, %s", check_tmpdir(), at("home/.aws"),
                                      at("alias"), at("state"));
    CHECK(plan(NULL, listed, ""));
    CHECK(is_visible(at("home")) && is_visible(at("home/.aws")));
    CHECK(!is_visible(at("home/.ssh")) && !is_visible(at("state")));
}

TEST(nothing_opens_git_hooks)
{
    FOLDERS("work/.git/hooks/sub");
    const char *listed =
        arena_printf(&arena, "%s, %s", at("work/.git/hooks"), at("work/.git/hooks/sub"));
    CHECK(plan(at("work"), "", listed));
    CHECK_INT(nearest(at("work/.git/hooks/sub"))->kind, SPEC_PROTECTED);
}
