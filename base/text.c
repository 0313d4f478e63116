#include "base/text.h"

size_t utf8_decode(struct str s, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (s.len == 0)
        return 0;
    uint8_t lead = (uint8_t)s.ptr[0];
    if (lead < 0x80) {
        *code = lead;
        return 1;
    }
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || s.len < len)
        return 0;
    uint32_t value = lead & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        uint8_t next = (uint8_t)s.ptr[i];
        if ((next & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (next & 0x3fU);
    }
    if (value < smallest[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return len;
}

static struct str skip_ascii_blocks(struct str s)
{
    for (uint64_t words[4]; s.len >= sizeof words; s = str_skip(s, sizeof words)) {
        memcpy(words, s.ptr, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & UINT64_C(0x8080808080808080))
            break;
    }
    return s;
}

bool utf8_valid(struct str s)
{
    uint32_t code;
    for (size_t len; (len = utf8_decode(s = skip_ascii_blocks(s), &code));)
        s = str_skip(s, len);
    return s.len == 0;
}

/* Characters that move the cursor, reorder a line or show nothing. */
static bool is_deceptive(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c ||
           (code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2060 && code <= 0x2069) || code == 0xfeff ||
           (code >= 0xe0000 && code <= 0xe007f);
}

static size_t plain_prefix(struct str s, const char *also)
{
    uint64_t plain[4] = {~0ULL << ' ', ~0ULL >> 1}; /* a bit for each byte: from ' ' to '~' */
    for (; *also; also++)
        plain[(uint8_t)*also / 64] &= ~(1ULL << (uint8_t)*also % 64);
    size_t len = 0;
    while (len < s.len && plain[(uint8_t)s.ptr[len] / 64] >> (uint8_t)s.ptr[len] % 64 & 1)
        len++;
    return len;
}

void text_escape(struct buf *out, struct str s, const char *also)
{
    while (s.len) {
        size_t len = plain_prefix(s, also);
        uint32_t code = 0;
        if (len) {
            buf_add(out, str_head(s, len));
        } else if (!(len = utf8_decode(s, &code))) {
            buf_printf(out, "\\x{%x}", (uint8_t)s.ptr[0]);
            len = 1;
        } else if (code == ' ' || is_deceptive(code)) {
            buf_printf(out, "\\u{%x}", code);
        } else {
            if (len == 1)
                buf_add_char(out, '\\');
            buf_add(out, str_head(s, len));
        }
        s = str_skip(s, len);
    }
}

void text_escape_line(struct buf *out, const char *format, va_list args)
{
    AUTO_BUF struct buf raw = {0};
    buf_vprintf(&raw, format, args);
    text_escape(out, buf_str(&raw), "");
    buf_add_char(out, '\n');
}

void text_escape_cut(struct buf *out, struct str s, const char *also, size_t limit)
{
    size_t len = size_min(s.len, limit);
    while (len && len < s.len && ((uint8_t)s.ptr[len] & 0xc0) == 0x80)
        len--;
    text_escape(out, str_head(s, len), also);
    if (len < s.len)
        buf_add(out, STR("..."));
}
