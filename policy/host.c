#include "policy/host.h"

enum { LABEL_LENGTH_MAX = 63 };

static bool parse_address(struct str text, struct host *out)
{
    if (str_starts(text, STR("[")) && str_ends(text, STR("]")) && str_has(text, ':'))
        text = str_skip(str_head(text, text.len - 1), 1);
    out->is_address = address_parse(text, &out->address);
    if (out->is_address)
        out->length = (uint8_t)strlen(address_format(&out->address, out->name));
    return out->is_address;
}

/* Would inet_aton() or a browser take this label for a number? */
static bool is_numeric(struct str label)
{
    bool hex = str_consume(&label, STR("0x"));
    for (size_t i = 0; i < label.len; i++)
        if (hex ? ascii_hex_value(label.ptr[i]) < 0 : !ascii_is_digit(label.ptr[i]))
            return false;
    return true;
}

static bool copy_name(struct str text, struct str extra, struct host *out, struct err *err)
{
    if (str_ends(text, STR(".")))
        text.len--;
    if (!text.len || text.len > HOST_LENGTH_MAX)
        return fail(err, "a host name needs 1 to %d characters", HOST_LENGTH_MAX);
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (!ascii_is_alnum(c) && c != '.' && c != '-' && c != '_' && !str_has(extra, c))
            return fail(err, "a host name has only letters, digits, '.', '-' and '_'; %s",
                        (unsigned char)c > 0x7f ? "use its xn-- form"
                                                : "leave out any scheme, port, path or space");
        out->name[i] = ascii_lower(c);
    }
    out->name[text.len] = '\0';
    out->length = (uint8_t)text.len;
    return true;
}

static bool parse_name(struct str text, struct str extra, struct host *out, struct err *err)
{
    if (!copy_name(text, extra, out, err))
        return false;
    struct str rest = host_str(out), label;
    for (bool more = true; more;) {
        more = str_cut(rest, '.', &label, &rest);
        if (!label.len || label.len > LABEL_LENGTH_MAX)
            return fail(err, "each part of a host name needs 1 to %d characters; check the dots",
                        LABEL_LENGTH_MAX);
    }
    if (is_numeric(label))
        return fail(err, "a host name cannot end in a number; write an address as four decimal "
                         "numbers without leading zeros");
    return true;
}

bool host_parse(struct str text, struct host *out, struct err *err)
{
    *out = (struct host){0};
    return parse_address(text, out) || parse_name(text, STR(""), out, err);
}

bool host_parse_authority(struct str text, uint16_t default_port, struct host *out, uint16_t *port,
                          struct err *err)
{
    size_t end = str_starts(text, STR("[")) ? str_find(text, ']') + 1 : str_find(text, ':');
    struct str digits = str_skip(text, end);
    uint64_t number = default_port;
    bool sound = !digits.len || (str_consume(&digits, STR(":")) &&
                                 (!digits.len || str_to_u64(digits, UINT16_MAX, &number)));
    if (!sound || !number)
        return fail(err, "the port is missing or invalid; write HOST:PORT, from 1 to 65535");
    *port = (uint16_t)number;
    return host_parse(str_head(text, end), out, err);
}

static bool check_wildcards(struct str pattern, struct err *err)
{
    size_t labels = 0, numbers = 0, stars = 0;
    for (struct str label; str_next(&pattern, '.', &label); labels++) {
        bool star = str_eq(label, STR("*"));
        if (str_contains(label, STR("**")) && (labels || label.len > 2))
            return fail(err, "'**' must be the whole first label, as in **.example.com");
        if (labels && !star && str_has(label, '*'))
            return fail(err, "after the first label, '*' must be a whole label, as in "
                             "s3.*.example.com");
        numbers += is_numeric(label);
        stars += star;
    }
    if (numbers && numbers + stars == labels)
        return fail(err, "wildcards never match an address; use allowed_ips with a range");
    return labels >= 3 || fail(err, "a wildcard needs three labels, as in *.example.com");
}

bool host_parse_pattern(struct str text, struct host *out, struct err *err)
{
    if (!str_has(text, '*'))
        return host_parse(text, out, err);
    *out = (struct host){0};
    return parse_name(text, STR("*?[]!{},"), out, err) && check_wildcards(host_str(out), err);
}

bool host_is_door(const struct host *host)
{
    return str_choice(HOST_DOORS, host_str(host)) >= 0;
}

bool host_is_loopback(const struct host *host)
{
    return host->is_address ? address_classify(&host->address) == ADDRESS_LOOPBACK
                            : str_eq(host_str(host), STR("localhost"));
}
