#include "providers/placeholder.h"

#include "base/digest.h"
#include "base/encode.h"

#define PLAIN_MARK "openshell:resolve:env:"
#define ALIAS_MARK "OPENSHELL-RESOLVE-ENV-"
/* Capitals and digits alone, which pass most checks of a key's shape. */
#define SHAPED_MARK "ULTARI0KEY0"

enum { SHAPED_DIGITS = 21 };

void placeholder_make(struct buf *out, struct str attachment, struct str variable, struct str shape)
{
    struct digest digest = digest_hmac_sha256(attachment, variable);
    AUTO_BUF struct buf digits = {0};
    buf_add_hex(&digits, digest.bytes, sizeof digest);

    if (!shape.len) {
        buf_printf(out, PLAIN_MARK "s%s_%.*s", buf_cstr(&digits), STR_ARG(variable));
        return;
    }
    size_t mark = str_find(shape, PROFILE_TOKEN_MARK[0]);
    buf_add(out, str_head(shape, mark));
    buf_add(out, STR(SHAPED_MARK));
    for (size_t i = 0; i < SHAPED_DIGITS; i++)
        buf_add_char(out, ascii_upper(digits.ptr[i]));
    buf_add(out, str_skip(shape, mark + strlen(PROFILE_TOKEN_MARK)));
}

/* How many bytes at the start of `text` spell `wanted`; 0 if they do not. */
static size_t spelled_length(struct str text, struct str wanted)
{
    size_t at = 0;
    for (size_t i = 0; i < wanted.len; i++) {
        uint8_t byte = (uint8_t)wanted.ptr[i];
        if (at < text.len && text.ptr[at] == wanted.ptr[i])
            at++;
        else if (at + 2 < text.len && text.ptr[at] == '%' &&
                 ascii_hex_value(text.ptr[at + 1]) == byte / 16 &&
                 ascii_hex_value(text.ptr[at + 2]) == byte % 16)
            at += 3;
        else
            return 0;
    }
    return at;
}

static size_t mark_length(struct str text)
{
    static const struct str marks[] = {STR_INIT(PLAIN_MARK), STR_INIT(ALIAS_MARK),
                                       STR_INIT(SHAPED_MARK)};
    size_t length = 0;
    for (size_t i = 0; !length && i < ARRAY_LEN(marks); i++)
        length = spelled_length(text, marks[i]);
    return length;
}

bool placeholder_is_in(struct str text)
{
    static const bool first[256] = {['o'] = true, ['O'] = true, ['U'] = true, ['%'] = true};
    for (size_t i = 0; i + strlen(SHAPED_MARK) <= text.len; i++)
        if (first[(uint8_t)text.ptr[i]] && mark_length(str_skip(text, i)))
            return true;
    return false;
}

static size_t match(const struct keyring *keyring, struct str text, const struct keyring_key **key)
{
    FOR_EACH(each, keyring->keys) {
        size_t length = spelled_length(text, each->placeholder);
        if (length) {
            *key = each;
            return length;
        }
    }
    *key = NULL;
    size_t length = mark_length(text);
    while (length && length < text.len &&
           (ascii_is_alnum(text.ptr[length]) || text.ptr[length] == '_'))
        length++;
    return length;
}

bool placeholder_next(const struct keyring *keyring, struct str *rest,
                      struct placeholder_found *found)
{
    if (!placeholder_is_in(*rest))
        return false;
    for (size_t i = 0; i < rest->len; i++) {
        size_t length = match(keyring, str_skip(*rest, i), &found->key);
        if (length) {
            found->before = str_head(*rest, i);
            *rest = str_skip(*rest, i + length);
            return true;
        }
    }
    return false;
}

void key_spell(struct buf *out, struct str value, enum key_spelling spelling)
{
    if (spelling == SPELL_PLAIN) {
        buf_add(out, value);
        return;
    }
    for (size_t i = 0; i < value.len; i++) {
        char c = value.ptr[i];
        if (spelling == SPELL_JSON && (c == '"' || c == '\\' || c == '\t'))
            buf_add(out, (struct str){(char[]){'\\', c == '\t' ? 't' : c}, 2});
        else if (spelling == SPELL_JSON || (spelling == SPELL_PATH && c == ':'))
            buf_add_char(out, c);
        else
            percent_encode(out, (struct str){value.ptr + i, 1});
    }
}
