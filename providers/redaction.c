#include "providers/redaction.h"

#include "base/event.h"
#include "base/json.h"

enum {
    SECRET_MIN = 4, /* anything shorter is in every sentence */
    /* A server's codes, as InvalidAuthenticationToken, must stay readable. */
    TOKEN_MIN_WITH_DIGIT = 16,
    TOKEN_MIN_WITH_CAPITAL = 32,
    /* A word that holds 16 bytes of a source holds one of these samples of it. */
    SAMPLE_SIZE = 12,
    SAMPLE_STEP = TOKEN_MIN_WITH_DIGIT - SAMPLE_SIZE + 1,
    ERROR_MAX = 800,
    SEARCHED_MAX = 4096, /* of an error, which shrinks as tokens go */
};

static void add_source(struct redaction *self, struct arena *arena, struct str text, bool is_secret)
{
    *ARENA_PUSH(arena, self->sources, self->count) =
        (struct redaction_source){arena_str(arena, text), is_secret};
    /* JSON may escape a token's '/' or '+', and the script may decode it. Our writer does not. */
    yyjson_val *value;
    if (str_has(text, '\\') && json_parse(arena, text, &value, &(struct err){""}))
        *ARENA_PUSH(arena, self->sources, self->count) =
            (struct redaction_source){json_object_text(arena, value), false};
}

void redaction_add_secret(struct redaction *self, struct arena *arena, struct str secret)
{
    add_source(self, arena, str_trim(secret), true);
}

void redaction_add_document(struct redaction *self, struct arena *arena, struct str document)
{
    add_source(self, arena, document, false);
}

static size_t secret_length(const struct redaction *self, struct str text)
{
    size_t longest = 0;
    for (size_t i = 0; i < self->count; i++) {
        const struct redaction_source *source = &self->sources[i];
        if (source->is_secret && source->text.len >= SECRET_MIN && str_starts(text, source->text))
            longest = size_max(longest, source->text.len);
    }
    return longest;
}

/* Both alphabets of base64, and the backslash with which JSON may escape a slash. */
static bool is_word_part(char c)
{
    return ascii_is_alnum(c) || str_has(STR("-_+/\\"), c);
}

/* The script may have put text of its own around a token. */
static bool is_from_a_source(const struct redaction *self, struct str word)
{
    for (word = str_head(word, ERROR_MAX); word.len >= SAMPLE_SIZE;
         word = str_skip(word, SAMPLE_STEP))
        for (size_t i = 0; i < self->count; i++)
            if (str_contains(self->sources[i].text, str_head(word, SAMPLE_SIZE)))
                return true;
    return false;
}

/* The word at the start of `text`, and whether it could be a token. */
static bool take_word(struct str text, struct str *word)
{
    size_t length = 0;
    bool has_capital = false, has_digit = false;
    for (; length < text.len && is_word_part(text.ptr[length]); length++)
        has_capital |= text.ptr[length] != ascii_lower(text.ptr[length]);
    *word = str_head(text, length);
    /* Without a capital it is no base64, and a slash parts the words of a path. */
    if (!has_capital)
        word->len = str_find(*word, '/');
    for (size_t i = 0; i < word->len; i++)
        has_digit |= ascii_is_digit(word->ptr[i]);
    return (has_digit && word->len >= TOKEN_MIN_WITH_DIGIT) ||
           (has_capital && word->len >= TOKEN_MIN_WITH_CAPITAL);
}

static void add_without_secrets(struct buf *out, const struct redaction *self, struct str text)
{
    while (text.len && out->len < SEARCHED_MAX) {
        size_t hidden = secret_length(self, text);
        buf_add(out, hidden ? STR(PLACEHOLDER_SHOWN) : str_head(text, 1));
        text = str_skip(text, size_max(hidden, 1));
    }
}

static void add_without_tokens(struct buf *out, const struct redaction *self, struct str text)
{
    while (text.len && out->len < ERROR_MAX) {
        struct str word;
        bool hidden = take_word(text, &word) && is_from_a_source(self, word);
        size_t taken = size_max(word.len, 1);
        buf_add(out, hidden ? STR(PLACEHOLDER_SHOWN)
                            : str_head(text, size_min(taken, ERROR_MAX - out->len)));
        text = str_skip(text, taken);
    }
}

/* Secrets go first: hiding a word that holds the start of one would leave its rest unrecognised. */
const char *redaction_apply(const struct redaction *self, struct arena *arena, struct str error)
{
    AUTO_BUF struct buf searched = {.secret = true}, clean = {0};
    add_without_secrets(&searched, self, error);
    add_without_tokens(&clean, self, buf_str(&searched));
    return arena_cstr(arena, buf_str(&clean));
}
