#include "policy/srt/parts.h"

#include "policy/address.h"

static bool pass_over(struct schema_reader *reader, const struct doc_node *node, bool *done)
{
    (void)reader, (void)node;
    return *done = true;
}

const struct schema_type srt_ignored_type = {.kind = SCHEMA_FLAG, .before = pass_over};

/* ---- What cannot be honoured ---- */

static const struct unhonoured {
    const char *section, *key;
    const char *harmless; /* the value that asks for nothing, or NULL */
    bool widens;          /* to ignore it could let more through */
    const char *why;
} unhonoured[] = {
    {"network", "httpProxyPort", NULL, true,
     "your proxy's filtering would be skipped; name it in network.parentProxy, and list the "
     "domains here"},
    {"network", "socksProxyPort", NULL, true,
     "your proxy's filtering would be skipped; name it in network.parentProxy, and list the "
     "domains here"},
    {"network", "mitmProxy", NULL, true,
     "those domains would go round it; have it listen on a port, and name it in "
     "network.parentProxy"},
    {"network", "filterRequest", NULL, true, "a file cannot hold a function; write request rules"},
    {"network", "allowAllUnixSockets", "false", false,
     "sockets made inside work anyway; for one of the host's, list its path in "
     "filesystem.allowWrite"},
    {"filesystem", "disabled", "false", false,
     "the lists stay in force; put the folders to write in allowWrite"},
    {"filesystem", "default", "deny", false,
     "only what allowWrite lists is writable; put the folders there"},
    {"tlsTerminate", "caCertPath", NULL, false,
     "each run has its own authority; have clients trust the file that SSL_CERT_FILE names"},
    {"", "allowNestedUserNamespaces", "false", false,
     "no namespace can be made inside; turn off the command's own sandbox"},
};

struct sifter {
    struct schema_reader *reader;
    bool unsupported;
};

static bool check_honoured(struct sifter *sifter, struct str section, const struct doc_node *member)
{
    for (size_t i = 0; i < ARRAY_LEN(unhonoured); i++) {
        const struct unhonoured *entry = &unhonoured[i];
        if (!str_eq(member->key, str_from(entry->key)) ||
            !str_eq(section, str_from(entry->section)) ||
            (entry->harmless && str_eq(member->text, str_from(entry->harmless))))
            continue;
        const char *dot = section.len ? "." : "";
        if (entry->widens) {
            sifter->unsupported = true;
            return schema_fail(sifter->reader, member->key_at, "%s%s%s is not supported: %s",
                               entry->section, dot, entry->key, entry->why);
        }
        schema_warn(sifter->reader, member->key_at, "%s%s%s has no effect: %s", entry->section, dot,
                    entry->key, entry->why);
    }
    return true;
}

/* ---- The tables ---- */

static bool finish_rule(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    (void)reader;
    ((struct srt_rule *)value)->conditional = doc_get(node, "when") != NULL;
    return true;
}

static bool check_range(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct address_range range;
    return address_range_parse(*(struct str *)value, &range) ||
           schema_fail(reader, node->at,
                       "'%.80s' is not an address or range; write it like 10.0.0.0/8",
                       node->text.ptr);
}

static bool check_path(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    return ((struct srt_path *)value)->path.len ||
           schema_fail(reader, node->at, "this path is empty; write \".\" for the current folder");
}

static const struct schema_field grant_fields[] = {
    SETTING("path", srt_rule, sites, srt_granted_type, FIELD_REQUIRED | FIELD_ONE_OR_MORE),
    IGNORED("when"),
    {0},
};
static const struct schema_field bare_grant =
    SETTING("path", srt_rule, sites, srt_granted_type, FIELD_SINGLE);
static const struct schema_type grant_type = {OBJECT_OF(srt_rule, grant_fields),
                                              .bare = &bare_grant, .after = finish_rule};
static const struct schema_type grants_type = {LIST_OF(grant_type)};

static const struct schema_field exemption_fields[] = {
    SETTING("path", srt_rule, sites, srt_granted_type, FIELD_ONE_OR_MORE),
    IGNORED("when"),
    {0},
};
static const struct schema_type exemption_type = {OBJECT_OF(srt_rule, exemption_fields),
                                                  .bare = &bare_grant, .after = finish_rule};
static const struct schema_type exemptions_type = {LIST_OF(exemption_type)};

static const struct schema_field limit_fields[] = {
    SETTING("path", srt_rule, sites, srt_restricted_type, FIELD_REQUIRED | FIELD_ONE_OR_MORE),
    FIELD(srt_rule, unless, exemptions_type, 0),
    FIELD(srt_rule, reason, schema_prose, 0),
    IGNORED("when"),
    IGNORED("yesLasts"),
    {0},
};
static const struct schema_field bare_limit =
    SETTING("path", srt_rule, sites, srt_restricted_type, FIELD_SINGLE);
static const struct schema_type limit_type = {OBJECT_OF(srt_rule, limit_fields),
                                              .bare = &bare_limit, .after = finish_rule};
static const struct schema_type limits_type = {LIST_OF(limit_type)};

static const struct schema_field tls_fields[] = {
    SETTING("excludeDomains", srt_tls, excluded, srt_domains_type, 0),
    SETTING("extraCaCertPaths", srt_tls, extra_roots, schema_texts, 0),
    IGNORED("caCertPath"),
    IGNORED("caKeyPath"),
    IGNORED("maxTunnels"),
    IGNORED("handshakeTimeoutMs"),
    {0},
};
static const struct schema_type tls_type = {OBJECT_OF(srt_tls, tls_fields)};

static const struct schema_field parent_fields[] = {
    FIELD(srt_parent_proxy, http, schema_text, 0),
    FIELD(srt_parent_proxy, https, schema_text, 0),
    SETTING("noProxy", srt_parent_proxy, bypass, schema_text, 0),
    {0},
};
static const struct schema_type parent_type = {OBJECT_OF(srt_parent_proxy, parent_fields)};

static const struct schema_type reason_type = {.kind = SCHEMA_PROSE,
                                               .size = sizeof(struct srt_reason)};
static const struct schema_type reasons_type = {MAP_OF(srt_reason, reason_type)};
static const struct schema_type range_type = {.kind = SCHEMA_TEXT, .after = check_range};
static const struct schema_type ranges_type = {LIST_OF(range_type)};

static bool check_default(struct schema_reader *reader, const struct doc_node *node, bool *done)
{
    return *done = str_eq(node->text, STR("deny")) ||
                   schema_fail(reader, node->key_at,
                               "this 'default' can only be \"deny\"; list what to allow");
}

static const struct schema_type default_type = {.kind = SCHEMA_FLAG, .before = check_default};

static const struct schema_field network_fields[] = {
    SETTING("allowedDomains", srt_network, allowed, srt_allowed_type, FIELD_REQUIRED),
    SETTING("deniedDomains", srt_network, denied, srt_denied_type, FIELD_REQUIRED),
    SETTING("deniedDomainReasons", srt_network, reasons, reasons_type, 0),
    SETTING("deniedResolvedAddresses", srt_network, denied_addresses, ranges_type, 0),
    SETTING("allowRead", srt_network, allow_read, grants_type, 0),
    SETTING("allowWrite", srt_network, allow_write, grants_type, 0),
    SETTING("askRead", srt_network, ask_read, limits_type, 0),
    SETTING("askWrite", srt_network, ask_write, limits_type, 0),
    SETTING("denyRead", srt_network, deny_read, limits_type, 0),
    SETTING("denyWrite", srt_network, deny_write, limits_type, 0),
    SETTING("stripResponseHeaders", srt_network, stripped_headers, schema_texts, 0),
    SETTING("refuseOpaqueTunnels", srt_network, refuses_tunnels, schema_flag, 0),
    SETTING("tlsTerminate", srt_network, tls, tls_type, 0),
    SETTING("parentProxy", srt_network, parent, parent_type, 0),
    {"default", &default_type, 0, 0},
    IGNORED("requireHostMatch"),
    IGNORED("ambiguousRequestTarget"),
    IGNORED("allowAllUnixSockets"),
    IGNORED("strictAllowlist"),
    IGNORED("ruleCallbacks"),
    IGNORED("allowPlaintextHeaderSet"),
    IGNORED("allowUnixSockets"),
    IGNORED("allowLocalBinding"),
    IGNORED("allowLocalPorts"),
    IGNORED("allowMachLookup"),
    {0},
};
static const struct schema_type network_type = {OBJECT_OF(srt_network, network_fields)};

static const struct schema_field path_fields[] = {
    FIELD(srt_path, path, schema_text, FIELD_REQUIRED),
    FIELD(srt_path, literal, schema_flag, FIELD_REQUIRED),
    {0},
};
static const struct schema_type path_type = {OBJECT_OF(srt_path, path_fields), .bare = path_fields,
                                             .after = check_path};
static const struct schema_type paths_type = {LIST_OF(path_type)};

static const struct schema_field filesystem_fields[] = {
    SETTING("denyRead", srt_filesystem, deny_read, paths_type, FIELD_REQUIRED),
    SETTING("allowRead", srt_filesystem, allow_read, paths_type, 0),
    SETTING("allowWrite", srt_filesystem, allow_write, paths_type, FIELD_REQUIRED),
    SETTING("denyWrite", srt_filesystem, deny_write, paths_type, FIELD_REQUIRED),
    IGNORED("allowGitConfig"),
    IGNORED("default"),
    IGNORED("disabled"),
    {0},
};
static const struct schema_type files_type = {OBJECT_OF(srt_filesystem, filesystem_fields)};

static const struct schema_field git_fields[] = {
    SETTING("safeDirectories", srt_git, safe_directories, schema_texts, 0),
    {0},
};
static const struct schema_type git_section_type = {OBJECT_OF(srt_git, git_fields)};
static const struct schema_type depth_type = {.kind = SCHEMA_NUMBER, .min = 1, .max = 10};

const struct srt_settings srt_defaults = {.search_depth = 3};

static const struct schema_field settings_fields[] = {
    FIELD(srt_settings, network, network_type, FIELD_REQUIRED),
    FIELD(srt_settings, filesystem, files_type, FIELD_REQUIRED),
    FIELD(srt_settings, credentials, srt_credentials_type, 0),
    FIELD(srt_settings, git, git_section_type, 0),
    SETTING("mandatoryDenySearchDepth", srt_settings, search_depth, depth_type, 0),
    {"default", &default_type, 0, 0},
    IGNORED("allowNestedUserNamespaces"),
    IGNORED("enableWeakerNestedSandbox"),
    IGNORED("enableWeakerNetworkIsolation"),
    IGNORED("ignoreViolations"),
    IGNORED("allowPty"),
    IGNORED("allowAppleEvents"),
    IGNORED("windows"),
    IGNORED("bwrapPath"),
    IGNORED("socatPath"),
    IGNORED("javaAgentJarPath"),
    IGNORED("ripgrep"),
    IGNORED("seccomp"),
    {0},
};
static const struct schema_type settings_type = {OBJECT_OF(srt_settings, settings_fields),
                                                 .defaults = &srt_defaults};

/* ---- Keys that srt does not know ---- */

static bool is_remark(struct str key)
{
    return str_starts(key, STR("$")) || str_starts(key, STR("_")) || str_starts(key, STR("//")) ||
           str_choice("comment|description", key) >= 0;
}

/* srt drops these without a word. One that looks like a slip is left for the reader to refuse,
 * since the rule that it was meant to be would be lost. */
static bool is_safe_to_drop(const struct schema_type *type, const struct doc_node *member)
{
    struct str key = member->key;
    if (is_remark(key))
        return true;
    for (const struct schema_field *field = type->fields; field->key; field++)
        if (str_distance(key, str_from(field->key)) <= 2)
            return false;
    return (type == &settings_type || type == &network_type || type == &files_type) &&
           member->kind == DOC_SCALAR && !str_eq_nocase(str_head(key, 3), STR("den"));
}

static const struct schema_field *field_for(const struct schema_type *type, struct str key)
{
    for (const struct schema_field *field = type->fields; field->key; field++)
        if (str_eq(key, str_from(field->key)))
            return field;
    return NULL;
}

static void wrap_in_list(struct arena *arena, struct doc_node *node)
{
    struct doc_node *item = ARENA_NEW(arena, struct doc_node);
    *item = (struct doc_node){DOC_SCALAR, node->at, .text = node->text};
    node->kind = DOC_LIST;
    node->items = item;
    node->count = 1;
}

/* Makes the tree fit the tables. */
static bool sift(struct sifter *sifter, const struct schema_type *type, struct doc_node *node)
{
    bool list = type->kind == SCHEMA_LIST && node->kind == DOC_LIST;
    if (!list && (type->kind != SCHEMA_OBJECT || node->kind != DOC_MAP))
        return true;
    struct doc_node *kept = arena_alloc(sifter->reader->arena, node->count, sizeof *kept);
    size_t count = 0;
    FOR_EACH(member, *node) {
        const struct schema_field *field = list ? NULL : field_for(type, member->key);
        if (!list && !check_honoured(sifter, node->key, member))
            return false;
        if (!list && !field && is_safe_to_drop(type, member)) {
            if (!is_remark(member->key))
                schema_warn(sifter->reader, member->key_at,
                            "'%.*s' is no setting of srt; remove it",
                            STR_ARG(str_head(member->key, 80)));
            continue;
        }
        sifter->unsupported |= !list && !field;
        struct doc_node *copy = &kept[count++];
        *copy = *member;
        if (field && field->flags & FIELD_ONE_OR_MORE && copy->kind == DOC_SCALAR)
            wrap_in_list(sifter->reader->arena, copy);
        if ((list || field) && !sift(sifter, field ? field->type : type->item, copy))
            return false;
    }
    node->items = kept;
    node->count = count;
    return true;
}

bool srt_settings_parse(struct schema_reader *reader, struct str text, struct srt_settings *out,
                        bool *unsupported)
{
    struct sifter sifter = {.reader = reader};
    struct doc_node root;
    yyjson_val *json;
    *unsupported = false;
    str_consume(&text, STR("\xef\xbb\xbf"));
    if (!str_trim(text).len)
        return fail(reader->err, "%s is empty; delete it, or put settings in it", reader->file);
    /* Read as YAML alone, a comment could swallow the key after it. */
    if (!json_parse(reader->arena, text, &json, reader->err))
        return fail_prefix(reader->err, "%s must be plain JSON, with no comment or trailing comma",
                           reader->file);
    bool sound = doc_parse(reader->arena, reader->file, text, &root, reader->err) &&
                 sift(&sifter, &settings_type, &root) &&
                 schema_read(reader, &settings_type, &root, out) &&
                 srt_check_credentials(reader, out);
    *unsupported = sifter.unsupported;
    return sound;
}
