#include "cli/mirrors/urls.h"

#include "base/buf.h"
#include "net/url.h"

enum { KEY_LENGTH_MIN = 16 };

/* Some registries take their token as a part of the path. Names have few changes between small
 * letters, capitals and digits. */
static bool looks_like_key(struct str part)
{
    size_t changes = 0;
    for (size_t i = 1; i < part.len; i++) {
        char a = part.ptr[i - 1], b = part.ptr[i];
        changes += ascii_is_digit(a) != ascii_is_digit(b) ||
                   (a == ascii_lower(a)) != (b == ascii_lower(b));
    }
    return part.len >= KEY_LENGTH_MIN && changes >= 5;
}

static bool path_may_hold_key(struct str path)
{
    for (struct str part; str_next(&path, '/', &part);)
        if (looks_like_key(part) || str_has(part, '$'))
            return true;
    return false;
}

static bool read_url(struct arena *arena, struct str text, struct mirror_urls *out,
                     struct mirror_place *place, struct buf *clean)
{
    struct str scheme = str_head(text, str_find(text, '/') + 2), rest = str_skip(text, scheme.len);
    struct str authority = str_head(rest, str_find(rest, '/'));
    if (str_has(authority, '@'))
        rest = str_skip(rest, str_find_last(authority, '@') + 1);
    const char *plain = arena_printf(arena, "%.*s%.*s", STR_ARG(scheme), STR_ARG(rest));
    struct url url;
    struct err unused;
    /* An '@' further on may end a password that has a '/'. */
    if (str_has(rest, '@') || !url_parse(str_from(plain), &url, &unused) ||
        !host_parse(url.host, &place->host, &unused))
        return false;
    place->port = url.port;
    place->plain = str_eq_nocase(scheme, STR("http://"));
    out->had_login |= str_has(authority, '@') || url.query.len;
    out->may_be_key |= path_may_hold_key(url.path);
    if (host_is_loopback(&place->host)) {
        if (!host_parse(STR("host.openshell.internal"), &place->host, &unused))
            return false;
        url.authority = str_from(arena_printf(arena, "%s:%u", place->host.name, url.port));
    }
    buf_printf(clean, "%.*s%.*s%.*s", STR_ARG(scheme), STR_ARG(url.authority), STR_ARG(url.path));
    return true;
}

static size_t url_length(struct str text)
{
    if (!str_eq_nocase(str_head(text, 7), STR("http://")) &&
        !str_eq_nocase(str_head(text, 8), STR("https://")))
        return 0;
    size_t length = 0;
    while (length < text.len && !str_has(STR(" \t\"',|"), text.ptr[length]))
        length++;
    return length;
}

bool mirror_urls_read(struct arena *arena, struct str value, struct mirror_urls *out)
{
    AUTO_BUF struct buf clean = {0};
    struct mirror_place *places = NULL;
    *out = (struct mirror_urls){0};
    while (value.len) {
        struct str piece = str_head(value, url_length(value) ?: 1);
        value = str_skip(value, piece.len);
        if (piece.len > 1) {
            if (!read_url(arena, piece, out, ARENA_PUSH(arena, places, out->places.count), &clean))
                return false;
        } else if (str_consists_of(piece, " \t\"',|[]+=-_./:")) {
            buf_add(&clean, piece);
        } else {
            return false;
        }
    }
    out->places.items = places;
    out->text = arena_str(arena, buf_str(&clean));
    return true;
}
