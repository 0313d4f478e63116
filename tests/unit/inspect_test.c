#include "proxy/inspect/git_push.h"
#include "proxy/inspect/graphql.h"
#include "tests/unit/check.h"

#define NAMES "1111111111111111111111111111111111111111 0000000000000000000000000000000000000000 "

static const struct str push = STR_INIT("0074" NAMES "refs/heads/a\0 report-status a\n"
                                        "005f" NAMES "refs/b/c\n0000");
static const struct str document =
    STR_INIT("query Q($v: [T!] = [1.5e3]) @d { x: a(s: \"\\u{1F}\", b: \"\"\"\\\"\"\" \"\"\") "
             "...F # c\n } fragment F on T { ... on U { b { c } } ...F }");

/* On the heap and of the exact size, so that the sanitizer sees a read past its end. */
static char *damaged(struct str text, size_t length, size_t at, char byte)
{
    char *copy = memcpy(mem_alloc(length, 1), text.ptr, length);
    copy[at % length] = byte;
    return copy;
}

TEST(a_push_is_partial_until_its_flush)
{
    for (size_t length = 1; length <= push.len; length++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_FREE char *text = damaged(push, length, 0, '0');
        struct contents updates = {0};
        struct git_reply reply = {0};
        enum git_status status = git_read_updates(&arena, (struct str){text, length}, &updates,
                                                  &reply, &(struct err){""});
        CHECK_INT(status, length < push.len ? GIT_PARTIAL : GIT_READ);
        if (status != GIT_READ)
            continue;
        CHECK(reply.has_report && !reply.has_bands && updates.items[1].deletes_ref);
        CHECK_STR(updates.items[1].ref, "refs/b/c");
    }
}

TEST(a_document_that_is_read_has_a_field_however_it_is_damaged)
{
    const struct str bytes = STR("\0\"\\#{}(.$1\xff");
    size_t read = 0;
    for (size_t i = 0; i < 2 * document.len * bytes.len; i++) {
        AUTO_ARENA struct arena arena = {0};
        size_t at = i / 2 / bytes.len, length = i % 2 ? at + 1 : document.len;
        AUTO_FREE char *text = damaged(document, length, at, bytes.ptr[i / 2 % bytes.len]);
        struct graphql_operation operation = {0};
        struct err err = {""};
        bool ok = graphql_read(&arena, (struct str){text, length}, STR(""), &operation, &err);
        CHECK(ok ? operation.type && operation.fields.count : err.text[0]);
        read += ok;
    }
    CHECK(read > 0);
}

TEST(fragments_that_multiply_are_visited_once)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("{...F0} fragment F5000 on T {last ...F0}"));
    for (int i = 0; i < 5000; i++)
        buf_printf(&text, "fragment F%d on T {...F%d ...F%d}", i, i + 1, i + 1);
    struct graphql_operation operation;
    CHECK(graphql_read(&arena, buf_str(&text), STR(""), &operation, &(struct err){""}));
    CHECK_INT(operation.fields.count, 1);
    CHECK_STR(operation.fields.items[0], "last");
}
