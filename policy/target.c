#include "policy/target.h"

#include "base/text.h"

/* Text being written to one of the space's arrays, which have room for the worst case. */
struct writer {
    char *ptr;
    size_t len;
};

static void put(struct writer *w, const char *bytes, size_t len)
{
    memcpy(w->ptr + w->len, bytes, len);
    w->len += len;
}

static struct str written(const struct writer *w)
{
    return (struct str){w->ptr, w->len};
}

static bool is_control(int byte)
{
    return byte < ' ' || byte == 0x7f;
}

/* The byte that the escape at the start of `text` stands for, or -1. */
static int escaped_byte(struct str text)
{
    if (text.len < 3 || text.ptr[0] != '%')
        return -1;
    int high = ascii_hex_value(text.ptr[1]), low = ascii_hex_value(text.ptr[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

size_t target_spell_next(struct str *path, char spelling[3])
{
    int escaped = escaped_byte(*path);
    char c = (char)(escaped < 0 ? path->ptr[0] : escaped);
    *path = str_skip(*path, escaped < 0 ? 1 : 3);
    spelling[0] = c;
    if (ascii_is_alnum(c) || (c == '/' && escaped < 0) || str_has(STR("-._~!$&'()*+,=:@"), c))
        return 1;
    spelling[0] = '%';
    spelling[1] = "0123456789ABCDEF"[(unsigned char)c / 16];
    spelling[2] = "0123456789ABCDEF"[(unsigned char)c % 16];
    return 3;
}

static bool check_bytes(struct str text, struct err *err)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c <= ' ' || c >= 0x7f || c == '#')
            return fail(err, "the request target has a space, '#', control or non-ASCII byte; "
                             "percent-encode it");
    }
    return true;
}

static bool check_path(struct str path, struct err *err)
{
    if (!str_starts(path, STR("/")))
        return fail(err, "the request target is neither a path nor a URL; start it with '/'");
    if (path.len > TARGET_PATH_MAX)
        return fail(err, "the request path is longer than %d bytes; shorten it", TARGET_PATH_MAX);
    for (; (path = str_skip(path, str_find(path, '%'))).len; path = str_skip(path, 3)) {
        int byte = escaped_byte(path);
        if (byte < 0)
            return fail(err, "the request path has a '%%' that starts no escape; write %%25");
        if (is_control(byte))
            return fail(err, "the request path has an escaped control byte; remove it");
    }
    return true;
}

/* Takes "scheme://authority" off the front, if it is there. */
static struct str take_origin(struct str text, struct target *out)
{
    size_t length = 0;
    while (length < text.len && ascii_is_alnum(text.ptr[length]))
        length++;
    struct str rest = str_skip(text, length);
    if (!length || !str_consume(&rest, STR("://")))
        return text;
    out->scheme = str_head(text, length);
    out->authority = str_head(rest, str_find(rest, '/'));
    rest = str_skip(rest, out->authority.len);
    return rest.len ? rest : STR("/");
}

static void put_segment(struct str segment, struct writer *path, struct writer *forward)
{
    while (segment.len) {
        const char *start = segment.ptr;
        char *spelling = path->ptr + path->len;
        size_t length = target_spell_next(&segment, spelling);
        path->len += length;
        if (*start == '%')
            put(forward, start, 3);
        else
            put(forward, spelling, length);
    }
}

/* Drops what follows the last '/', after first dropping that '/' if `parent`. */
static void drop_segment(struct writer *w, bool parent)
{
    w->len = str_find_last(written(w), '/');
    if (parent)
        w->len = str_find_last(written(w), '/');
    w->len++;
}

static size_t dot_count(struct str segment)
{
    return str_eq(segment, STR(".")) || str_eq(segment, STR("..")) ? segment.len : 0;
}

static bool reduce_path(struct str rest, struct target_space *space, struct target *out,
                        struct err *err)
{
    struct writer path = {space->path, 0}, forward = {space->forward, 0};
    for (struct str segment; str_consume(&rest, STR("/")); rest = str_skip(rest, segment.len)) {
        segment = str_head(rest, str_find(rest, '/'));
        if (!str_ends(written(&path), STR("/"))) {
            put(&path, "/", 1);
            put(&forward, "/", 1);
        }
        size_t start = path.len;
        put_segment(str_head(segment, str_find(segment, ';')), &path, &forward);
        size_t dots = dot_count(str_skip(written(&path), start));
        if (dots == 2 && start == 1)
            return fail(err, "the request path has '..' above the root; remove it");
        if (dots) {
            drop_segment(&path, dots == 2);
            drop_segment(&forward, dots == 2);
        }
    }
    out->path = written(&path);
    out->forward = written(&forward);
    return true;
}

/* Takes bytes up to the next separator of the decoded reading, which it returns; 0 at the end. */
static char next_decoded_part(struct str *rest, struct str *part, struct target *out)
{
    for (size_t i = 0; i < rest->len; i++) {
        int escaped = escaped_byte(str_skip(*rest, i));
        if (rest->ptr[i] != '/' && escaped != '/' && escaped != '\\' && escaped != ';')
            continue;
        out->only_slashes_encoded &= escaped < 0 || escaped == '/';
        *part = str_head(*rest, i);
        *rest = str_skip(*rest, i + (escaped < 0 ? 1 : 3));
        return escaped == ';' ? ';' : '/';
    }
    *part = *rest;
    return 0;
}

static bool decode_separators(struct target_space *space, struct target *out, struct err *err)
{
    struct writer decoded = {space->decoded, 0};
    struct str rest = out->path, part;
    out->only_slashes_encoded = true;
    for (char before = '/'; before;) {
        char after = next_decoded_part(&rest, &part, out);
        if (before == '/' && dot_count(part))
            return fail(err, "the request path has '.' or '..' beside an escaped separator, which "
                             "servers read differently; remove it");
        if (before == '/')
            put(&decoded, part.ptr, part.len);
        if (after == '/' && !str_ends(written(&decoded), STR("/")))
            put(&decoded, "/", 1);
        before = after;
    }
    if (decoded.len != out->path.len)
        out->decoded = written(&decoded);
    return true;
}

/* Writes a key or value and a NUL. False if it cannot be read as text. */
static bool put_decoded(struct writer *w, struct str text)
{
    size_t start = w->len;
    for (size_t i = 0; i < text.len; i++) {
        int byte = text.ptr[i] == '+' ? ' ' : text.ptr[i];
        if (byte == '%') {
            byte = escaped_byte(str_skip(text, i));
            i += 2;
        }
        if (byte <= 0)
            return false;
        w->ptr[w->len++] = (char)byte;
    }
    put(w, "", 1);
    return utf8_valid(str_skip(written(w), start));
}

static void decode_query(struct target_space *space, struct target *out)
{
    struct writer pairs = {space->query, 0};
    struct str rest = str_skip(out->query, 1), pair, key, value;
    out->query_is_text = true;
    while (str_next(&rest, '&', &pair)) {
        size_t start = pairs.len;
        str_cut(pair, '=', &key, &value);
        if (pair.len && (!put_decoded(&pairs, key) || !put_decoded(&pairs, value))) {
            pairs.len = start;
            out->query_is_text = false;
        }
    }
    out->parameters = written(&pairs);
}

bool target_parse(struct str text, struct target_space *space, struct target *out, struct err *err)
{
    size_t mark = str_find(text, '?');
    *out = (struct target){.query = str_skip(text, mark)};
    if (out->query.len > TARGET_QUERY_MAX)
        return fail(err, "the query is longer than %d bytes; shorten it", TARGET_QUERY_MAX);
    struct str path = out->sent = take_origin(str_head(text, mark), out);
    if (!check_bytes(text, err) || !check_path(path, err) || !reduce_path(path, space, out, err))
        return false;
    decode_query(space, out);
    return !str_has(out->path, '%') || decode_separators(space, out, err);
}

bool target_next_parameter(struct str *rest, struct str *key, struct str *value)
{
    return str_next(rest, '\0', key) && str_next(rest, '\0', value);
}
