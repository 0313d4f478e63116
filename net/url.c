#include "net/url.h"

#include "base/address.h"
#include "base/pathname.h"

static bool is_name(struct str host)
{
    return host.len > 0 && str_consists_of(host, "-._");
}

static bool split_authority(struct url *url, struct err *err)
{
    if (str_has(url->authority, '@'))
        return fail(err, "the URL holds a user name or password; remove it");
    struct str rest = url->authority;
    struct address address;
    bool sound;
    if (str_consume(&rest, STR("["))) {
        sound = str_cut(rest, ']', &url->host, &rest) && address_parse(url->host, &address);
    } else {
        url->host = str_head(rest, str_find(rest, ':'));
        rest = str_skip(rest, url->host.len);
        sound = is_name(url->host);
    }
    if (!sound)
        return fail(err, "the URL has no valid host; write it like https://example.com/path");
    uint64_t port = url->encrypted ? 443 : 80;
    if (rest.len && !(str_consume(&rest, STR(":")) && str_to_u64(rest, UINT16_MAX, &port) && port))
        return fail(err, "the URL's port is not valid; write a number from 1 to 65535");
    url->port = (uint16_t)port;
    return true;
}

bool url_parse(struct str text, struct url *out, struct err *err)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > '~')
            return fail(err, "the URL holds a space or a special character; percent-encode it");
    struct str scheme, rest;
    str_cut(str_head(text, str_find(text, '#')), ':', &scheme, &rest);
    *out = (struct url){.encrypted = str_eq_nocase(scheme, STR("https"))};
    if (!(out->encrypted || str_eq_nocase(scheme, STR("http"))) || !str_consume(&rest, STR("//")))
        return fail(err, "that is not an http or https URL; start it with https://");
    out->query = str_skip(rest, str_find(rest, '?'));
    rest.len -= out->query.len;
    out->authority = str_head(rest, str_find(rest, '/'));
    out->path = str_skip(rest, out->authority.len);
    return split_authority(out, err);
}

const char *url_join(struct arena *arena, const struct url *base, struct str location)
{
    const char *scheme = base->encrypted ? "https" : "http";
    struct str folder = pathname_folder(base->path);
    const char *url = arena_cstr(arena, location);
    if (str_starts(location, STR("//")))
        return arena_printf(arena, "%s:%s", scheme, url);
    if (str_starts(location, STR("/")))
        return arena_printf(arena, "%s://%.*s%s", scheme, STR_ARG(base->authority), url);
    if (str_starts(location, STR("?")) || str_starts(location, STR("#")))
        return arena_printf(arena, "%s://%.*s%.*s%.*s%s", scheme, STR_ARG(base->authority),
                            STR_ARG(base->path), STR_ARG(url[0] == '#' ? base->query : STR("")),
                            url);
    if (url[strcspn(url, ":/?#")] != ':')
        return arena_printf(arena, "%s://%.*s%.*s/%s", scheme, STR_ARG(base->authority),
                            STR_ARG(folder), url);
    return url;
}
