#include "cli/launch/grant_hosts.h"

#include "policy/host.h"

static const struct policy_binary any_binary = {.path.text = STR_INIT("/**")};
static const uint32_t web_ports[] = {443, 80};

static bool read_destination(struct arena *arena, struct str text, struct policy_endpoint *out,
                             struct err *err)
{
    if (str_contains(text, STR("://")))
        return fail(err, "this is a URL; write HOST or HOST:PORT, such as example.com");
    size_t end = str_starts(text, STR("[")) ? str_find(text, ']') + 1 : str_find(text, ':');
    struct str digits = str_skip(text, end);
    struct host host;
    uint64_t number = 0;
    if (!host_parse_pattern(str_head(text, end), &host, err))
        return false;
    if (digits.len &&
        !(str_consume(&digits, STR(":")) && str_to_u64(digits, UINT16_MAX, &number) && number))
        return fail(err, "the port is invalid; write one from 1 to 65535");
    if (str_choice("localhost|127.0.0.1|::1", host_str(&host)) >= 0)
        return fail(err, "that is the sandbox's own loopback, which is always open; for a service "
                         "on this machine, allow and use host.openshell.internal:PORT");
    uint32_t *port = ARENA_NEW(arena, uint32_t);
    *port = (uint32_t)number;
    out->host.text = arena_str(arena, host_str(&host));
    out->ports.items = number ? port : web_ports;
    out->ports.count = number ? 1 : ARRAY_LEN(web_ports);
    /* Requests are read where they can be, so that each is logged and a key may be bound there. */
    if (!number || number == web_ports[0] || number == web_ports[1]) {
        out->protocol = PROTOCOL_REST;
        out->access = ACCESS_FULL;
    }
    return true;
}

static struct policy_endpoint *add_rule(struct policy_edit *edit, const char *key)
{
    struct policy_endpoint *endpoint = ARENA_NEW(edit->arena, struct policy_endpoint);
    *endpoint = *(const struct policy_endpoint *)policy_endpoint_type.defaults;
    policy_edit_add_apart(
        edit, &(struct policy_rule){.endpoints = {endpoint, 1}, .binaries = {&any_binary, 1}}, key);
    return endpoint;
}

bool grant_hosts(struct args *args, struct policy_edit *edit, struct err *err)
{
    for (const char *const *text = args_values(args, "allow"); *text; text++)
        if (!read_destination(edit->arena, str_from(*text), add_rule(edit, "allow"), err))
            return fail_prefix(err, "--allow %.80s", *text);
    if (args_has(args, "allow-public"))
        add_rule(edit, "allow_public")->any_public = true;
    return true;
}
