/* The files of a git folder that a workload writes and the host's side reads. */
#include "drivers/git/config.h"
#include "drivers/git/index.h"
#include "drivers/git/packed_refs.h"
#include "drivers/git/remotes.h"
#include "tests/fuzz/fuzz.h"

#define OBJECT "0123456789abcdef0123456789abcdef01234567"

static void seed_configs(void)
{
    fuzz_seed(STR("[core]\n\tpager = a\n[remote \"o\"]\n\turl = b # c\n\0"
                  "[core] pager = d\n[remote \"p\\\"\"]\nurl = \"e\\n\" \\\n f\n[remote.o]\nx"));
}

static bool is_of_a_remote(UNUSED void *context, const struct git_setting *setting,
                           UNUSED bool removed)
{
    return str_starts(setting->key, STR("remote."));
}

static void ignore_refusal(UNUSED void *context, UNUSED struct str key)
{
}

static void list_other_settings(const struct git_config *config, struct buf *out)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct git_setting *item = &config->items[i];
        if (item->name.len && !is_of_a_remote(NULL, item, false))
            buf_printf(out, "%.*s=%s\n", STR_ARG(item->key), item->value ?: "(none)");
    }
}

/* The host's file, a NUL, and what the workload made of it. */
FUZZ(gitconfig, "tests/unit/git_config_test.c", seed_configs)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0}, had = {0}, has = {0};
    struct str hosts, workloads;
    struct git_config before, after, merged;
    str_cut(input, '\0', &hosts, &workloads);
    if (!git_config_parse(&arena, hosts, &before) || !git_config_parse(&arena, workloads, &after))
        return;
    const struct git_config_judge judge = {is_of_a_remote, ignore_refusal, NULL};
    git_config_merge(&before, &after, &before, &judge, &text);
    CHECK(git_config_parse(&arena, buf_str(&text), &merged));
    list_other_settings(&before, &had);
    list_other_settings(&merged, &has);
    CHECK_STR(buf_str(&has), buf_str(&had));

    AUTO_BUF struct buf guarded = {0};
    git_remotes_merge(&before, &after, &before, &judge, &guarded);
    CHECK(git_config_parse(&arena, buf_str(&guarded), &merged));
}

/* One submodule, named "a". */
static void seed_indexes(void)
{
    enum { VERSION = 7, MODE = 38, NAME_LENGTH = 73, NAME = 74 };
    char bytes[NAME + 3 + GIT_SHA1_SIZE] = "DIRC\0\0\0\2\0\0\0\1";
    bytes[MODE] = (char)(0160000 >> 8);
    bytes[NAME_LENGTH] = 1;
    bytes[NAME] = 'a';
    fuzz_seed((struct str){bytes, sizeof bytes - 1});

#define HASH "01234567890123456789"
    AUTO_BUF struct buf extended = {0};
    struct git_index index;
    buf_add(&extended, (struct str){bytes, NAME + 2});
    buf_add(&extended, STR("link\0\0\0\x14" HASH "IEOT\0\0\0\x0c\0\0\0\1\0\0\0\x0c\0\0\0\1"
                           "EOIE\0\0\0\x18\0\0\0\x4c" HASH HASH));
    CHECK(git_index_parse(buf_str(&extended), &index) && index.is_partial);
    fuzz_seed(buf_str(&extended));

    bytes[VERSION] = 4;
    bytes[NAME] = 0;
    bytes[NAME + 1] = 'a';
    fuzz_seed((struct str){bytes, sizeof bytes});
}

static void mark_submodule(void *text, const struct git_index_entry *entry)
{
    CHECK(!str_starts(entry->path, STR("/")) && !str_starts(entry->path, STR("../")) &&
          !str_contains(entry->path, STR("/../")) && !str_starts(entry->path, STR(".git/")));
    if (entry->is_submodule)
        git_index_mark(text, entry, true);
}

static void count_marked(void *count, const struct git_index_entry *entry)
{
    *(size_t *)count += entry->is_submodule && entry->is_marked;
}

static void check_marking(struct str input, size_t hash_size)
{
    struct git_index index, again;
    if (!git_index_parse_as(input, hash_size, &index))
        return;
    AUTO_BUF struct buf text = {0};
    buf_add(&text, input);
    git_index_each(&index, mark_submodule, &text);
    git_index_seal(&text, &index);
    CHECK(git_index_parse_as(buf_str(&text), hash_size, &again) && again.count == index.count);
    size_t marked = 0;
    git_index_each(&again, count_marked, &marked);
    CHECK_INT(marked, index.submodules);
    CHECK(git_index_same(input, input));
}

FUZZ(gitindex, "", seed_indexes)
{
    check_marking(input, GIT_SHA1_SIZE);
    check_marking(input, GIT_SHA256_SIZE);
}

static void seed_refs(void)
{
    fuzz_seed(STR(OBJECT " refs/heads/a\n\0" OBJECT " refs/tags/b\n^" OBJECT "\n\0"
                         "# pack-refs with: peeled\n" OBJECT " refs/heads/c\n"));
}

/* Three files, with NULs between. Only a change on both sides needs a rescue. */
FUZZ(gitrefs, "", seed_refs)
{
    AUTO_BUF struct buf out = {0};
    struct str base, inner, host;
    str_cut(input, '\0', &base, &inner);
    str_cut(inner, '\0', &inner, &host);
    git_merge_packed_refs(base, inner, host, &out);
    CHECK_INT(git_merge_packed_refs(base, base, host, &out), 0);
    CHECK_INT(git_merge_packed_refs(base, inner, base, &out), 0);
}
