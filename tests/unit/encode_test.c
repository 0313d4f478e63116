#include "base/encode.h"
#include "net/url.h"
#include "tests/unit/check.h"

TEST(any_bytes_come_back)
{
    for (int round = 0; round < 500; round++) {
        char bytes[40];
        struct str original = {bytes, check_random_below(sizeof bytes)};
        check_random_bytes(bytes, sizeof bytes);
        AUTO_BUF struct buf padded = {0}, bare = {0}, hex = {0}, escaped = {0}, back = {0};
        base64_encode(&padded, original);
        base64url_encode(&bare, original);
        buf_add_hex(&hex, bytes, original.len);
        percent_encode(&escaped, original);
        CHECK_INT(padded.len % 4, 0);
        CHECK(base64_decode(&back, buf_str(&padded)) && base64_decode(&back, buf_str(&bare)));
        CHECK(hex_decode(&back, buf_str(&hex)) && percent_decode(&back, buf_str(&escaped)));
        CHECK_INT(back.len, 4 * original.len);
        for (size_t i = 0; i < 4; i++)
            CHECK_STR(str_head(str_skip(buf_str(&back), i * original.len), original.len), original);
    }
}

TEST(damaged_text_is_refused)
{
    AUTO_BUF struct buf out = {0};
    CHECK(!base64_decode(&out, STR("A")) && !base64_decode(&out, STR("AA=A")));
    CHECK(!hex_decode(&out, STR("abc")) && !hex_decode(&out, STR("0g")));
    CHECK(!percent_decode(&out, STR("a%")) && !percent_decode(&out, STR("%4x")));
}

TEST(a_url_has_one_reading)
{
    struct url url;
    struct err err;
    CHECK(url_parse(STR("HTTPS://[2001:db8::1]:8443/a/b?c=/d#e"), &url, &err));
    CHECK_STR(url.host, "2001:db8::1");
    CHECK_INT(url.port, 8443);
    CHECK_STR(url.path, "/a/b");
    CHECK_STR(url.query, "?c=/d");
    static const char *const bad[] = {"example.com",     "ftp://a",        "https://",
                                      "https://a@b",     "https://a\\b",   "https://a:0",
                                      "https://a:65536", "https://a/\r\nb"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        CHECK(!url_parse(str_from(bad[i]), &url, &err));
}
