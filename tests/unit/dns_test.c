#include "net/dns.h"

#include "base/buf.h"
#include "tests/unit/check.h"
#include "warden/names.h"

#include <stdio.h>

#define HEADER "\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0"
#define TYPE_A "\0\1\0\1"

static struct dns_query read_query(struct str packet)
{
    struct dns_query query;
    CHECK(dns_read_query(packet, &query));
    return query;
}

static void add_name_of(struct buf *packet, size_t length)
{
    buf_add(packet, STR(HEADER));
    while (length > 0) {
        size_t label = size_min(length, 63);
        buf_add_char(packet, (char)label);
        for (size_t i = 0; i < label; i++)
            buf_add_char(packet, 'a');
        length -= size_min(length, label + 1);
    }
    buf_add(packet, STR("\0" TYPE_A));
}

TEST(answers_with_the_question_as_it_was_spelled)
{
    struct dns_query query = read_query(STR(HEADER "\3WwW\4te_t\0" TYPE_A "trailing options"));
    CHECK_INT(query.code, DNS_OK);
    CHECK_INT(query.type, DNS_TYPE_A);
    CHECK_STR(query.name, "www.te_t");

    uint8_t reply[DNS_REPLY_MAX];
    size_t length = dns_write_reply(&query, DNS_OK, &(struct in_addr){htonl(0xc6120001)}, reply);
    CHECK_STR(((struct str){(char *)reply, length}),
              STR("\x12\x34\x85\x80\0\1\0\1\0\0\0\0\3WwW\4te_t\0" TYPE_A "\xc0\x0c" TYPE_A
                  "\0\0\1\x2c\0\4\xc6\x12\0\1"));
}

TEST(refuses_what_is_no_host_name)
{
    const struct str packets[] = {
        STR(HEADER "\3x\0y\0" TYPE_A),
        STR(HEADER "\3x.y\0" TYPE_A),
        STR(HEADER "\3x\ny\0" TYPE_A),
        STR(HEADER "\1*\4test\0" TYPE_A),
        STR(HEADER "\2\xc3\xa9\0" TYPE_A),
        STR(HEADER "\0" TYPE_A),
        STR(HEADER "\0011\0012\0013\0014\0" TYPE_A),
    };
    for (size_t i = 0; i < ARRAY_LEN(packets); i++) {
        struct dns_query query = read_query(packets[i]);
        CHECK_INT(query.code, DNS_NO_SUCH_NAME);
        CHECK_STR(query.name, "");
    }
}

TEST(tells_malformed_from_unsupported)
{
    CHECK_INT(read_query(STR(HEADER "\xc0\x0c" TYPE_A)).code, DNS_MALFORMED);
    CHECK_INT(read_query(STR(HEADER "\1x\0\0\1")).code, DNS_MALFORMED);
    CHECK_INT(read_query(STR("\0\0\0\0\0\2\0\0\0\0\0\0\1x\0" TYPE_A)).code, DNS_MALFORMED);
    CHECK_INT(read_query(STR(HEADER "\1x\0\0\1\0\3")).code, DNS_UNSUPPORTED);
    CHECK_INT(read_query(STR("\0\0\x28\0\0\1\0\0\0\0\0\0")).code, DNS_UNSUPPORTED);

    struct dns_query query;
    CHECK(!dns_read_query(STR("short"), &query));
    CHECK(!dns_read_query(STR("\0\0\x80\0\0\1\0\0\0\0\0\0\1x\0" TYPE_A), &query));
}

TEST(takes_the_longest_name_and_no_longer)
{
    AUTO_BUF struct buf longest = {0};
    add_name_of(&longest, DNS_NAME_MAX);
    struct dns_query query = read_query(buf_str(&longest));
    CHECK_INT(strlen(query.name), DNS_NAME_MAX);
    uint8_t reply[DNS_REPLY_MAX];
    CHECK(dns_write_reply(&query, DNS_OK, &(struct in_addr){0}, reply) <= sizeof reply);

    AUTO_BUF struct buf too_long = {0};
    add_name_of(&too_long, DNS_NAME_MAX + 1);
    CHECK_INT(read_query(buf_str(&too_long)).code, DNS_MALFORMED);
}

TEST(damaged_queries_never_yield_an_unsafe_name)
{
    for (int round = 0; round < 20000; round++) {
        char packet[] = HEADER "\3www\7example\4test\0" TYPE_A;
        for (size_t i = check_random_below(4); i > 0; i--)
            packet[check_random_below(sizeof packet)] = (char)check_random();
        AUTO_FREE char *exact = mem_alloc(sizeof packet, 1);
        size_t cut = check_random_below(3) ? 0 : check_random_below(sizeof packet);
        memcpy(exact + cut, packet, sizeof packet - cut);

        struct dns_query query;
        if (!dns_read_query((struct str){exact + cut, sizeof packet - cut}, &query))
            continue;
        CHECK_INT(strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_."),
                  strlen(query.name));
        uint8_t reply[DNS_REPLY_MAX];
        CHECK(dns_write_reply(&query, query.code, NULL, reply) <= sizeof packet - cut);
    }
}

TEST(a_full_table_keeps_every_address_and_adds_none)
{
    const uint32_t first = 0xc6120001;
    struct names names = {.first = first, .capacity = 1000};
    char name[32];
    char text[ADDRESS_TEXT_SIZE];
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < names.capacity; i++) {
            (void)snprintf(name, sizeof name, "host-%u.test", i);
            CHECK_INT(names_address(&names, str_from(name)), first + i);
            struct address address = address_from_v4(first + i);
            CHECK_STR(names_host(&names, &address, text), name);
        }
        CHECK_INT(names_address(&names, STR("one-more.test")), 0);
    }

    const char *const others[] = {"198.18.0.0", "198.18.3.233", "2001:db8::c612:1"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        struct address address;
        CHECK(address_parse(str_from(others[i]), &address));
        CHECK_STR(names_host(&names, &address, text), others[i]);
    }
    names_free(&names);
}
