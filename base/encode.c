#include "base/encode.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static void encode_with(struct buf *out, struct str bytes, const char *alphabet)
{
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        bits = bits << 8 | (uint8_t)bytes.ptr[i];
        for (held += 8; held >= 6; held -= 6)
            buf_add_char(out, alphabet[bits >> (held - 6) & 63]);
    }
    if (held)
        buf_add_char(out, alphabet[bits << (6 - held) & 63]);
}

void base64_encode(struct buf *out, struct str bytes)
{
    encode_with(out, bytes, ALPHANUMERIC "+/");
    buf_add(out, str_head(STR("=="), (3 - bytes.len % 3) % 3));
}

void base64url_encode(struct buf *out, struct str bytes)
{
    encode_with(out, bytes, ALPHANUMERIC "-_");
}

bool base64_decode(struct buf *out, struct str text)
{
    static const struct str digits = STR_INIT(ALPHANUMERIC "+/-_");
    text.len -= (size_t)str_ends(text, STR("=")) + str_ends(text, STR("=="));
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t i = 0; i < text.len; i++) {
        size_t value = str_find(digits, text.ptr[i]);
        if (value == digits.len)
            return false;
        bits = bits << 6 | (uint32_t)(value < 64 ? value : value - 2);
        held += 6;
        if (held >= 8) {
            held -= 8;
            buf_add_char(out, (char)(bits >> held));
        }
    }
    return held < 6;
}

static bool add_hex_pair(struct buf *out, struct str text)
{
    if (text.len < 2 || ascii_hex_value(text.ptr[0]) < 0 || ascii_hex_value(text.ptr[1]) < 0)
        return false;
    buf_add_char(out, (char)(ascii_hex_value(text.ptr[0]) << 4 | ascii_hex_value(text.ptr[1])));
    return true;
}

bool hex_decode(struct buf *out, struct str text)
{
    for (; text.len; text = str_skip(text, 2))
        if (!add_hex_pair(out, text))
            return false;
    return true;
}

void percent_encode(struct buf *out, struct str bytes)
{
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = (uint8_t)bytes.ptr[i];
        if (ascii_is_alnum(bytes.ptr[i]) || str_has(STR("-._~"), bytes.ptr[i]))
            buf_add_char(out, bytes.ptr[i]);
        else
            buf_add(out, (struct str){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
    }
}

bool percent_decode(struct buf *out, struct str text)
{
    for (;;) {
        struct str plain;
        bool escaped = str_cut(text, '%', &plain, &text);
        buf_add(out, plain);
        if (!escaped || !add_hex_pair(out, text))
            return !escaped;
        text = str_skip(text, 2);
    }
}
