#include "policy/overrides.h"

#include "policy/match.h"
#include "policy/routes.h"

struct search {
    const struct gate_call *call;
    struct str method;
    struct str path, folded_path;
    const struct policy_denial *found;
    bool reads_requests;
};

void overrides_compile(struct glob_store *store, const struct policy_overrides *written,
                       struct overrides *out)
{
    FOR_EACH(denial, written->deny)
        glob_index_add(store, &out->denials, denial->host.glob, denial);
    FOR_EACH(host, written->tls_skip)
        glob_index_add(store, &out->tls_skip, host->glob, host);
}

const char *overrides_reason(const struct policy_denial *denial)
{
    return denial->reason.len ? denial->reason.ptr : "it is on the policy's deny list";
}

static bool is_on_port(uint32_t listed, const struct gate_call *call)
{
    return !listed || listed == call->port;
}

static void keep_first(struct search *search, const struct policy_denial *denial)
{
    if (!search->found || denial < search->found)
        search->found = denial;
}

static bool covers_call(const struct policy_exemption *exemption, const struct gate_call *call)
{
    return is_on_port(exemption->port, call) &&
           glob_match(exemption->host.glob, host_str(call->host));
}

static void try_connection(const void *item, void *context)
{
    const struct policy_denial *denial = item;
    struct search *search = context;
    if (!is_on_port(denial->port, search->call))
        return;
    bool partial = denial->path.glob || denial->writes_only;
    FOR_EACH(exemption, denial->unless) {
        if (!covers_call(exemption, search->call))
            continue;
        if (!exemption->path.glob)
            return;
        partial = true;
    }
    if (partial)
        search->reads_requests = true;
    else
        keep_first(search, denial);
}

static void note_match(const void *item, void *context)
{
    (void)item;
    *(bool *)context = true;
}

void overrides_connect(const struct gates *gates, const struct gate_call *call,
                       struct connect_verdict *verdict)
{
    const struct policy_overrides *written = &gates->policy->overrides;
    if (!written->at.line)
        return;
    struct search search = {.call = call};
    bool skips = false;
    struct str host = host_str(call->host);
    glob_index_find(&gates->store, &gates->overrides.denials, host, try_connection, &search);
    glob_index_find(&gates->store, &gates->overrides.tls_skip, host, note_match, &skips);
    verdict->overridden_by = gates;
    if (written->unpinned)
        verdict->matched = 0;
    if (search.found)
        *verdict = (struct connect_verdict){CONNECT_DENIED, .denial = search.found};
    else if (search.reads_requests || written->http_only)
        verdict->mode = GATE_INSPECT;
    else if (skips && verdict->mode == GATE_TERMINATE)
        verdict->mode = GATE_RAW;
}

static void try_literal(const void *item, void *context)
{
    const struct policy_denial *denial = item;
    if (!str_has(denial->host.text, '*'))
        try_connection(item, context);
}

static bool is_denied(const struct gates *gates, const struct gate_call *call,
                      const struct address *address)
{
    FOR_EACH(entry, gates->policy->overrides.deny_addresses)
        if (address_range_has(&entry->range, address))
            return true;
    char text[ADDRESS_TEXT_SIZE];
    struct search search = {.call = call};
    glob_index_find(&gates->store, &gates->overrides.denials,
                    str_from(address_format(address, text)), try_literal, &search);
    return search.found != NULL;
}

bool overrides_deny_address(const struct gates *gates, const struct gate_call *call,
                            const struct address *address, bool own)
{
    if ((own && gates->policy->overrides.deny_own_addresses) || is_denied(gates, call, address))
        return true;
    struct wrapped_addresses wrapped = address_unwrap(address);
    for (size_t i = 0; i < wrapped.count; i++)
        if (is_denied(gates, call, &wrapped.items[i]))
            return true;
    return false;
}

static void try_request(const void *item, void *context)
{
    const struct policy_denial *denial = item;
    struct search *search = context;
    if (!is_on_port(denial->port, search->call) ||
        (denial->writes_only && match_method(STR("GET"), search->method)) ||
        (denial->path.glob && !glob_match(denial->path.glob, search->folded_path)))
        return;
    FOR_EACH(exemption, denial->unless)
        if (covers_call(exemption, search->call) &&
            (!exemption->path.glob || glob_match(exemption->path.glob, search->path)))
            return;
    keep_first(search, denial);
}

/* The digits of an escape stay capitals, as in a compiled glob. */
static struct str fold_case(struct str path, char *out)
{
    for (size_t i = 0, escape_end = 0; i < path.len; i++) {
        if (path.ptr[i] == '%')
            escape_end = i + strlen("%XX");
        out[i] = i < escape_end ? path.ptr[i] : ascii_lower(path.ptr[i]);
    }
    return (struct str){out, path.len};
}

const struct policy_denial *overrides_deny_request(const struct gates *gates,
                                                   const struct gate_call *call, struct str method,
                                                   const struct target *target)
{
    if (!gates->overrides.denials.count)
        return NULL;
    char folded[3 * TARGET_PATH_MAX];
    struct search search = {.call = call, .method = method};
    const struct str readings[] = {target->path, target->decoded};
    for (size_t i = 0; i < (target->decoded.len ? 2 : 1); i++) {
        search.path = readings[i];
        search.folded_path = fold_case(str_head(readings[i], sizeof folded), folded);
        glob_index_find(&gates->store, &gates->overrides.denials, host_str(call->host), try_request,
                        &search);
    }
    return search.found;
}
