#include "base/logcall.h"

#include "base/text.h"

#define TRAILER " call="

/* A workload chooses its paths, and must not age the log with them. */
enum { CHAIN_BYTES_MAX = 2048, PATH_BYTES_MAX = 4096 };

static void add_part(struct buf *out, struct str part)
{
    buf_add_char(out, ',');
    text_escape_cut(out, part, " ,[]\\", PATH_BYTES_MAX);
}

void logcall_write(struct buf *out, const struct event *event)
{
    if (!event->mode.len)
        return;
    buf_add(out, STR(TRAILER));
    buf_add(out, event->mode);
    add_part(out, event->address);
    size_t start = out->len;
    add_part(out, event->binary.len ? event->binary : STR("-"));
    for (size_t i = 0; i < event->ancestor_count && out->len - start < CHAIN_BYTES_MAX; i++)
        if (event->ancestors[i].len &&
            !str_eq(event->ancestors[i], i ? event->ancestors[i - 1] : event->binary))
            add_part(out, event->ancestors[i]);
    buf_add_char(out, ',');
}

struct str logcall_find(struct str message)
{
    if (!str_starts(message, STR("NET:")) && !str_starts(message, STR("HTTP:")))
        return STR("");
    /* Free text, which could imitate one, ends in a bracket. */
    struct str last = str_skip(message, str_find_last(message, ' '));
    return str_starts(last, STR(TRAILER)) && str_ends(last, STR(",")) ? last : STR("");
}

static struct str next_word(struct str *rest)
{
    struct str word;
    (void)str_cut(*rest, ' ', &word, rest);
    return word;
}

static struct str without_bracket(struct str word)
{
    return str_head(word, word.len - str_ends(word, STR("]")));
}

static void read_url(struct str url, struct logcall *out)
{
    out->secure = str_consume(&url, STR("https://"));
    (void)str_consume(&url, STR("http://"));
    out->authority = str_head(url, str_find(url, '/'));
    out->path = str_skip(url, out->authority.len);
}

/* Values have their brackets escaped, so only a field starts with a bare one. */
static void read_brackets(struct str rest, struct logcall *out)
{
    while (rest.len) {
        if (str_consume(&rest, STR("[reason:"))) {
            out->reason = str_head(rest, str_find_last(rest, ']'));
            return;
        }
        struct str word = next_word(&rest);
        out->is_trial |= str_eq(word, STR("[" LOGCALL_TRIAL_KEY ":" LOGCALL_TRIAL_VALUE "]"));
        if (str_consume(&word, STR("[policy:"))) {
            out->rule = word;
            out->engine = str_skip(without_bracket(next_word(&rest)), strlen("engine:"));
        } else if (str_consume(&word, STR("[count:")) &&
                   !str_to_u64(without_bracket(word), UINT32_MAX, &out->count)) {
            out->count = 1;
        }
    }
}

bool logcall_read(const struct logline *line, struct logcall *out)
{
    *out = (struct logcall){.count = 1};
    struct str rest = line->message, kind = next_word(&rest);
    bool is_request = str_starts(kind, STR("HTTP:"));
    enum event_severity severity;
    if ((!is_request && !str_eq(kind, STR("NET:OPEN"))) ||
        !event_read_verdict(str_skip(line->message, kind.len), &severity, &out->action) ||
        out->action == ACTION_NONE)
        return false;
    (void)next_word(&rest), (void)next_word(&rest);
    struct str who = next_word(&rest);
    if (is_request) {
        out->method = who;
        read_url(next_word(&rest), out);
    } else if (str_consume(&rest, STR("-> "))) {
        out->chain = str_head(who, str_find_last(who, '('));
        out->authority = next_word(&rest);
    }
    read_brackets(rest, out);
    struct str trailer = line->call;
    if (str_consume(&trailer, STR(TRAILER)) && str_cut(trailer, ',', &out->mode, &trailer))
        (void)str_cut(trailer, ',', &out->address, &out->chain);
    return out->authority.len > 0;
}

bool logcall_next_caller(struct arena *arena, struct str *chain, struct str *path)
{
    if (!chain->len)
        return false;
    size_t end = 0;
    while (end < chain->len && chain->ptr[end] != ',')
        end += chain->ptr[end] == '\\' ? 2 : 1;
    *path = logcall_unescape(arena, str_head(*chain, end));
    *chain = str_skip(*chain, end + 1);
    return true;
}

static void add_utf8(struct buf *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (unsigned)(code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    buf_add_char(out, (char)(leads[more] | code >> 6 * more));
    while (more--)
        buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

struct str logcall_unescape(struct arena *arena, struct str word)
{
    if (!str_has(word, '\\'))
        return arena_str(arena, word);
    AUTO_BUF struct buf out = {0};
    while (word.len) {
        bool is_character = str_consume(&word, STR("\\u{"));
        if (!is_character && !str_consume(&word, STR("\\x{"))) {
            (void)str_consume(&word, STR("\\"));
            buf_add(&out, str_head(word, 1));
            word = str_skip(word, 1);
            continue;
        }
        struct str digits;
        uint32_t code = 0;
        (void)str_cut(word, '}', &digits, &word);
        for (size_t i = 0; i < digits.len; i++)
            code = code << 4 | ((uint32_t)ascii_hex_value(digits.ptr[i]) & 15);
        if (is_character)
            add_utf8(&out, code & 0x1fffff);
        else
            buf_add_char(&out, (char)code);
    }
    return arena_str(arena, buf_str(&out));
}
