#include "base/address.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "tests/unit/check.h"

TEST(numbers_are_digits_within_the_limit)
{
    uint64_t value = 0;
    CHECK(str_to_u64(STR("18446744073709551615"), UINT64_MAX, &value) && value == UINT64_MAX);
    CHECK(!str_to_u64(STR("18446744073709551616"), UINT64_MAX, &value));
    CHECK(!str_to_u64(STR("65536"), 65535, &value));
    CHECK(!str_to_u64(STR(""), 9, &value));
    CHECK(!str_to_u64(STR("+1"), 9, &value));
    CHECK(!str_to_u64(STR("1 "), 99, &value));
}

TEST(splitting_keeps_inner_empty_pieces)
{
    AUTO_BUF struct buf joined = {0};
    struct str rest = STR("a,,b,"), piece;
    while (str_next(&rest, ',', &piece))
        buf_printf(&joined, "<%.*s>", STR_ARG(piece));
    CHECK_STR(buf_str(&joined), "<a><><b>");
}

TEST(a_swap_is_one_edit)
{
    CHECK_INT(str_distance(STR("hots"), STR("HOST")), 1);
    CHECK_INT(str_distance(STR(""), STR("port")), 4);
    CHECK_INT(str_distance(STR("kitten"), STR("sitting")), 3);
}

TEST(a_path_is_within_a_folder_only_by_whole_names)
{
    CHECK(path_within(STR("/a/b"), STR("/a")));
    CHECK(path_within(STR("/a"), STR("/a")));
    CHECK(path_within(STR("/a"), STR("/")));
    CHECK(!path_within(STR("/ab"), STR("/a")));
}

TEST(escaping_leaves_readable_text_and_disarms_the_rest)
{
    AUTO_BUF struct buf out = {0};
    text_escape(&out, STR("울타리 \x1b[2J\n\xc2\x9b\xff\xc0\x80"), "[ ");
    CHECK_STR(buf_str(&out), "울타리\\u{20}\\u{1b}\\[2J\\u{a}\\u{9b}\\x{ff}\\x{c0}\\x{80}");
    out.len = 0;
    text_escape_cut(&out, STR("울타리"), "", 7);
    CHECK_STR(buf_str(&out), "울타...");
}

TEST(escaping_any_bytes_gives_valid_text_with_no_controls)
{
    for (int round = 0; round < 2000; round++) {
        char bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)check_random();
        AUTO_BUF struct buf out = {0};
        text_escape(&out, (struct str){bytes, sizeof bytes}, "");
        CHECK(utf8_valid(buf_str(&out)));
        for (size_t i = 0; i < out.len; i++)
            CHECK((uint8_t)out.ptr[i] >= ' ' && out.ptr[i] != 0x7f);
    }
}

TEST(a_mapped_address_is_its_ipv4_address)
{
    struct address plain, mapped, back, prefix;
    CHECK(address_parse(STR("10.129.2.3"), &plain) &&
          address_parse(STR("::ffff:a81:203"), &mapped));
    CHECK(address_eq(&plain, &mapped));
    CHECK(address_parse(STR("10.128.0.0"), &prefix));
    CHECK(address_in_prefix(&plain, &prefix, 96 + 15) &&
          !address_in_prefix(&plain, &prefix, 96 + 16));

    struct sockaddr_storage socket_address;
    uint16_t port = 0;
    socklen_t len = address_to_socket(&mapped, 443, &socket_address);
    CHECK_INT(socket_address.ss_family, AF_INET);
    CHECK(address_from_socket(&socket_address, len, &back, &port) && address_eq(&back, &plain));
    CHECK_INT(port, 443);
    CHECK(!address_parse(STR("10.1.2.3\0x"), &back));
}

TEST(an_arena_formats_text_of_any_length)
{
    AUTO_ARENA struct arena arena = {0};
    for (int width = 1; width < 600; width++) {
        struct str text = str_from(arena_printf(&arena, "%*s", width, "x"));
        CHECK(text.len == (size_t)width && str_ends(text, STR("x")));
    }
}
