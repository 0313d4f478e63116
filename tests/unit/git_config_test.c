#include "drivers/git/config.h"
#include "drivers/git/remotes.h"

#include "tests/unit/check.h"

TEST(values_read_as_git_reads_them)
{
    AUTO_ARENA struct arena arena = {0};
    struct git_config config;
    CHECK(
        git_config_parse(&arena,
                         STR("\xef\xbb\xbf# a comment\r\n[User] Name = \" A\"  B\\\"\\\n C ; x\r\n"
                             "[remote \"Or\\\"ig\"]\n\turl=a#b\n[old.Style]\nkey = 1\nkey = 2"),
                         &config));
    CHECK_STR(str_from(git_config_get(&config, "user.name")), " A  B\" C");
    CHECK_STR(str_from(git_config_get(&config, "remote.Or\"ig.url")), "a");
    CHECK_STR(str_from(git_config_get(&config, "old.style.key")), "2");
    CHECK(!git_config_get(&config, "user.email"));
}

TEST(what_git_would_not_read_is_refused)
{
    static const char *const texts[] = {
        "name = x\n",   "[a]\nb = \"x\n", "[a]\nb = \\x\n", "[a\nb = 1\n",         "[]\n",
        "[a \"b\nc\"]", "[a]\n1b = 1\n",  "[a]\nb c = 1\n", "[a]\nb = 1\rc = 2\n",
    };
    AUTO_ARENA struct arena arena = {0};
    struct git_config config;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        CHECK(!git_config_parse(&arena, str_from(texts[i]), &config));
}

static bool allows(void *context, const struct git_setting *setting, bool removed)
{
    (void)context, (void)removed;
    return !str_starts(setting->key, STR("bad."));
}

static void refused(void *out, struct str key)
{
    buf_printf(out, "!%.*s\n", STR_ARG(key));
}

/* The refused keys, then the result. */
static struct str merge(struct arena *arena, const char *before, const char *after,
                        const char *onto)
{
    struct git_config configs[3];
    const char *const texts[] = {before, after, onto};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (!git_config_parse(arena, str_from(texts[i]), &configs[i]))
            return STR("unreadable");
    AUTO_BUF struct buf out = {0};
    git_remotes_merge(&configs[0], &configs[1], &configs[2],
                      &(struct git_config_judge){allows, refused, &out}, &out);
    return arena_str(arena, buf_str(&out));
}

TEST(a_merge_takes_allowed_changes_and_keeps_the_rest)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(merge(&arena, "[a]\nx=1\ny=1\n[bad]\nk=1\n[gone \"s\"]\nz=1\n",
                    "[a]\nx=2\ny=1\n[bad]\nn=1\n[new \"s\"]\nV=1\nv=2\n",
                    "# mine\n[a]\n\tx = 1\n\ty = 9 # host\n[gone \"s\"]\n\tz = 1\n[bad]\nk=1"),
              "!bad.k\n!bad.n\n# mine\n[a]\n\ty = 9 # host\n\tx = 2\n[bad]\nk=1\n"
              "[new \"s\"]\n\tV = 1\n\tv = 2\n");
}

#define URL "[remote \"r\"]\n\turl = h:p\n"
#define NAMING "[branch \"b\"]\n\tremote = r\n"

TEST(a_remote_is_named_only_while_it_has_a_url)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(merge(&arena, "", URL NAMING, ""), URL NAMING);
    CHECK_STR(merge(&arena, "", NAMING, ""), "!branch.b.remote\n");
    CHECK_STR(merge(&arena, NAMING, NAMING, ""), "");
    CHECK_STR(merge(&arena, NAMING, URL NAMING, ""), URL NAMING);
    CHECK_STR(merge(&arena, URL NAMING, NAMING, URL NAMING), "");
    CHECK_STR(merge(&arena, URL, URL NAMING "remote = s\n", URL), "!branch.b.remote\n" URL);
    CHECK_STR(merge(&arena, NAMING, NAMING "[remote]\npushDefault = r\n", NAMING),
              "!remote.pushdefault\n" NAMING);
    CHECK_STR(merge(&arena, "", "[branch \"b\"]\nremote=.", ""), "[branch \"b\"]\n\tremote = .\n");
}

TEST(a_merged_value_stays_a_value)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(merge(&arena, "", "[a \"\\\"]\"]\nx=\"\\n[bad]\\nk=\\\\\"\n", "[b]\ny = 1\\"),
              "[b]\ny = 1\\\n\n[a \"\\\"]\"]\n\tx = \"\\n[bad]\\nk=\\\\\"\n");
}
