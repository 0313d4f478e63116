/* The keys of a profile, and the checks of single values. */
#include "net/url.h"
#include "policy/load.h"
#include "providers/profile_load.h"

enum { ID_MAX = 128, DURATION_MAX_SECONDS = 1000000000 };

bool profile_check_id(struct str id, struct err *err)
{
    bool sound = id.len && id.len <= ID_MAX && !str_starts(id, STR("-")) &&
                 !str_ends(id, STR("-")) && !str_contains(id, STR("--"));
    for (size_t i = 0; i < id.len; i++)
        sound &= str_has(STR("abcdefghijklmnopqrstuvwxyz0123456789-"), id.ptr[i]);
    return sound || fail(err,
                         "invalid id '%.*s'; use lower-case letters and digits, with single '-' "
                         "between words",
                         STR_ARG(str_head(id, 80)));
}

static bool finish_id(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    return profile_check_id(*(struct str *)value, reader->err) ||
           schema_fail(reader, node->at, "%s", reader->err->text);
}

/* A placeholder has such a prefix in front of its variable's name. */
static bool looks_versioned(const char *name)
{
    size_t digits = strspn(name + 1, *name == 'v' ? "0123456789" : "0123456789abcdef");
    return name[1 + digits] == '_' && ((*name == 'v' && digits) || (*name == 's' && digits == 64));
}

static bool check_variable(struct schema_reader *reader, struct position at, struct str name)
{
    bool sound = name.len && !ascii_is_digit(*name.ptr) && !looks_versioned(name.ptr);
    for (size_t i = 0; i < name.len; i++)
        sound &= ascii_is_alnum(name.ptr[i]) || name.ptr[i] == '_';
    return sound || schema_fail(reader, at, "'%.80s' cannot name a variable; write it like API_KEY",
                                name.ptr);
}

static bool finish_variable(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    return check_variable(reader, node->at, *(struct str *)value);
}

static bool finish_setting(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    (void)value;
    return check_variable(reader, node->key_at, node->key);
}

static bool finish_duration(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct profile_duration *duration = value;
    struct str number = str_head(duration->text, duration->text.len - 1), whole, fraction;
    uint64_t seconds, ignored;
    bool dotted = str_cut(number, '.', &whole, &fraction);
    if (!str_ends(duration->text, STR("s")) || !str_to_u64(whole, DURATION_MAX_SECONDS, &seconds) ||
        (dotted && !str_to_u64(fraction, UINT64_MAX, &ignored)))
        return schema_fail(reader, node->at, "invalid duration '%.80s'; write seconds, like 300s",
                           duration->text.ptr);
    duration->ms = seconds;
    for (size_t i = 0; i < 3; i++)
        duration->ms = duration->ms * 10 + (i < fraction.len ? fraction.ptr[i] & 15U : 0U);
    return true;
}

static bool finish_url(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct url url;
    return url_parse(*(struct str *)value, &url, reader->err) ||
           schema_fail(reader, node->at, "%s", reader->err->text);
}

static bool finish_host(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *pattern = value;
    struct host host;
    if (!host_parse_pattern(pattern->text, &host, reader->err))
        return schema_fail(reader, node->at, "invalid host: %s", reader->err->text);
    pattern->text = arena_str(reader->arena, host_str(&host));
    pattern_compile(reader, node->at, GLOB_HOST, pattern);
    return true;
}

static bool finish_reach(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct host host;
    uint16_t port;
    return str_eq(*(struct str *)value, STR(PROFILE_OWN_HOSTS)) ||
           host_parse_authority(*(struct str *)value, 443, &host, &port, reader->err) ||
           schema_fail(reader, node->at, "write HOST, HOST:PORT or " PROFILE_OWN_HOSTS " here: %s",
                       reader->err->text);
}

bool profile_check_placeholder(struct str shape, struct err *err)
{
    struct str mark = STR(PROFILE_TOKEN_MARK);
    size_t marks = 0;
    while (shape.len) {
        if (str_consume(&shape, mark))
            marks++;
        else if (ascii_is_alnum(*shape.ptr) || str_has(STR("_.~-"), *shape.ptr))
            shape = str_skip(shape, 1);
        else
            break;
    }
    return (!shape.len && marks == 1) ||
           fail(err,
                "invalid placeholder; write letters, digits and '_.~-' around one %s, like "
                "sk-%s",
                mark.ptr, mark.ptr);
}

static bool finish_shape(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    return profile_check_placeholder(*(struct str *)value, reader->err) ||
           schema_fail(reader, node->at, "%s", reader->err->text);
}

static bool finish_file_path(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct str rest = *(struct str *)value, part;
    bool sound = !str_ends(rest, STR("/"));
    while (str_next(&rest, '/', &part))
        sound &= str_choice("|.|..", part) < 0 && part.len;
    return sound || schema_fail(reader, node->at,
                                "invalid file path; write a relative one, with no '.' or '..'");
}

static bool finish_host_path(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct str path = *(struct str *)value;
    return str_starts(path, STR("/")) || str_starts(path, STR("~/")) ||
           schema_fail(reader, node->at, "'%.80s' is relative; start it with '/' or '~/'",
                       path.ptr);
}

static bool finish_command(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct texts *words = value;
    return (words->count && !str_eq(words->items[0], STR("*"))) ||
           schema_fail(reader, node->at,
                       "a command needs a program; write it like [gh, auth, token]");
}

#define TEXT_WITH(hook) .kind = SCHEMA_TEXT, .after = (hook)

static const struct schema_type id_type = {TEXT_WITH(finish_id)};
static const struct schema_type variable_type = {TEXT_WITH(finish_variable)};
static const struct schema_type variables_type = {LIST_OF(variable_type)};
static const struct schema_type url_type = {TEXT_WITH(finish_url)};
static const struct schema_type shape_type = {TEXT_WITH(finish_shape)};
static const struct schema_type duration_type = {TEXT_WITH(finish_duration),
                                                 .size = sizeof(struct profile_duration)};
static const struct schema_type host_type = {PATTERN_WITH(finish_host)};
static const struct schema_type hosts_type = {LIST_OF(host_type)};

static const struct schema_field material_fields[] = {
    FIELD(profile_material, name, schema_text, FIELD_REQUIRED),
    FIELD(profile_material, description, schema_prose, 0),
    FIELD(profile_material, required, schema_flag, 0),
    FIELD(profile_material, secret, schema_flag, 0),
    {0},
};
static const struct schema_type material_type = {OBJECT_OF(profile_material, material_fields)};
static const struct schema_type materials_type = {LIST_OF(material_type)};

static const struct schema_field output_fields[] = {
    FIELD(profile_output, output, schema_text, FIELD_REQUIRED),
    FIELD(profile_output, credential, schema_text, FIELD_REQUIRED),
    {0},
};
static const struct schema_type output_type = {OBJECT_OF(profile_output, output_fields)};
static const struct schema_type outputs_type = {LIST_OF(output_type)};

static const struct schema_type strategy_type = {
    CHOICE_OF("", "static", "external", "oauth2_refresh_token", "oauth2_client_credentials",
              "google_service_account_jwt", "aws_sts_assume_role", "script")};
static const struct schema_field refresh_fields[] = {
    FIELD(profile_refresh, strategy, strategy_type, FIELD_REQUIRED),
    FIELD(profile_refresh, token_url, url_type, 0),
    FIELD(profile_refresh, scopes, schema_texts, 0),
    FIELD(profile_refresh, refresh_before, duration_type, 0),
    FIELD(profile_refresh, max_lifetime, duration_type, 0),
    FIELD(profile_refresh, material, materials_type, 0),
    FIELD(profile_refresh, additional_outputs, outputs_type, 0),
    {0},
};
#define REFRESH_DEFAULTS \
    { \
        .refresh_before.ms = 300000, .max_lifetime.ms = 3600000 \
    }
const struct schema_type profile_refresh_type = {
    OBJECT_OF(profile_refresh, refresh_fields),
    .defaults = &(const struct profile_refresh)REFRESH_DEFAULTS,
};

static const struct schema_type auth_type = {
    CHOICE_OF("", "basic", "bearer", "header", "query", "path")};
static const struct schema_field credential_fields[] = {
    FIELD(profile_credential, name, schema_text, FIELD_REQUIRED),
    FIELD(profile_credential, description, schema_prose, 0),
    FIELD(profile_credential, env_vars, variables_type, 0),
    FIELD(profile_credential, required, schema_flag, 0),
    FIELD(profile_credential, auth_style, auth_type, 0),
    FIELD(profile_credential, header_name, schema_text, 0),
    FIELD(profile_credential, query_param, schema_text, 0),
    FIELD(profile_credential, path_template, schema_text, 0),
    FIELD(profile_credential, hosts, hosts_type, 0),
    FIELD(profile_credential, placeholder, shape_type, 0),
    FIELD(profile_credential, stable_placeholder, schema_flag, 0),
    FIELD(profile_credential, refresh, profile_refresh_type, 0),
    FIELD(profile_credential, token_grant, schema_tree, 0),
    {0},
};
static const struct schema_type credential_type = {
    OBJECT_OF(profile_credential, credential_fields),
    .defaults = &(const struct profile_credential){.refresh = REFRESH_DEFAULTS},
    .after = profile_finish_credential,
};
static const struct schema_type credentials_type = {LIST_OF(credential_type)};

static const struct schema_field discovery_fields[] = {
    FIELD(profile_discovery, credentials, schema_texts, 0),
    {0},
};
static const struct schema_type discovery_type = {OBJECT_OF(profile_discovery, discovery_fields)};

static const struct schema_type file_path_type = {TEXT_WITH(finish_file_path)};
static const struct schema_field file_fields[] = {
    FIELD(profile_file, path, file_path_type, FIELD_REQUIRED),
    FIELD(profile_file, content, schema_prose, 0),
    FIELD(profile_file, env_var, variable_type, 0),
    {0},
};
static const struct schema_type file_type = {OBJECT_OF(profile_file, file_fields)};
static const struct schema_type files_type = {LIST_OF(file_type)};

static const struct schema_field base_url_fields[] = {
    FIELD(profile_base_url, url, url_type, FIELD_REQUIRED),
    FIELD(profile_base_url, env_vars, variables_type, 0),
    {0},
};
static const struct schema_type base_url_type = {OBJECT_OF(profile_base_url, base_url_fields)};

static const struct schema_type host_path_type = {TEXT_WITH(finish_host_path)};
static const struct schema_type host_paths_type = {LIST_OF(host_path_type)};
static const struct schema_type command_type = {LIST_OF(schema_text), .size = sizeof(struct texts),
                                                .after = finish_command};
static const struct schema_type commands_type = {LIST_OF(command_type)};
static const struct schema_type reach_type = {TEXT_WITH(finish_reach)};
static const struct schema_type reaches_type = {LIST_OF(reach_type)};
static const struct schema_field capability_fields[] = {
    FIELD(profile_capabilities, env, variables_type, 0),
    FIELD(profile_capabilities, files, host_paths_type, 0),
    FIELD(profile_capabilities, commands, commands_type, 0),
    FIELD(profile_capabilities, hosts, reaches_type, 0),
    {0},
};
static const struct schema_type capabilities_type = {
    OBJECT_OF(profile_capabilities, capability_fields)};

static const struct schema_type category_type = {
    CHOICE_OF("other", "inference", "agent", "source_control", "messaging", "data", "knowledge")};
static const struct schema_type annotation_type = {.kind = SCHEMA_PROSE,
                                                   .size = sizeof(struct profile_pair)};
static const struct schema_type annotations_type = {MAP_OF(profile_pair, annotation_type)};
static const struct schema_type setting_type = {TEXT_WITH(finish_setting),
                                                .size = sizeof(struct profile_pair)};
static const struct schema_type settings_type = {MAP_OF(profile_pair, setting_type)};
static const struct schema_type endpoints_type = {LIST_OF(policy_endpoint_type)};
const struct schema_type profile_binaries_type = {LIST_OF(policy_binary_type)};

static const struct schema_field profile_fields[] = {
    FIELD(profile, id, id_type, FIELD_REQUIRED),
    FIELD(profile, display_name, schema_text, FIELD_REQUIRED),
    FIELD(profile, description, schema_prose, FIELD_SHOWN),
    FIELD(profile, category, category_type, FIELD_SHOWN),
    FIELD(profile, inference_capable, schema_flag, FIELD_SHOWN),
    FIELD(profile, resource_version, schema_number, 0),
    FIELD(profile, annotations, annotations_type, 0),
    FIELD(profile, source, schema_text, 0),
    FIELD(profile, scope, schema_text, 0),
    FIELD(profile, credentials, credentials_type, FIELD_SHOWN),
    FIELD(profile, discovery, discovery_type, 0),
    FIELD(profile, base_url, base_url_type, 0),
    FIELD(profile, endpoints, endpoints_type, FIELD_SHOWN),
    FIELD(profile, binaries, profile_binaries_type, FIELD_SHOWN),
    FIELD(profile, env, settings_type, 0),
    FIELD(profile, files, files_type, 0),
    FIELD(profile, capabilities, capabilities_type, 0),
    FIELD(profile, sign_body, schema_flag, 0),
    FIELD(profile, test, schema_tree, 0),
    {0},
};
const struct schema_type profile_type = {OBJECT_OF(profile, profile_fields),
                                         .after = profile_finish};

const char *profile_strategy_name(enum profile_strategy strategy)
{
    return strategy_type.words[strategy];
}
