/* A message is whole at its last byte and no sooner, and is written as it was read. */
#include "net/socks.h"
#include "tests/fuzz/fuzz.h"

enum part { GREETING, PASSWORD, MESSAGE, PARTS };

static void seed_messages(void)
{
    fuzz_seed(STR("\x05\x02\0\x02"));
    fuzz_seed(STR("\x01\x01u\x01p"));
    fuzz_seed(STR("\x05\x01\0\x03\x06h.test\x01\xbb"));
}

static enum socks_status read_part(enum part part, struct str *in, struct socks_message *message)
{
    struct str methods;
    if (part == GREETING)
        return socks_read_greeting(in, &methods);
    return part == PASSWORD ? socks_skip_password(in) : socks_read_message(in, message);
}

static void check_written(const struct socks_message *message)
{
    AUTO_BUF struct buf wire = {0};
    struct socks_message again;
    socks_write_message(&wire, message);
    struct str in = buf_str(&wire);
    CHECK(socks_read_message(&in, &again) == SOCKS_DONE && !in.len);
    CHECK(again.code == message->code && again.port == message->port);
    CHECK_STR(again.name, message->name);
    CHECK(memcmp(again.address.bytes, message->address.bytes, sizeof again.address) == 0);
}

FUZZ(socks, "tests/unit/proxy_tunnel_test.c", seed_messages)
{
    for (enum part part = 0; part < PARTS; part++) {
        struct socks_message message = {0};
        struct str rest = input;
        enum socks_status status = read_part(part, &rest, &message), split;
        CHECK((rest.len < input.len) == (status == SOCKS_DONE));
        if (status == SOCKS_DONE && part == MESSAGE)
            check_written(&message);

        AUTO_TRICKLE struct trickle t = {.unsent = input, .step = 1};
        while ((split = read_part(part, &t.in, &message)) == SOCKS_PARTIAL && trickle_more(&t))
            continue;
        CHECK_INT(split, status);
        CHECK(status != SOCKS_DONE || (!t.in.len && t.unsent.len == rest.len));
    }
}
