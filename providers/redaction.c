#include "providers/redaction.h"

#include "base/buf.h"

enum {
    SECRET_MIN = 4, /* anything shorter is in every sentence */
    /* A server's codes, as InvalidAuthenticationToken, must stay readable. */
    TOKEN_MIN_WITH_DIGIT = 16,
    TOKEN_MIN_WITH_CAPITAL = 32,
    ERROR_MAX = 800,
};

void redaction_add_secret(struct redaction *self, struct arena *arena, struct str secret)
{
    *ARENA_PUSH(arena, self->sources, self->count) =
        (struct redaction_source){arena_str(arena, str_trim(secret)), true};
}

void redaction_add_document(struct redaction *self, struct arena *arena, struct str document)
{
    *ARENA_PUSH(arena, self->sources, self->count) =
        (struct redaction_source){arena_str(arena, document), false};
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

/* The script may have put text of its own before or after a token, so three parts are sought. */
static bool is_from_a_source(const struct redaction *self, struct str word)
{
    size_t spare = word.len - TOKEN_MIN_WITH_DIGIT;
    for (size_t i = 0; i < self->count; i++)
        for (size_t halves = 0; halves <= 2; halves++)
            if (str_contains(self->sources[i].text,
                             str_head(str_skip(word, spare * halves / 2), TOKEN_MIN_WITH_DIGIT)))
                return true;
    return false;
}

static size_t token_length(const struct redaction *self, struct str text)
{
    size_t length = 0, least = SIZE_MAX;
    for (; length < text.len && is_word_part(text.ptr[length]); length++) {
        char c = text.ptr[length];
        if (ascii_is_digit(c))
            least = TOKEN_MIN_WITH_DIGIT;
        else if (c != ascii_lower(c))
            least = size_min(least, TOKEN_MIN_WITH_CAPITAL);
    }
    return length >= least && is_from_a_source(self, str_head(text, length)) ? length : 0;
}

const char *redaction_apply(const struct redaction *self, struct arena *arena, struct str error)
{
    AUTO_BUF struct buf clean = {0};
    for (bool in_word = false; error.len && clean.len < ERROR_MAX;) {
        size_t hidden =
            size_max(secret_length(self, error), in_word ? 0 : token_length(self, error));
        in_word = !hidden && is_word_part(*error.ptr);
        buf_add(&clean, hidden ? STR("[CREDENTIAL]") : str_head(error, 1));
        error = str_skip(error, size_max(hidden, 1));
    }
    return arena_cstr(arena, buf_str(&clean));
}
