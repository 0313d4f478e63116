/* Reads the entries that name a host. */
#include "policy/host.h"
#include "policy/policy.h"
#include "policy/srt/parts.h"

enum { TAKES_PORT = 1, TAKES_PATH = 2, TAKES_ALL = 4, TAKES_ANY_GLOB = 8 };

static bool split_port(struct str *host, uint32_t *port, struct err *err)
{
    size_t end = str_starts(*host, STR("[")) ? str_find(*host, ']') + 1 : str_find(*host, ':');
    struct str digits = str_skip(*host, end);
    uint64_t number = 0;
    if (digits.len &&
        (!str_consume(&digits, STR(":")) || !str_to_u64(digits, UINT16_MAX, &number) || !number))
        return fail(err, "write a host with no scheme, an IPv6 address in brackets, and any port "
                         "from 1 to 65535");
    *host = str_head(*host, end);
    *port = (uint32_t)number;
    return true;
}

static bool check_host(struct str host, unsigned takes, struct err *err)
{
    if ((takes & TAKES_ALL && str_eq(host, STR("*"))) ||
        (takes & TAKES_ANY_GLOB && str_has(host, '*')))
        return true;
    struct str name = host;
    bool wild = str_consume(&name, STR("*."));
    bool dotted =
        str_has(name, '.') || (!wild && (str_has(name, ':') || str_eq(name, STR("localhost"))));
    if (!dotted || str_has(name, '*'))
        return fail(err, "write a name such as example.com or *.example.com, or an address");
    struct host parsed;
    return takes & TAKES_ALL || host_parse_pattern(host, &parsed, err);
}

static bool read_site(struct schema_reader *reader, const struct doc_node *node,
                      struct srt_site *site, unsigned takes)
{
    struct str host = site->text;
    struct err why;
    if (takes & TAKES_PATH) {
        host = str_head(host, str_find(host, '/'));
        site->path = str_skip(site->text, host.len);
    }
    struct address address;
    bool bare_address = !(takes & TAKES_PORT) && address_parse(host, &address);
    bool sound = (bare_address || split_port(&host, &site->port, &why)) &&
                 (!site->port || takes & TAKES_PORT || fail(&why, "leave the port out")) &&
                 denied_host_parse(reader->arena, host, &site->host, &why) &&
                 check_host(site->host, takes, &why);
    return sound ||
           schema_fail(reader, node->at, "invalid entry '%.120s': %s", site->text.ptr, why.text);
}

bool srt_site_covers(const struct srt_site *outer, const struct srt_site *inner)
{
    struct str ending = outer->host;
    return str_consume(&ending, STR("*")) ? str_ends(inner->host, ending)
                                          : str_eq(inner->host, outer->host);
}

#define SITE_LIST(name, takes) \
    static bool finish_##name(struct schema_reader *reader, const struct doc_node *node, \
                              void *value) \
    { \
        return read_site(reader, node, value, takes); \
    } \
    static const struct schema_type name##_item = { \
        .kind = SCHEMA_TEXT, .size = sizeof(struct srt_site), .after = finish_##name}; \
    const struct schema_type srt_##name##_type = {LIST_OF(name##_item)}

SITE_LIST(domains, 0);
SITE_LIST(allowed, TAKES_PORT);
SITE_LIST(denied, TAKES_PORT | TAKES_ALL);
SITE_LIST(granted, TAKES_PORT | TAKES_PATH);
SITE_LIST(restricted, TAKES_PORT | TAKES_PATH | TAKES_ALL | TAKES_ANY_GLOB);
