#include "base/shebang.h"

#include "base/pathname.h"

static struct str next_word(struct str *line)
{
    *line = str_trim(*line);
    struct str word = str_head(*line, size_min(str_find(*line, ' '), str_find(*line, '\t')));
    *line = str_skip(*line, word.len);
    return word;
}

struct str shebang_interpreter(struct str head)
{
    struct str line = str_head(head, size_min(str_find(head, '\n'), str_find(head, '\0')));
    if (!str_consume(&line, STR("#!")))
        return STR("");
    struct str program = next_word(&line);
    if (str_eq(pathname_last(program), STR("env"))) {
        do
            program = next_word(&line);
        while (str_starts(program, STR("-")) || str_has(program, '='));
    }
    return program;
}
