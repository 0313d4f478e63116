/* Reads the `credentials` section, and checks it against the network's. */
#include "policy/srt/parts.h"
#include "policy/srt/pattern.h"

static bool check_variable(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct str *name = value;
    return (name->len && !ascii_is_digit(name->ptr[0]) && str_consists_of(*name, "_")) ||
           schema_fail(reader, node->at,
                       "'%.80s' cannot name a variable; use letters, digits and '_'", name->ptr);
}

static bool check_extract(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    AUTO_PATTERN struct pattern pattern = {0};
    struct err why;
    return pattern_prepare(&pattern, *(struct str *)value, &why) ||
           schema_fail(reader, node->at, "cannot use this 'extract': %s", why.text);
}

static bool check_entry(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct srt_credential *entry = value;
    if (!entry->name.len)
        return schema_fail(reader, node->at, "'path' is empty; name a file");
    if (doc_get(node, "maskClaims") && (!entry->decode || !entry->claims.count))
        return schema_fail(
            reader, schema_where(node, "maskClaims"),
            "'maskClaims' needs a claim and \"decode\": \"jwt\"; add them, or remove it");
    if (entry->mode == SRT_MASK && doc_get(node, "injectHosts") && !entry->hosts.count)
        return schema_fail(reader, schema_where(node, "injectHosts"),
                           "'injectHosts' is empty; list the hosts, or use \"mode\": \"deny\"");
    return true;
}

static const struct schema_type variable_name_type = {.kind = SCHEMA_TEXT, .after = check_variable};
static const struct schema_type extract_type = {.kind = SCHEMA_PROSE, .after = check_extract};
static const struct schema_type mode_type = {CHOICE_OF("deny", "mask")};
static const struct schema_type unmatched_type = {CHOICE_OF("", "warn", "deny", "error")};
static const struct schema_type decode_type = {CHOICE_OF("", "jwt")};

#define ENTRY_FIELDS \
    FIELD(srt_credential, mode, mode_type, FIELD_REQUIRED), \
        FIELD(srt_credential, extract, extract_type, 0), \
        FIELD(srt_credential, decode, decode_type, 0), \
        SETTING("onExtractNoMatch", srt_credential, unmatched, unmatched_type, 0), \
        SETTING("maskClaims", srt_credential, claims, schema_texts, 0), \
        SETTING("maskDuplicates", srt_credential, duplicates, schema_flag, 0), \
        SETTING("injectHosts", srt_credential, hosts, srt_domains_type, 0)

static const struct schema_field file_fields[] = {
    SETTING("path", srt_credential, name, schema_text, FIELD_REQUIRED),
    ENTRY_FIELDS,
    {0},
};
static const struct schema_type file_type = {OBJECT_OF(srt_credential, file_fields),
                                             .after = check_entry};
static const struct schema_type files_type = {LIST_OF(file_type)};

static const struct schema_field variable_fields[] = {
    FIELD(srt_credential, name, variable_name_type, FIELD_REQUIRED),
    ENTRY_FIELDS,
    {0},
};
static const struct schema_type variable_type = {OBJECT_OF(srt_credential, variable_fields),
                                                 .after = check_entry};
static const struct schema_type variables_type = {LIST_OF(variable_type)};

static const struct schema_field pair_fields[] = {
    SETTING("accessKeyIdVar", srt_aws_pair, variables[SRT_AWS_ID], schema_text, FIELD_REQUIRED),
    SETTING("secretAccessKeyVar", srt_aws_pair, variables[SRT_AWS_SECRET], schema_text,
            FIELD_REQUIRED),
    SETTING("sessionTokenVar", srt_aws_pair, variables[SRT_AWS_TOKEN], schema_text, 0),
    {0},
};
static const struct schema_type pair_type = {OBJECT_OF(srt_aws_pair, pair_fields)};
static const struct schema_type pairs_type = {LIST_OF(pair_type)};

static const struct schema_field credentials_fields[] = {
    FIELD(srt_credentials, files, files_type, 0),
    SETTING("envVars", srt_credentials, variables, variables_type, 0),
    SETTING("awsPairs", srt_credentials, aws_pairs, pairs_type, 0),
    SETTING("allowPlaintextInject", srt_credentials, plaintext, schema_flag, 0),
    IGNORED("sigv4"),
    {0},
};
const struct schema_type srt_credentials_type = {OBJECT_OF(srt_credentials, credentials_fields)};

bool srt_masks_any(const struct srt_credentials *credentials)
{
    FOR_EACH(entry, credentials->files)
        if (entry->mode == SRT_MASK)
            return true;
    FOR_EACH(entry, credentials->variables)
        if (entry->mode == SRT_MASK)
            return true;
    return false;
}

bool srt_masks_whole(const struct srt_credential *entry)
{
    return entry->mode == SRT_MASK && !entry->extract.len && !entry->decode;
}

static bool is_covered(const struct srt_site *site, struct srt_sites list)
{
    FOR_EACH(outer, list)
        if (srt_site_covers(outer, site))
            return true;
    return false;
}

static bool check_hosts(struct schema_reader *reader, const struct srt_network *network,
                        const struct srt_credential *entry)
{
    FOR_EACH(site, entry->hosts) {
        if (!is_covered(site, network->allowed))
            return schema_fail(reader, entry->at,
                               "injectHosts has %s, which allowedDomains lacks; add it there",
                               site->host.ptr);
        if (entry->mode == SRT_MASK && is_covered(site, network->tls.excluded))
            return schema_fail(
                reader, entry->at,
                "injectHosts has %s, whose requests excludeDomains hides; remove it from one",
                site->host.ptr);
    }
    return true;
}

static bool check_pair_member(struct schema_reader *reader, const struct srt_credentials *all,
                              const struct srt_aws_pair *pair, struct str name)
{
    size_t uses = 0;
    FOR_EACH(other, all->aws_pairs)
        for (size_t i = 0; i < SRT_AWS_PARTS; i++)
            uses += str_eq(other->variables[i], name);
    if (uses > 1)
        return schema_fail(reader, pair->at, "awsPairs names %.80s twice; keep one", name.ptr);
    FOR_EACH(entry, all->variables)
        if (str_eq(entry->name, name) && srt_masks_whole(entry))
            return true;
    return schema_fail(reader, pair->at,
                       "awsPairs names %.80s; list it in envVars with \"mode\": \"mask\", and "
                       "with no 'extract' or 'decode'",
                       name.ptr);
}

bool srt_check_credentials(struct schema_reader *reader, const struct srt_settings *settings)
{
    const struct srt_credentials *all = &settings->credentials;
    FOR_EACH(entry, all->files)
        if (!check_hosts(reader, &settings->network, entry))
            return false;
    FOR_EACH(entry, all->variables)
        if (!check_hosts(reader, &settings->network, entry))
            return false;
    FOR_EACH(pair, all->aws_pairs)
        for (size_t i = 0; i < SRT_AWS_PARTS; i++)
            if (pair->variables[i].len && !check_pair_member(reader, all, pair, pair->variables[i]))
                return false;
    return !srt_masks_any(all) || settings->network.tls.at.line || all->plaintext ||
           schema_fail(reader, all->at,
                       "a masked credential is put back only in requests that can be read; add "
                       "\"tlsTerminate\": {} to 'network'");
}
