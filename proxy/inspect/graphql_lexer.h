/* Splits a GraphQL document, which must be UTF-8, into tokens. Private to the reader. */
#pragma once

#include "base/str.h"

/* A punctuator's kind is its first character. */
enum { TOKEN_END, TOKEN_NAME, TOKEN_LITERAL, TOKEN_INVALID };

struct graphql_lexer {
    struct str text;
    size_t at; /* past the token */
    char kind;
    struct str token;
    const char *problem; /* with TOKEN_INVALID, which lasts */
};

void graphql_next_token(struct graphql_lexer *lexer);
