#include "base/msg_network.h"

#include "tests/unit/check.h"

static struct executable chain[CALLER_MAX_DEPTH + 1];

static struct msg_ask question(size_t depth, struct str path)
{
    for (size_t i = 0; i < depth; i++)
        chain[i] = (struct executable){path, {.inode = i}, .fd = 0};
    return (struct msg_ask){7, {64, chain, depth}, {STR("api.test"), 443}};
}

/* Encodes whatever the layout thinks of it, as a hostile warden would, and decodes that. */
static bool arrives(struct msg_ask sent)
{
    AUTO_BUF struct buf bytes = {0};
    struct wire out = {.out = &bytes};
    msg_ask_layout(&out, &sent);
    CHECK_INT(out.fd_count, 0);

    struct wire in = {.in = buf_str(&bytes)};
    struct msg_ask got = {0};
    bool decoded = wire_decode(&in, msg_ask_layout, &got);
    if (decoded) {
        CHECK_INT(got.caller.pid, sent.caller.pid);
        CHECK_INT(got.caller.depth, sent.caller.depth);
        CHECK_STR(got.target.host, sent.target.host);
        CHECK_INT(got.target.port, sent.target.port);
        for (size_t i = 0; i < got.caller.depth; i++) {
            CHECK_STR(got.caller.chain[i].path, sent.caller.chain[i].path);
            CHECK_INT(got.caller.chain[i].identity.inode, i);
            CHECK_INT(got.caller.chain[i].fd, -1);
        }
    }
    arena_free(&in.arena);
    return decoded;
}

TEST(a_question_carries_the_chain_without_its_descriptors)
{
    CHECK(arrives(question(0, STR(""))));
    CHECK(arrives(question(CALLER_MAX_DEPTH, STR("/usr/bin/a \n\xff"))));
}

TEST(a_chain_that_breaks_the_contract_is_refused)
{
    CHECK(!arrives(question(CALLER_MAX_DEPTH + 1, STR("/usr/bin/curl"))));
    CHECK(!arrives(question(1, STR("/usr/bin/curl\0/other"))));
}
