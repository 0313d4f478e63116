#include "cli/output.h"

#include "base/file.h"
#include "cli/choose.h"
#include "policy/doc.h"
#include "tests/unit/check.h"

#include <sys/mman.h>
#include <unistd.h>

static struct arena arena;
static struct err err;

static void capture(void)
{
    CHECK(dup2(memfd_create("output", 0), STDOUT_FILENO) == STDOUT_FILENO);
}

static struct str captured(void)
{
    AUTO_BUF struct buf text = {0};
    CHECK(fflush(stdout) == 0 && file_read(fd_name(STDOUT_FILENO).text, SIZE_MAX, &text, &err));
    return arena_str(&arena, buf_str(&text));
}

TEST(a_table_is_aligned_and_escaped)
{
    struct table table = {.arena = &arena};
    TABLE_ROW(&table, "NAME", "AGE", "ERROR");
    TABLE_ROW(&table, "café", "12345", "");
    TABLE_ROW(&table, "a", "", "\x1b[2J\n");
    capture();
    table_print(&table);
    CHECK_STR(captured(), "NAME  AGE    ERROR\n"
                          "café  12345\n"
                          "a            \\u{1b}[2J\\u{a}\n");
}

TEST(yaml_keeps_types)
{
    yyjson_val *value;
    CHECK(json_parse(&arena, STR("{\"a\":[1,\"1\",true,\"No\",null,\"\"],\"b\":{},\"c\":\"/x y\"}"),
                     &value, &err));
    capture();
    output_yaml(value);
    CHECK_STR(captured(), "a:\n- 1\n- \"1\"\n- true\n- \"No\"\n- null\n- \"\"\nb: {}\nc: /x y\n");
}

TEST(yaml_is_printable_and_reads_back)
{
    static const char *const pieces[] = {"a",  " ",    ": ",       "#", "\n", "'",  "\"",
                                         "\\", "\x1b", "\xc2\x9b", "😀", "- ", "\t", "~"};
    for (int round = 0; round < 300; round++) {
        AUTO_BUF struct buf text = {0};
        for (size_t count = check_random_below(6); count--;)
            buf_add(&text, str_from(pieces[check_random_below(ARRAY_LEN(pieces))]));
        struct json object = json_object(&arena);
        json_add_str(object, "key", buf_str(&text));
        capture();
        output_yaml(json_freeze(object));
        struct str yaml = captured();
        for (size_t i = 0; i + 1 < yaml.len; i++)
            CHECK(yaml.ptr[i] >= ' ' && yaml.ptr[i] <= '~');
        struct doc_node root;
        CHECK(doc_parse(&arena, "output", yaml, &root, &err));
        CHECK_STR(doc_get(&root, "key")->text, buf_str(&text));
    }
}

TEST(the_sandbox_used_last_is_the_default)
{
    setenv("ULTARI_HOME", check_tmpdir(), 1);
    const char *name;
    choose_remember("one");
    choose_remember("two");
    choose_forget("one");
    CHECK(choose_sandbox(&arena, "given", &name, &err));
    CHECK_STR(name, "given");
    CHECK(choose_sandbox(&arena, NULL, &name, &err));
    CHECK_STR(name, "two");
    choose_forget("two");
    CHECK(!choose_sandbox(&arena, NULL, &name, &err));
}
