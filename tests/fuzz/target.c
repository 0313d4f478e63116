/* What is forwarded reads as what was matched, however a server decodes it. */
#include "policy/target.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

static void unescape(struct str text, struct buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '%') {
            CHECK(i + 2 < text.len);
            int high = ascii_hex_value(text.ptr[++i]), low = ascii_hex_value(text.ptr[++i]);
            CHECK(high >= 0 && low >= 0);
            c = (char)(high * 16 + low);
        }
        buf_add_char(out, c);
    }
}

static void check_decoded_readings(const struct target *target)
{
    AUTO_BUF struct buf sent = {0}, matched = {0};
    unescape(target->forward, &sent);
    unescape(target->path, &matched);
    CHECK_STR(buf_str(&sent), buf_str(&matched));
    CHECK(!str_has(buf_str(&sent), '\0'));
    for (size_t i = 0; i < sent.len; i++)
        if (sent.ptr[i] == '\\')
            sent.ptr[i] = '/';
    for (struct str rest = buf_str(&sent), segment; str_next(&rest, '/', &segment);) {
        segment = str_head(segment, str_find(segment, ';'));
        CHECK(!str_eq(segment, STR(".")) && !str_eq(segment, STR("..")));
    }
}

FUZZ(target, "tests/unit/target_test.c", NULL)
{
    static struct target_space space, second_space;
    struct target target, again;
    struct err err;
    if (!target_parse(input, &space, &target, &err))
        return;
    CHECK(str_starts(target.forward, STR("/")) && !str_contains(target.forward, STR("//")));
    CHECK(str_consists_of(target.forward, "/%-._~!$&'()*+,=:@"));
    for (size_t i = 0; i < target.query.len; i++)
        CHECK((uint8_t)target.query.ptr[i] > ' ' && target.query.ptr[i] != '#');
    check_decoded_readings(&target);
    for (struct str rest = target.parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        CHECK(utf8_valid(key) && utf8_valid(value));

    if (target.forward.len > TARGET_PATH_MAX)
        return;
    CHECK(target_parse(target.forward, &second_space, &again, &err));
    CHECK_STR(again.forward, target.forward);
    CHECK_STR(again.path, target.path);
    CHECK_STR(again.decoded, target.decoded);
}
