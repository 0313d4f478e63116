#include "tests/unit/policy_support.h"

static struct host host;
static struct err err;

TEST(names_have_one_spelling)
{
    static const char *const cases[][2] = {
        {"API.Example.COM.", "api.example.com"},
        {"_a-1.1drv.ms", "_a-1.1drv.ms"},
        {"0xg", "0xg"},
        {"10.0.0.1", "10.0.0.1"},
        {"[::FFFF:a00:1]", "10.0.0.1"},
        {"2001:DB8:0::1", "2001:db8::1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(host_parse(str_from(cases[i][0]), &host, &err));
        CHECK_STR(host.name, cases[i][1]);
        CHECK_STR(host_str(&host), cases[i][1]);
        CHECK_INT(host.is_address, i > 2);
    }
}

TEST(refuses_look_alikes_and_odd_bytes)
{
    struct str rest =
        STR(" . a.. .a a..b 127.1 2130706433 0x7F000001 0177.0.0.1 1.2.3.4. 1.2.3.256 "
            "a.0x 1.2.3.4.5 [1.2.3.4] [a] [::1 fe80::1%lo a\0.b 1.2.3.4\0 a\n a\r a@b "
            "a/b a:1 a%2e *.a.b \xc3\xa9.fr");
    for (struct str text; str_next(&rest, ' ', &text);)
        if (host_parse(text, &host, &err))
            FAIL("%.*s passes", STR_ARG(text));
}

TEST(limits_lengths)
{
    char name[255];
    for (size_t i = 0; i < sizeof name; i++)
        name[i] = i % 64 == 63 ? '.' : 'a';
    CHECK(host_parse((struct str){name, 253}, &host, &err));
    CHECK(!host_parse((struct str){name, 254}, &host, &err));
    name[63] = 'a';
    CHECK(!host_parse((struct str){name, 64}, &host, &err));
}

TEST(reads_authorities)
{
    uint16_t port;
    CHECK(host_parse_authority(STR("[::1]:8080"), 0, &host, &port, &err));
    CHECK_STR(host.name, "::1");
    CHECK_INT(port, 8080);
    CHECK(host_parse_authority(STR("A.b."), 443, &host, &port, &err));
    CHECK_STR(host.name, "a.b");
    CHECK_INT(port, 443);
    struct str rest = STR("a a: a:0 a:65536 a:+1 a:1:2 :1 ::1:1 [::1]1 u:p@a:1 [::1:1");
    for (struct str text; str_next(&rest, ' ', &text);)
        CHECK(!host_parse_authority(text, 0, &host, &port, &err));
}

TEST(checks_wildcards)
{
    for (struct str rest = STR("*.a.b **.a.b x-*.a.b s3.*.a.b"), text; str_next(&rest, ' ', &text);)
        CHECK(host_parse_pattern(text, &host, &err));
    struct str rest = STR("* ** *.com a.**.b.c x**.a.b a.b*.c 10.0.0.* *.0.0.1");
    for (struct str text; str_next(&rest, ' ', &text);)
        CHECK(!host_parse_pattern(text, &host, &err));
}

static void check_class(const char *text, enum address_class class)
{
    struct address address;
    CHECK(address_parse(str_from(text), &address));
    if (address_classify(&address) != class)
        FAIL("%s is %s", text, address_class_name(address_classify(&address)));
}

static const char *const examples[] = {
    [ADDRESS_PUBLIC] = "8.8.8.8 172.32.0.1 100.128.0.1 198.20.0.1 2606:4700::1",
    [ADDRESS_PRIVATE] = "10.1.2.3 172.31.255.255 192.168.0.1 100.64.0.1 192.0.0.1 192.0.2.1 "
                        "198.19.0.1 198.51.100.1 203.0.113.1 255.255.255.255 fd12::1 fec0::1",
    [ADDRESS_MULTICAST] = "224.0.0.1 239.255.255.250 ff02::1",
    [ADDRESS_UNSPECIFIED] = "0.0.0.0 0.1.2.3 ::",
    [ADDRESS_LINK_LOCAL] = "169.254.0.1 fe80::1 febf::1",
    [ADDRESS_LOOPBACK] = "127.0.0.1 127.255.0.9 ::1",
    [ADDRESS_METADATA] = "169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 "
                         "fd20:ce::254",
};

static void check_wrappings(uint32_t v4, enum address_class class)
{
    static const char *const forms[][2] = {
        {"::ffff:", ""},  {"::", ""},          {"::ffff:0:", ""},       {"64:ff9b::", ""},
        {"2002:", "::1"}, {"2606::5efe:", ""}, {"2606::200:5efe:", ""}, {"2001:0:", "::f7f7:f7f7"},
    };
    AUTO_ARENA struct arena arena = {0};
    unsigned high = v4 >> 16, low = v4 & 0xffff;
    for (size_t i = 0; i < ARRAY_LEN(forms); i++)
        check_class(arena_printf(&arena, "%s%x:%x%s", forms[i][0], high, low, forms[i][1]), class);
    check_class(arena_printf(&arena, "2001:0:808:808::%x:%x", high ^ 0xffff, low ^ 0xffff), class);
    if (class == ADDRESS_PUBLIC)
        class = ADDRESS_PRIVATE;
    check_class(arena_printf(&arena, "64:ff9b:1::%x:%x", high, low), class);
    check_class(arena_printf(&arena, "64:ff9b:1:%x:%x:%02x00::", high, low >> 8, low & 0xff),
                class);
}

TEST(classifies_addresses_in_every_wrapping)
{
    for (enum address_class class = 0; class < ARRAY_LEN(examples); class ++) {
        for (struct str rest = str_from(examples[class]), text; str_next(&rest, ' ', &text);) {
            CHECK(host_parse(text, &host, &err));
            check_class(host.name, class);
            if (address_is_v4(&host.address))
                check_wrappings(address_v4(&host.address), class);
        }
    }
}

TEST(ranges_keep_to_their_family)
{
    struct address_range range;
    struct address address = address_from_v4(0x0a090807);
    CHECK(address_range_parse(STR("10.1.2.3/8"), &range));
    CHECK(address_range_has(&range, &address) && !address_range_touches_host(&range));
    CHECK(address_range_parse(STR("::/0"), &range));
    CHECK(!address_range_has(&range, &address) && address_range_touches_host(&range));
    CHECK(address_range_parse(STR("169.254.1.1"), &range) && address_range_touches_host(&range));
    CHECK(!address_range_parse(STR("10.0.0.0/33"), &range));
    CHECK(!address_range_parse(STR("10.0.0.0/"), &range));
}
