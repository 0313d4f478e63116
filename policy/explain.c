/* Reads a question. */
#include "policy/explain.h"

const char *const layer_names[] = {"",           "connection", "address", "request",
                                   "credential", "upstream",   NULL};
const char *const verdict_names[] = {"deny", "allow", "audit", NULL};

enum { METHOD_LENGTH_MAX = 64, SSH_PORT = 22 };

static uint16_t usual_port(bool secure)
{
    return secure ? 443 : 80;
}

/* Takes the scheme off *url, and gives its port, or 0 if it has none. */
static uint16_t read_scheme(struct arena *arena, struct str *url, struct aim *aim)
{
    struct str scheme, rest;
    if (str_cut(*url, ':', &scheme, &rest) && str_consists_of(scheme, "+-.") &&
        str_consume(&rest, STR("//")))
        *url = rest;
    else
        scheme = STR("https");
    scheme = str_from(arena_lower(arena, scheme));
    if (str_choice("http|https|ws|wss", scheme) < 0) {
        aim->kind = AIM_BYTES;
        return str_eq(scheme, STR("ssh")) ? SSH_PORT : 0;
    }
    aim->kind = str_starts(scheme, STR("ws")) ? AIM_WEBSOCKET : AIM_HTTP;
    aim->secure = str_choice("https|wss", scheme) >= 0;
    return usual_port(aim->secure);
}

static bool read_url(struct arena *arena, struct str url, struct aim *aim, struct err *err)
{
    url = str_trim(url);
    for (size_t i = 0; i < url.len; i++)
        if ((unsigned char)url.ptr[i] <= ' ' || url.ptr[i] == '\x7f')
            return fail(err, "the URL has a blank or a control character; write a space as %%20");
    uint16_t port = read_scheme(arena, &url, aim);
    url = str_head(url, str_find(url, '#'));
    struct str authority = str_head(url, size_min(str_find(url, '/'), str_find(url, '?')));
    struct str target = str_skip(url, authority.len);
    if (str_has(authority, '@'))
        authority = str_skip(authority, str_find_last(authority, '@') + 1);
    if (!host_parse_authority(authority, port, &aim->host, &aim->port, err))
        return fail_prefix(err, "cannot use '%.*s' as the URL's HOST%s",
                           STR_ARG(str_head(authority, 300)), port ? "[:PORT]" : ":PORT");
    if (aim->kind != AIM_BYTES)
        aim->target = str_from(arena_printf(
            arena, "%s%.*s", str_starts(target, STR("/")) ? "" : "/", STR_ARG(target)));
    return true;
}

static bool read_method(struct arena *arena, const struct question *question, struct aim *aim,
                        struct err *err)
{
    struct str method = str_trim(question->method);
    if (aim->kind == AIM_BYTES)
        return !(method.len || question->body.len || question->headers.count ||
                 question->credential.len) ||
               fail(err, "only an HTTP request has a method, headers, a body or a credential; "
                         "leave them out, or write an https:// URL");
    if (!method.len)
        method = question->body.len ? STR("POST") : STR("GET");
    if (method.len > METHOD_LENGTH_MAX || !str_consists_of(method, "-_"))
        return fail(err, "'%.*s' is not an HTTP method; write one such as GET or POST",
                    STR_ARG(str_head(method, METHOD_LENGTH_MAX)));
    aim->method = str_from(arena_upper(arena, method));
    return true;
}

bool question_aim(struct arena *arena, const struct question *question, struct aim *out,
                  struct err *err)
{
    *out = (struct aim){.has_address = question->address.len > 0};
    if (!read_url(arena, question->url, out, err) || !read_method(arena, question, out, err))
        return false;
    if (out->has_address && !address_parse(question->address, &out->address))
        return fail(err, "'%.*s' is not an IP address; write one such as 10.0.0.5",
                    STR_ARG(str_head(question->address, 80)));
    if (question->parents.count >= GATE_CHAIN_MAX)
        return fail(err, "only %d parents count; name fewer", GATE_CHAIN_MAX - 1);
    struct str *chain = arena_alloc(arena, question->parents.count + 1, sizeof *chain);
    out->chain.items = chain;
    chain[out->chain.count++] = arena_str(arena, question->binary);
    FOR_EACH(parent, question->parents)
        chain[out->chain.count++] = arena_str(arena, *parent);
    return true;
}

const char *aim_authority(struct arena *arena, const struct aim *aim)
{
    const char *host = aim->host.name;
    if (str_has(host_str(&aim->host), ':'))
        host = arena_printf(arena, "[%s]", host);
    bool implied = aim->kind != AIM_BYTES && aim->port == usual_port(aim->secure);
    return implied ? host : arena_printf(arena, "%s:%u", host, aim->port);
}

const char *aim_text(struct arena *arena, const struct aim *aim)
{
    const char *authority = aim_authority(arena, aim);
    if (aim->kind == AIM_BYTES)
        return arena_printf(arena, "tcp://%s", authority);
    return arena_printf(arena, "%s %s%s://%s%s", aim->method.ptr,
                        aim->kind == AIM_HTTP ? "http" : "ws", aim->secure ? "s" : "", authority,
                        aim->target.ptr);
}

const char *answer_rule(const struct answer *answer)
{
    if (answer->denial)
        return "network_overrides";
    return answer->rule ? answer->rule->key.ptr : NULL;
}
