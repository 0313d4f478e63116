#include "net/company.h"

#include "base/encode.h"
#include "net/socks.h"
#include "net/url.h"

enum { USUAL_PORT = 1080 }; /* as curl has it */

const char *const company_variables[] = {
    "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy",
    "ALL_PROXY",   "no_proxy",    "NO_PROXY",   NULL,
};

static bool decode(struct arena *arena, struct str text, struct str *out)
{
    AUTO_BUF struct buf bytes = {.secret = true};
    if (!percent_decode(&bytes, text))
        return false;
    *out = arena_str(arena, buf_str(&bytes));
    return true;
}

static bool parse_login(struct arena *arena, struct str login, struct company_proxy *out,
                        struct err *err)
{
    struct str user, password;
    str_cut(login, ':', &user, &password);
    if (!decode(arena, user, &out->user) || !decode(arena, password, &out->password))
        return fail(err, "its user name or password has a stray '%%'; write that as %%25");
    return out->kind != COMPANY_SOCKS ||
           size_max(out->user.len, out->password.len) <= SOCKS_TEXT_MAX ||
           fail(err, "SOCKS5 takes a user name and a password of %d bytes at most", SOCKS_TEXT_MAX);
}

bool company_parse_url(struct arena *arena, struct str url, struct company_proxy *out,
                       struct err *err)
{
    *out = (struct company_proxy){0};
    struct str scheme, rest;
    str_cut(str_trim(url), ':', &scheme, &rest);
    if (str_consume(&rest, STR("//"))) {
        int kind = str_choice("http|https|socks5|socks5h", str_from(arena_lower(arena, scheme)));
        if (kind < 0)
            return fail(err, "its scheme is unknown; use http://, https:// or socks5://");
        out->kind = kind < COMPANY_SOCKS ? kind : COMPANY_SOCKS;
    } else {
        rest = str_trim(url);
    }
    if (str_has(rest, '@')) {
        size_t at = str_find_last(rest, '@');
        if (!parse_login(arena, str_head(rest, at), out, err))
            return false;
        rest = str_skip(rest, at + 1);
    }
    struct url place;
    if (!url_parse(str_from(arena_printf(arena, "https://%.*s", STR_ARG(rest))), &place, err))
        return fail(err, "it has no valid host and port; write it like http://proxy.example:3128");
    bool has_port = place.authority.len > place.host.len && !str_ends(place.authority, STR("]"));
    out->host = place.host;
    out->port = has_port || out->kind == COMPANY_HTTPS ? place.port : USUAL_PORT;
    return true;
}

static struct str variable(struct arena *arena, const char *name, const char *other)
{
    struct str value = str_from(getenv(name));
    return arena_str(arena, str_trim(value.len ? value : str_from(getenv(other))));
}

void company_read_environment(struct company *company)
{
    struct arena *arena = &company->arena;
    struct str all = variable(arena, "all_proxy", "ALL_PROXY");
    struct str plain = variable(arena, "http_proxy", "HTTP_PROXY");
    struct str secure = variable(arena, "https_proxy", "HTTPS_PROXY");
    company->host_plain = plain.len ? plain : all;
    company->host_secure = secure.len ? secure : all;
    company->host_bypass = variable(arena, "no_proxy", "NO_PROXY");
}

static const struct company_proxy *adopt(struct arena *arena, const struct settings *settings,
                                         struct str url, const char *source)
{
    struct str setting = str_from(settings->values[SETTING_UPSTREAM_PROXY]);
    if (setting.len) {
        url = setting;
        source = "the setting upstream_proxy";
    }
    if (!url.len || str_eq(url, STR(SETTING_NO_PROXY)))
        return NULL;
    struct company_proxy *proxy = ARENA_NEW(arena, struct company_proxy);
    struct err err;
    if (!company_parse_url(arena, url, proxy, &err))
        proxy->problem = arena_printf(arena, "%s is unusable: %s", source, err.text);
    proxy->by_name = settings_on(settings, SETTING_UPSTREAM_PROXY_BY_NAME);
    return proxy;
}

void company_configure(struct company *company, const struct settings *settings)
{
    struct arena *arena = &company->chosen;
    arena_wipe(arena);
    company->plain = adopt(arena, settings, company->host_plain, "the host's HTTP_PROXY");
    company->secure = adopt(arena, settings, company->host_secure, "the host's HTTPS_PROXY");
    char *list = arena_printf(arena, "%.*s,%s", STR_ARG(company->host_bypass),
                              settings_text(settings, SETTING_UPSTREAM_NO_PROXY));
    for (char *c = list; *c; c++)
        if (*c == ' ')
            *c = ',';
    company->bypass = str_from(list);
}

void company_free(struct company *company)
{
    arena_wipe(&company->arena);
    arena_wipe(&company->chosen);
    *company = (struct company){0};
}

static bool lies_in(const struct destination *to, struct str range)
{
    struct str first, length;
    struct address prefix;
    bool has_length = str_cut(range, '/', &first, &length);
    unsigned skipped = str_has(first, ':') ? 0 : 96;
    uint64_t bits = 128 - skipped;
    if (!address_parse(first, &prefix) || (has_length && !str_to_u64(length, bits, &bits)))
        return false;
    for (size_t i = 0; i < to->address_count; i++)
        if (!address_in_prefix(&to->addresses[i], &prefix, skipped + (unsigned)bits))
            return false;
    return to->address_count > 0;
}

static bool is_under(struct str host, struct str domain)
{
    str_consume(&domain, STR("*"));
    str_consume(&domain, STR("."));
    domain.len -= str_ends(domain, STR("."));
    if (!domain.len || host.len < domain.len)
        return false;
    size_t start = host.len - domain.len;
    return str_eq_nocase(str_skip(host, start), domain) && (!start || host.ptr[start - 1] == '.');
}

static bool is_covered(const struct destination *to, struct str entry)
{
    struct str port = {0};
    if (str_consume(&entry, STR("["))) {
        str_cut(entry, ']', &entry, &port);
        str_consume(&port, STR(":"));
    } else if (str_find(entry, ':') == str_find_last(entry, ':')) {
        str_cut(entry, ':', &entry, &port);
    }
    uint64_t number;
    if (port.len && !(str_to_u64(port, UINT16_MAX, &number) && number == to->port))
        return false;
    return str_eq(entry, STR("*")) || lies_in(to, entry) || is_under(to->host, entry);
}

const struct company_proxy *company_choose(const struct company *company,
                                           const struct destination *to)
{
    const struct company_proxy *proxy = to->plain ? company->plain : company->secure;
    if (!proxy || is_under(to->host, STR("localhost")))
        return NULL;
    for (size_t i = 0; i < to->address_count; i++)
        if (address_is_loopback(&to->addresses[i]))
            return NULL;
    for (struct str rest = company->bypass, entry; str_next(&rest, ',', &entry);)
        if (is_covered(to, entry))
            return NULL;
    return proxy;
}
