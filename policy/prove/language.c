#include "policy/prove/language.h"

#include "policy/target.h"

/* Each step function gives the state after a byte, or REFUSED. Given END, any other answer says
 * that the text may end here. */
enum { REFUSED = -1, END = 0 };

static int step_text(int state, uint8_t c)
{
    enum { WHOLE, ONE_DUE, TWO_DUE, THREE_DUE, AFTER_E0, AFTER_ED, AFTER_F0, AFTER_F4 };
    static const struct {
        uint8_t state, low, high, next;
    } table[] = {
        {WHOLE, 0x00, 0x7f, WHOLE},       {WHOLE, 0xc2, 0xdf, ONE_DUE},
        {WHOLE, 0xe0, 0xe0, AFTER_E0},    {WHOLE, 0xed, 0xed, AFTER_ED},
        {WHOLE, 0xe1, 0xef, TWO_DUE},     {WHOLE, 0xf0, 0xf0, AFTER_F0},
        {WHOLE, 0xf1, 0xf3, THREE_DUE},   {WHOLE, 0xf4, 0xf4, AFTER_F4},
        {ONE_DUE, 0x80, 0xbf, WHOLE},     {TWO_DUE, 0x80, 0xbf, ONE_DUE},
        {THREE_DUE, 0x80, 0xbf, TWO_DUE}, {AFTER_E0, 0xa0, 0xbf, ONE_DUE},
        {AFTER_ED, 0x80, 0x9f, ONE_DUE},  {AFTER_F0, 0x90, 0xbf, TWO_DUE},
        {AFTER_F4, 0x80, 0x8f, TWO_DUE},
    };
    for (size_t i = 0; i < ARRAY_LEN(table); i++)
        if (table[i].state == state && table[i].low <= c && c <= table[i].high)
            return table[i].next;
    return REFUSED;
}

static int step_method(int started, uint8_t c)
{
    if (c == END)
        return started ? started : REFUSED;
    bool token = ascii_is_alnum((char)c) || str_has(STR("!#$%&'*+-.^_`|~"), (char)c);
    return token && ascii_upper((char)c) == (char)c ? 1 : REFUSED;
}

static int step_name(int started, uint8_t c)
{
    if (c == END || ascii_is_digit((char)c))
        return started ? started : REFUSED;
    return ascii_is_alnum((char)c) || c == '_' ? 1 : REFUSED;
}

static int step_name_or_none(int started, uint8_t c)
{
    return c == END ? started : step_name(started, c);
}

/* The last label must not read as a number. */
static int step_host(int state, uint8_t c)
{
    enum { EMPTY, ZERO, DECIMAL, HEXADECIMAL, WORD };
    if (c == END)
        return state == WORD ? state : REFUSED;
    if (c == '.')
        return state == EMPTY ? REFUSED : EMPTY;
    if (ascii_lower((char)c) != (char)c || !(ascii_is_alnum((char)c) || c == '-' || c == '_'))
        return REFUSED;
    if (state <= DECIMAL && ascii_is_digit((char)c))
        return state == EMPTY && c == '0' ? ZERO : DECIMAL;
    bool hexadecimal =
        state == HEXADECIMAL ? ascii_hex_value((char)c) >= 0 : state == ZERO && c == 'x';
    return hexadecimal ? HEXADECIMAL : WORD;
}

/* Where a file's name or a request's path stands within its last part. */
enum part {
    START,
    AFTER_SLASH,
    AFTER_ESCAPED_SLASH,
    DOT,
    TWO_DOTS,
    NAMED,
    CUT_EMPTY, /* after %3B, the decoded reading drops the rest of the part */
    CUT_NAMED,
    PARTS,
};

static enum part part_after(enum part part, uint8_t c)
{
    if (part >= CUT_EMPTY)
        return part;
    if (c != '.' || part >= TWO_DOTS)
        return NAMED;
    return part == DOT ? TWO_DOTS : DOT;
}

static int step_file(int part, uint8_t c)
{
    if (c == END)
        return part == NAMED ? part : REFUSED;
    if (c == '/')
        return part == START || part == NAMED ? AFTER_SLASH : REFUSED;
    return part == START ? REFUSED : (int)part_after((enum part)part, c);
}

static bool may_end_part(enum part part)
{
    return part != START && part != DOT && part != TWO_DOTS;
}

static bool is_spelled_plainly(uint8_t c)
{
    char spelling[3];
    return target_spell_next(&(struct str){(const char *)&c, 1}, spelling) == 1;
}

/* The state is a part, plus PARTS times the progress through an escape: 1 after its '%', then its
 * first digit, where all from 8 on are alike. The escaped separators are moves of their own. */
static int step_path(int state, uint8_t c)
{
    enum part part = (enum part)(state % PARTS);
    int escape = state / PARTS;
    int digit = ascii_upper((char)c) == (char)c ? ascii_hex_value((char)c) : -1;
    if (escape == 1)
        return digit < 2 ? REFUSED : (int)part + PARTS * (digit < 8 ? digit : 8);
    if (escape) {
        uint8_t byte = (uint8_t)(escape * 16 + digit);
        bool special = byte == '\\' || byte == ';' || byte == 0x7f;
        return digit < 0 || special || is_spelled_plainly(byte) ? REFUSED : (int)part;
    }
    if (c == END)
        return may_end_part(part) ? state : REFUSED;
    if (c == '/')
        return part == START || (part != AFTER_SLASH && may_end_part(part)) ? AFTER_SLASH : REFUSED;
    if (part == START || (c != '%' && !is_spelled_plainly(c)))
        return REFUSED;
    return (int)part_after(part, c) + (c == '%' ? PARTS : 0);
}

static int16_t decoded_byte(enum part part, uint8_t c)
{
    if (c == '/')
        return part == START || part == NAMED || part == CUT_NAMED ? '/' : NO_BYTE;
    return (int16_t)(part >= CUT_EMPTY ? NO_BYTE : c);
}

static size_t add_separators(struct move *moves, enum part part)
{
    bool named = part == NAMED || part == CUT_NAMED;
    moves[0] = (struct move){{'%', '2', 'F'}, 3, AFTER_ESCAPED_SLASH, decoded_byte(part, '/')};
    moves[1] = (struct move){{'%', '5', 'C'}, 3, AFTER_ESCAPED_SLASH, decoded_byte(part, '/')};
    moves[2] = (struct move){{'%', '3', 'B'}, 3, named ? CUT_NAMED : CUT_EMPTY, NO_BYTE};
    return 3;
}

/* Every byte once: small letters, the rest of printable ASCII from '0' on, then what is left. */
static uint8_t nth_byte(unsigned n)
{
    static const uint8_t runs[][2] = {{'a', 'z'}, {'A', 'Z'}, {'0', '@'}, {'[', '`'},
                                      {'!', '/'}, {'{', 255}, {0, ' '}};
    size_t run = 0;
    for (; n > (unsigned)(runs[run][1] - runs[run][0]); run++)
        n -= runs[run][1] - runs[run][0] + 1U;
    return (uint8_t)(runs[run][0] + n);
}

const struct moves *language_moves(struct languages *languages, enum language_name name,
                                   uint8_t state)
{
    static int (*const steps[])(int, uint8_t) = {
        [LANGUAGE_TEXT] = step_text, [LANGUAGE_METHOD] = step_method,
        [LANGUAGE_NAME] = step_name, [LANGUAGE_NAME_OR_NONE] = step_name_or_none,
        [LANGUAGE_HOST] = step_host, [LANGUAGE_FILE] = step_file,
        [LANGUAGE_PATH] = step_path,
    };
    if (languages->moves[name][state])
        return languages->moves[name][state];
    struct move *items = arena_alloc(languages->arena, 256, sizeof *items);
    struct moves *moves = ARENA_NEW(languages->arena, struct moves);
    *moves = (struct moves){.items = items, .may_end = steps[name](state, END) != REFUSED};
    for (unsigned n = 0; n < 256; n++) {
        uint8_t c = nth_byte(n);
        int next = c == END ? REFUSED : steps[name](state, c);
        if (next == REFUSED)
            continue;
        struct move move = {{(char)c}, 1, (uint8_t)next, NO_BYTE};
        if (name == LANGUAGE_PATH)
            move.decoded = decoded_byte((enum part)(state % PARTS), c);
        items[moves->count++] = move;
    }
    if (name == LANGUAGE_PATH && moves->may_end)
        moves->count += add_separators(items + moves->count, (enum part)state);
    languages->moves[name][state] = moves;
    return moves;
}
