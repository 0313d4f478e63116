#include "proxy/inspect/graphql_lexer.h"

#define QUOTES "\"\"\""

static struct str rest_of(const struct graphql_lexer *l)
{
    return str_skip(l->text, l->at);
}

/* NUL at the end. */
static char peek(const struct graphql_lexer *l)
{
    return (char)(l->at < l->text.len ? l->text.ptr[l->at] : 0);
}

static bool take(struct graphql_lexer *l, struct str wanted)
{
    bool there = str_starts(rest_of(l), wanted);
    l->at += there ? wanted.len : 0;
    return there;
}

static bool take_one_of(struct graphql_lexer *l, struct str bytes)
{
    bool there = str_has(bytes, peek(l));
    l->at += there;
    return there;
}

static char invalid(struct graphql_lexer *l, const char *problem)
{
    l->problem = problem;
    return TOKEN_INVALID;
}

static bool is_name_byte(char c)
{
    return ascii_is_alnum(c) || c == '_';
}

/* Stops at anything that some parser takes for the end of a line, and only LF may be there. */
static bool skip_comment(struct graphql_lexer *l)
{
    for (; (uint8_t)peek(l) >= ' ' || peek(l) == '\t'; l->at++)
        if ((uint8_t)peek(l) > 0x7f && (take(l, STR("\xc2\x85")) || take(l, STR("\xe2\x80\xa8")) ||
                                        take(l, STR("\xe2\x80\xa9"))))
            return false;
    return l->at == l->text.len || take(l, STR("\n")) || take(l, STR("\r\n"));
}

static bool skip_ignored(struct graphql_lexer *l)
{
    while (take_one_of(l, STR(" \t\r\n,")) || take(l, STR("\xef\xbb\xbf")) || peek(l) == '#')
        if (peek(l) == '#' && !skip_comment(l))
            return false;
    return true;
}

static size_t take_digits(struct graphql_lexer *l)
{
    size_t start = l->at;
    while (ascii_is_digit(peek(l)))
        l->at++;
    return l->at - start;
}

static char read_number(struct graphql_lexer *l)
{
    take(l, STR("-"));
    bool sound = take(l, STR("0")) || take_digits(l);
    if (take(l, STR(".")))
        sound &= take_digits(l) > 0;
    if (take_one_of(l, STR("eE"))) {
        take_one_of(l, STR("+-"));
        sound &= take_digits(l) > 0;
    }
    if (!sound || is_name_byte(peek(l)) || peek(l) == '.')
        return invalid(l, "a number is malformed");
    return TOKEN_LITERAL;
}

static bool take_escape(struct graphql_lexer *l)
{
    if (!take(l, STR("u")))
        return take_one_of(l, STR("\"\\/bfnrt"));
    bool braced = take(l, STR("{"));
    size_t digits = 0;
    for (; digits < (braced ? 8U : 4U) && ascii_hex_value(peek(l)) >= 0; digits++)
        l->at++;
    return braced ? digits && take(l, STR("}")) : digits == 4;
}

static char read_string(struct graphql_lexer *l)
{
    while (!take(l, STR("\""))) {
        char c = peek(l);
        if ((uint8_t)c < ' ' && c != '\t')
            return invalid(l, "a string is unfinished or has a control character");
        l->at++;
        if (c == '\\' && !take_escape(l))
            return invalid(l, "a string has a bad escape");
    }
    return TOKEN_LITERAL;
}

static char read_block_string(struct graphql_lexer *l)
{
    static const char unclear[] = "parsers disagree on where this block string ends";
    while (!take(l, STR(QUOTES))) {
        if (take(l, STR("\\\\" QUOTES)) || take(l, STR("\\" QUOTES "\"")))
            return invalid(l, unclear);
        if (take(l, STR("\\" QUOTES)) || take_one_of(l, STR("\t\r\n")))
            continue;
        if ((uint8_t)peek(l) < ' ')
            return invalid(l, "a block string is unfinished or has a control character");
        l->at++;
    }
    return (char)(peek(l) == '"' ? invalid(l, unclear) : TOKEN_LITERAL);
}

static char read_token(struct graphql_lexer *l)
{
    char c = peek(l);
    if (l->at == l->text.len)
        return TOKEN_END;
    if (take_one_of(l, STR("!$():=@[]{}")) || take(l, STR("...")))
        return c;
    if (c == '-' || ascii_is_digit(c))
        return read_number(l);
    if (take(l, STR(QUOTES)))
        return read_block_string(l);
    if (take(l, STR("\"")))
        return read_string(l);
    if (!is_name_byte(c))
        return invalid(l, "this character cannot be here");
    while (is_name_byte(peek(l)))
        l->at++;
    return TOKEN_NAME;
}

void graphql_next_token(struct graphql_lexer *l)
{
    if (l->kind == TOKEN_INVALID)
        return;
    if (!skip_ignored(l)) {
        l->kind = invalid(l, "a comment has a character at which only some parsers end it");
        return;
    }
    size_t start = l->at;
    l->kind = read_token(l);
    l->token = str_head(str_skip(l->text, start), l->at - start);
}
