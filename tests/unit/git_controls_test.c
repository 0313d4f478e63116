#include "drivers/git_controls.h"

#include "tests/unit/check.h"

TEST(a_fresh_clone_is_harmless)
{
    CHECK(git_config_is_harmless(STR("")));
    CHECK(git_config_is_harmless(STR("[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
                                     "[remote \"origin\"]\n\turl = https://example.com/a.git\n"
                                     "\tfetch = +refs/heads/*:refs/remotes/origin/*\n"
                                     "[branch \"fix/a b\"]\n\tremote = origin\n"
                                     "\tmerge = refs/heads/main\n")));
}

TEST(anything_else_is_not)
{
    static const char *const configs[] = {
        "[core]\nfsmonitor = x\n",
        "[core] fsmonitor = x\n",
        "[core]\nbare = false\\\n[user]\nname = x\n",
        "[core]\nbare = false\rpager = x\n",
        "[include]\npath = x\n",
        "[alias]\nname = !x\n",
        "name = x\n",
        "[user \"x\"]\nname = x\n",
        "[remote \"a\"] uploadpack = x #\"]\n",
        "[remote \"a\"]\nurl = ext::x\n",
        "[remote \"a\"]\nurl = git@folder/a:b\n",
        "[remote \"a\"]\nurl = git@folder#:b\n",
        "[branch \"a\"]\nremote = ./folder\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(configs); i++)
        if (git_config_is_harmless(str_from(configs[i])))
            FAIL("accepted %s", configs[i]);
}
