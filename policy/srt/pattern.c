/* Rewrites the expression in POSIX's extended syntax. */
#include "policy/srt/pattern.h"

#include "base/buf.h"

enum { SOURCE_MAX = 1024, NOT_ONE_BYTE = -1 };

struct bytes {
    bool has[256];
};

struct rewriter {
    struct str rest;
    struct buf out;
    size_t groups, first_capture;
    struct err *err;
};

static char take(struct rewriter *r)
{
    char c = r->rest.ptr[0];
    r->rest = str_skip(r->rest, 1);
    return c;
}

static bool is_of_class(char name, char c)
{
    if (name == 'd')
        return ascii_is_digit(c);
    return name == 'w' ? ascii_is_alnum(c) || c == '_' : str_has(STR(" \t\n\v\f\r"), c);
}

/* After a backslash. A class is added to the set; a single byte is only given back. */
static bool read_escape(struct rewriter *r, struct bytes *set, int *byte)
{
    if (!r->rest.len)
        return fail(r->err, "a '\\' escapes nothing; remove it");
    char c = take(r);
    size_t control = str_find(STR("tnvfr"), c);
    *byte = NOT_ONE_BYTE;
    if (str_has(STR("dwsDWS"), c)) {
        for (int each = 0; each < 256; each++)
            set->has[each] |= is_of_class(ascii_lower(c), (char)each) == (c == ascii_lower(c));
    } else if (control < strlen("tnvfr")) {
        *byte = '\t' + (int)control;
    } else if (c == 'x' && r->rest.len > 1 && ascii_hex_value(r->rest.ptr[0]) >= 0 &&
               ascii_hex_value(r->rest.ptr[1]) >= 0) {
        *byte = 16 * ascii_hex_value(take(r));
        *byte += ascii_hex_value(take(r));
    } else if (ascii_is_alnum(c)) {
        return fail(r->err, "'\\%c' is not supported; write the text itself", c);
    } else {
        *byte = (uint8_t)c;
    }
    return true;
}

static bool read_member(struct rewriter *r, struct bytes *set, int *byte)
{
    *byte = (uint8_t)take(r);
    if (*byte == '\\' && !read_escape(r, set, byte))
        return false;
    if (*byte != NOT_ONE_BYTE)
        set->has[*byte] = true;
    return true;
}

static bool read_class(struct rewriter *r, struct bytes *set)
{
    bool negated = str_consume(&r->rest, STR("^"));
    while (!str_consume(&r->rest, STR("]"))) {
        int first, last;
        if (!r->rest.len)
            return fail(r->err, "a '[' is never closed; add ']'");
        if (!read_member(r, set, &first))
            return false;
        if (first == NOT_ONE_BYTE || r->rest.len < 2 || r->rest.ptr[1] == ']' ||
            !str_consume(&r->rest, STR("-")))
            continue;
        if (!read_member(r, set, &last))
            return false;
        set->has['-'] |= last == NOT_ONE_BYTE;
        while (first < last)
            set->has[first++] = true;
    }
    for (size_t i = 0; negated && i < ARRAY_LEN(set->has); i++)
        set->has[i] = !set->has[i];
    return true;
}

/* POSIX has no escapes in brackets, so the special members go where they mean themselves. 0xFF,
 * which UTF-8 never has, keeps '^' from coming first and the set from being empty. */
static void write_set(struct buf *out, struct bytes set)
{
    static const char last[] = "[^-";
    bool late[sizeof last];
    buf_add(out, set.has[']'] ? STR("[]\xff") : STR("[\xff"));
    for (size_t i = 0; last[i]; i++) {
        late[i] = set.has[(uint8_t)last[i]];
        set.has[(uint8_t)last[i]] = false;
    }
    set.has[']'] = set.has[0xff] = false;
    for (int first = 1, end; first < 0xff; first = end + 1) {
        for (end = first; set.has[end];)
            end++;
        if (end > first)
            buf_printf(out, "%c-%c", first, end - 1);
    }
    for (size_t i = 0; last[i]; i++)
        if (late[i])
            buf_add_char(out, last[i]);
    buf_add_char(out, ']');
}

static bool open_group(struct rewriter *r)
{
    bool captures = !str_consume(&r->rest, STR("?:"));
    if (captures && str_starts(r->rest, STR("?"))) {
        struct str name;
        if (!str_consume(&r->rest, STR("?<")) || !str_cut(r->rest, '>', &name, &r->rest) ||
            !str_consists_of(name, "_"))
            return fail(r->err, "lookaround and flags are not supported; match the text around "
                                "the secret outside its group");
    }
    r->groups++;
    if (captures && !r->first_capture)
        r->first_capture = r->groups;
    buf_add_char(&r->out, '(');
    return true;
}

static size_t quantifier_length(struct str text)
{
    size_t end = 1;
    if (text.ptr[0] != '{')
        return str_has(STR("*+?"), text.ptr[0]);
    while (end < text.len && (ascii_is_digit(text.ptr[end]) || (end > 1 && text.ptr[end] == ',')))
        end++;
    return end > 1 && end < text.len && text.ptr[end] == '}' ? end + 1 : 0;
}

static bool rewrite_next(struct rewriter *r)
{
    size_t kept = quantifier_length(r->rest);
    if (kept && str_starts(str_skip(r->rest, kept), STR("?")))
        return fail(
            r->err,
            "lazy quantifiers are not supported; write [^\"]* in place of .*? before a quote");
    if (str_starts(r->rest, STR("\\b")) || str_starts(r->rest, STR("\\B")))
        kept = 2;
    if (str_has(STR(")|^$"), r->rest.ptr[0]))
        kept = 1;
    if (kept) {
        buf_add(&r->out, str_head(r->rest, kept));
        r->rest = str_skip(r->rest, kept);
        return true;
    }
    if (str_consume(&r->rest, STR("(")))
        return open_group(r);
    struct bytes set = {0};
    int byte;
    if (str_consume(&r->rest, STR("."))) {
        memset(set.has, true, sizeof set.has);
        set.has['\n'] = set.has['\r'] = false;
    } else if (str_consume(&r->rest, STR("[")) ? !read_class(r, &set)
                                               : !read_member(r, &set, &byte)) {
        return false;
    }
    write_set(&r->out, set);
    return true;
}

bool pattern_prepare(struct pattern *pattern, struct str source, struct err *err)
{
    if (source.len > SOURCE_MAX)
        return fail(err, "it is longer than %d bytes; shorten it", SOURCE_MAX);
    struct rewriter r = {.rest = source, .err = err};
    bool sound = true;
    while (sound && r.rest.len)
        sound = rewrite_next(&r);
    AUTO_BUF struct buf posix = r.out;
    if (!sound)
        return false;
    if (!r.first_capture || r.first_capture >= PATTERN_GROUPS_MAX)
        return fail(err, "none of its first %d groups captures; put the secret in parentheses",
                    PATTERN_GROUPS_MAX - 1);
    int code = regcomp(&pattern->compiled, buf_cstr(&posix), REG_EXTENDED);
    if (code) {
        char why[128];
        regerror(code, &pattern->compiled, why, sizeof why);
        return fail(err, "%s; correct it, and keep counts in {} below 256", why);
    }
    pattern->group = r.first_capture;
    return pattern->ready = true;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern->ready)
        regfree(&pattern->compiled);
    pattern->ready = false;
}

bool pattern_next(const struct pattern *pattern, struct str text, size_t *offset,
                  struct str *capture)
{
    regmatch_t found[PATTERN_GROUPS_MAX];
    if (*offset > text.len)
        return false;
    const char *start = text.ptr + *offset;
    int code =
        regexec(&pattern->compiled, start, pattern->group + 1, found, *offset ? REG_NOTBOL : 0);
    if (code == REG_NOMATCH)
        return false;
    const regmatch_t *group = &found[pattern->group];
    *capture = code || group->rm_so < 0
                   ? (struct str){0}
                   : (struct str){start + group->rm_so, (size_t)(group->rm_eo - group->rm_so)};
    *offset =
        code ? text.len + 1 : *offset + (size_t)found[0].rm_eo + (found[0].rm_eo == found[0].rm_so);
    return true;
}
