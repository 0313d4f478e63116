#include "cli/term/keys.h"

#include "base/text.h"

enum { SEQUENCE_MAX = 64, UTF8_MAX = 4 };

static uint32_t sequence_code(struct str tail)
{
    static const struct {
        const char *tails;
        uint32_t code;
    } known[] = {
        {"A", KEY_UP},        {"B", KEY_DOWN},           {"Z", '\t'},
        {"5~", KEY_PAGE_UP},  {"6~", KEY_PAGE_DOWN},     {"H|1~|7~", KEY_HOME},
        {"F|4~|8~", KEY_END}, {"200~", KEY_PASTE_BEGIN}, {"201~", KEY_PASTE_END},
    };
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (str_choice(known[i].tails, tail) >= 0)
            return known[i].code;
    return KEY_UNKNOWN;
}

/* These return the key's length, or 0 if more is to come. */

static size_t read_escape(struct str s, uint32_t *code)
{
    if (s.len < 2)
        return 0;
    if (s.ptr[1] != '[' && s.ptr[1] != 'O') {
        *code = KEY_ESCAPE;
        return 1;
    }
    size_t end = 2;
    while (end < s.len && s.ptr[end] >= ' ' && s.ptr[end] < '@')
        end++;
    if (end == s.len)
        return end < SEQUENCE_MAX ? 0 : end;
    if (s.ptr[end] == KEY_ESCAPE)
        return end;
    *code = sequence_code(str_skip(str_head(s, end + 1), 2));
    return end + 1;
}

static size_t read_character(struct str s, uint32_t *code)
{
    size_t len = utf8_decode(s, code);
    if (*code == '\n')
        *code = '\r';
    if (*code == '\b')
        *code = KEY_BACKSPACE;
    return len ? len : s.len >= UTF8_MAX;
}

bool key_next(struct str *input, struct key *key)
{
    *key = (struct key){.code = KEY_UNKNOWN};
    size_t len = str_starts(*input, STR("\033")) ? read_escape(*input, &key->code)
                                                 : read_character(*input, &key->code);
    key->bytes = str_head(*input, len);
    *input = str_skip(*input, len);
    return len > 0;
}
