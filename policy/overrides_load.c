/* Reads network_overrides. */
#include "policy/load.h"
#include "policy/overrides.h"

/* A denial that matched nothing would let everything through, so a bad glob is an error. */
static bool compile(struct schema_reader *reader, const struct doc_node *node, struct str source,
                    enum glob_dialect dialect, struct policy_pattern *pattern)
{
    struct glob *glob = ARENA_NEW(reader->arena, struct glob);
    struct err why;
    pattern->glob = glob;
    return glob_compile(reader->arena, source, dialect, glob, &why) ||
           schema_fail(reader, node->at, "'%.80s' is not a valid glob: %s; correct it",
                       pattern->text.ptr, why.text);
}

bool denied_host_parse(struct arena *arena, struct str text, struct str *out, struct err *err)
{
    struct host host;
    if (!str_has(text, '*')) {
        if (!host_parse(text, &host, err))
            return false;
        *out = arena_str(arena, host_str(&host));
        return true;
    }
    text.len -= str_ends(text, STR("."));
    *out = str_from(arena_lower(arena, text));
    return str_consists_of(text, ".-_*") ||
           fail(err, "a pattern has only letters, digits, '.', '-', '_' and '*'");
}

static bool finish_host(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *host = value;
    struct err why;
    if (!denied_host_parse(reader->arena, host->text, &host->text, &why))
        return schema_fail(reader, node->at, "invalid host '%.80s': %s", node->text.ptr, why.text);
    return compile(reader, node, host->text,
                   str_has(host->text, '*') ? GLOB_SELECTOR : GLOB_LITERAL, host);
}

static bool check_rooted(struct schema_reader *reader, const struct doc_node *node)
{
    return str_starts(node->text, STR("/")) ||
           schema_fail(reader, node->at, "invalid path '%.80s'; start it with '/'", node->text.ptr);
}

/* Many servers ignore case, and route /a.json as /a. */
static bool finish_denied_path(struct schema_reader *reader, const struct doc_node *node,
                               void *value)
{
    struct policy_pattern *path = value;
    AUTO_BUF struct buf source = {0};
    struct str stem = path->text;
    stem.len -= str_ends(stem, STR("/**")) ? strlen("/**") : 0;
    stem.len -= str_ends(stem, STR("/"));
    for (size_t i = 0; i < stem.len; i++)
        buf_add_char(&source, ascii_lower(stem.ptr[i]));
    buf_add(&source, STR("{,[/.]*}"));
    return check_rooted(reader, node) &&
           compile(reader, node, buf_str(&source), GLOB_SELECTOR, path);
}

static bool finish_exempt_path(struct schema_reader *reader, const struct doc_node *node,
                               void *value)
{
    struct policy_pattern *path = value;
    return check_rooted(reader, node) && compile(reader, node, path->text, GLOB_PATH, path);
}

static bool finish_range(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_range *entry = value;
    entry->usable = address_range_parse(entry->text, &entry->range);
    return entry->usable ||
           schema_fail(reader, node->at,
                       "'%.80s' is not an address or range; write it like 10.0.0.0/8",
                       entry->text.ptr);
}

static const struct schema_type host_type = {PATTERN_WITH(finish_host)};
static const struct schema_type host_list_type = {LIST_OF(host_type)};
static const struct schema_type port_type = {.kind = SCHEMA_NUMBER, .min = 1, .max = UINT16_MAX};
static const struct schema_type denied_path_type = {PATTERN_WITH(finish_denied_path)};
static const struct schema_type exempt_path_type = {PATTERN_WITH(finish_exempt_path)};
static const struct schema_type range_type = {
    .kind = SCHEMA_TEXT, .size = sizeof(struct policy_range), .after = finish_range};
static const struct schema_type range_list_type = {LIST_OF(range_type)};

static const struct schema_field exemption_fields[] = {
    FIELD(policy_exemption, host, host_type, FIELD_REQUIRED),
    FIELD(policy_exemption, port, port_type, 0),
    FIELD(policy_exemption, path, exempt_path_type, 0),
    {0},
};
static const struct schema_type exemption_type = {OBJECT_OF(policy_exemption, exemption_fields)};
static const struct schema_type exemption_list_type = {LIST_OF(exemption_type)};

static const struct schema_field denial_fields[] = {
    FIELD(policy_denial, host, host_type, FIELD_REQUIRED),
    FIELD(policy_denial, port, port_type, 0),
    FIELD(policy_denial, path, denied_path_type, 0),
    FIELD(policy_denial, writes_only, schema_flag, 0),
    FIELD(policy_denial, unless, exemption_list_type, 0),
    FIELD(policy_denial, reason, schema_prose, 0),
    {0},
};
static const struct schema_type denial_type = {OBJECT_OF(policy_denial, denial_fields)};
static const struct schema_type denial_list_type = {LIST_OF(denial_type)};

static const struct schema_field overrides_fields[] = {
    FIELD(policy_overrides, deny, denial_list_type, 0),
    FIELD(policy_overrides, deny_addresses, range_list_type, 0),
    FIELD(policy_overrides, deny_own_addresses, schema_flag, 0),
    FIELD(policy_overrides, bodies_are_writes, schema_flag, 0),
    FIELD(policy_overrides, http_only, schema_flag, 0),
    FIELD(policy_overrides, tls_skip, host_list_type, 0),
    FIELD(policy_overrides, strip_response_headers, schema_texts, 0),
    FIELD(policy_overrides, unpinned, schema_flag, 0),
    {0},
};
const struct schema_type overrides_type = {OBJECT_OF(policy_overrides, overrides_fields)};
