/* Loads a policy: its top level, its rules and its lifetime. */
#include "base/file.h"
#include "base/map.h"
#include "base/times.h"
#include "policy/load.h"
#include "policy/overrides.h"

/* Each admits more than the one before. */
enum reading { AS_WRITTEN, WITH_PROVIDERS, WITH_ANY_USER };

struct shared_policy {
    struct policy policy;
    struct arena arena;
    size_t references;
    enum reading reading;
};

static enum reading reading_of(const struct schema_reader *reader)
{
    return CONTAINER_OF(reader->arena, struct shared_policy, arena)->reading;
}

static bool finish_binary_path(struct schema_reader *reader, const struct doc_node *node,
                               void *value)
{
    struct policy_pattern *path = value;
    pattern_compile(reader, node->at, GLOB_BINARY, path);
    if (!path->text.len || (path->glob && path->glob->prefix.len && path->text.ptr[0] != '/'))
        schema_warn(reader, node->at,
                    "no executable has the path '%.200s'; write it in full from "
                    "'/'",
                    path->text.ptr);
    return true;
}

static bool warn_of_harness(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    *(bool *)value = false;
    schema_warn(reader, node->key_at, "'harness' is obsolete and has no effect; remove it");
    return true;
}

static const struct schema_type binary_path_type = {PATTERN_WITH(finish_binary_path)};
static const struct schema_type harness_type = {.kind = SCHEMA_FLAG, .after = warn_of_harness};
static const struct schema_field binary_fields[] = {
    FIELD(policy_binary, path, binary_path_type, FIELD_REQUIRED),
    FIELD(policy_binary, harness, harness_type, 0),
    {0},
};
const struct schema_type policy_binary_type = {OBJECT_OF(policy_binary, binary_fields)};

static bool finish_rule(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_rule *rule = value;
    if (!rule->name.len)
        rule->name = arena_str(reader->arena, node->key);
    if (rule->endpoints.count && !rule->binaries.count)
        schema_warn(reader, rule->at,
                    "this rule lists no binaries, so it allows nothing; add "
                    "'binaries: [{path: ...}]'");
    return true;
}

static bool finish_moment(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_moment *moment = value;
    return (moment->text.len && timestamp_parse(moment->text.ptr, &moment->seconds)) ||
           schema_fail(reader, node->at,
                       "this is not a time in UTC; write it like 2027-01-31T18:00:00Z");
}

static const struct schema_type moment_type = {
    .kind = SCHEMA_TEXT, .size = sizeof(struct policy_moment), .after = finish_moment};
static const struct schema_type endpoint_list_type = {LIST_OF(policy_endpoint_type)};
static const struct schema_type binary_list_type = {LIST_OF(policy_binary_type)};
static const struct schema_field rule_fields[] = {
    FIELD(policy_rule, name, schema_text, 0),
    FIELD(policy_rule, preset, schema_text, 0),
    FIELD(policy_rule, public_only, schema_flag, 0),
    FIELD(policy_rule, expires_at, moment_type, 0),
    FIELD(policy_rule, endpoints, endpoint_list_type, 0),
    FIELD(policy_rule, binaries, binary_list_type, 0),
    {0},
};
const struct schema_type policy_rule_type = {OBJECT_OF(policy_rule, rule_fields),
                                             .after = finish_rule};

static bool finish_identity(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_identity *identity = value;
    if (!identity->text.len || str_eq(identity->text, STR("sandbox")))
        return true;
    uint64_t id;
    if (!str_to_u64(identity->text, UINT32_MAX - 1, &id) || !id)
        return reading_of(reader) == WITH_ANY_USER ||
               schema_fail(reader, node->at,
                           "cannot run as '%.80s'; write 'sandbox' or a number "
                           "from 1 to %u",
                           identity->text.ptr, UINT32_MAX - 1);
    identity->id = (uint32_t)id;
    return true;
}

static const struct schema_type identity_type = {
    .kind = SCHEMA_TEXT, .size = sizeof(struct policy_identity), .after = finish_identity};
static const struct schema_field process_fields[] = {
    FIELD(policy_process, run_as_user, identity_type, 0),
    FIELD(policy_process, run_as_group, identity_type, 0),
    {0},
};
static const struct schema_type process_type = {OBJECT_OF(policy_process, process_fields)};

static const struct schema_type compatibility_type = {CHOICE_OF("best_effort", "hard_requirement")};
static const struct schema_field landlock_fields[] = {
    FIELD(policy_landlock, compatibility, compatibility_type, FIELD_SHOWN),
    {0},
};
static const struct schema_type landlock_type = {OBJECT_OF(policy_landlock, landlock_fields)};

static const struct schema_field preset_fields[] = {
    FIELD(policy_preset, name, schema_text, 0),
    FIELD(policy_preset, description, schema_prose, 0),
    {0},
};
const struct schema_type policy_preset_type = {OBJECT_OF(policy_preset, preset_fields)};

static bool check_keys(struct schema_reader *reader, const struct policy *policy)
{
    bool effective = reading_of(reader) >= WITH_PROVIDERS;
    FOR_EACH(rule, policy->rules) {
        if (!rule->key.len)
            return schema_fail(reader, rule->at, "this rule's key is empty; give it one");
        if (!effective && str_starts(rule->key, STR(PROVIDER_PREFIX)))
            return schema_fail(
                reader, rule->at,
                "keys that start with '_provider_' are reserved "
                "for providers; rename this rule, or start from 'policy get --base'");
    }
    return true;
}

/* Not as each host is read: to a proposal a warning is an error, and it has its own refusal. */
static void warn_of_loopback(struct schema_reader *reader, const struct policy *policy)
{
    FOR_EACH(rule, policy->rules)
        FOR_EACH(e, rule->endpoints)
            if (str_choice("localhost|127.0.0.1|::1", e->host.text) >= 0)
                schema_warn(reader, e->at,
                            "'%s' is the sandbox's own loopback, which needs no rule; for a "
                            "service on this machine, list and use host.openshell.internal",
                            e->host.text.ptr);
}

static bool finish_policy(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy *policy = value;
    bool fixed = policy->filesystem.at.line || policy->landlock.at.line || policy->process.at.line;
    if (!policy->version && (fixed || !node->count))
        return schema_fail(reader, node->at, "'version' is missing; add 'version: 1'");
    policy->version = 1;
    if (!policy->filesystem.at.line)
        policy->filesystem.include_workdir = true;
    list_effective_paths(reader->arena, policy);
    warn_of_loopback(reader, policy);
    return check_keys(reader, policy) && check_ambiguity(reader, policy) &&
           check_middlewares(reader, policy);
}

static const struct schema_type version_type = {.kind = SCHEMA_NUMBER, .min = 1, .max = 1};
static const struct schema_type rule_map_type = {MAP_OF(policy_rule, policy_rule_type)};
static const struct schema_field policy_fields[] = {
    FIELD(policy, version, version_type, 0),
    FIELD(policy, preset, policy_preset_type, 0),
    {"filesystem_policy", &filesystem_type, offsetof(struct policy, filesystem), 0},
    FIELD(policy, landlock, landlock_type, 0),
    FIELD(policy, process, process_type, 0),
    {"network_policies", &rule_map_type, offsetof(struct policy, rules), 0},
    {"network_middlewares", &middleware_map_type, offsetof(struct policy, middlewares), 0},
    {"network_overrides", &overrides_type, offsetof(struct policy, overrides), 0},
    {0},
};
const struct schema_type policy_type = {OBJECT_OF(policy, policy_fields), .after = finish_policy};

static struct shared_policy *new_policy(const char *file)
{
    struct shared_policy *shared = NEW(struct shared_policy);
    shared->references = 1;
    shared->policy.file = arena_cstr(&shared->arena, str_from(file));
    shared->policy.warnings = STR("");
    return shared;
}

/* Finds the policy in what `policy get -o json` printed. */
static bool unwrap(const char *file, struct doc_node *root, struct err *err)
{
    const struct doc_node *inner = doc_get(root, "policy");
    if (inner && inner->kind == DOC_MAP && doc_get(root, "policy_source"))
        *root = *inner;
    else if (doc_is_heading(root) || doc_get(root, "policy_source"))
        return doc_fail(
            err, file, root->at,
            "this describes a policy but does not hold it; save it with 'policy get --base'");
    return true;
}

/* The nearest key would be poor advice for a file of another kind. */
static bool check_kind(const char *file, const struct doc_node *root, struct err *err)
{
    const struct doc_node *network = doc_get(root, "network"), *files = doc_get(root, "filesystem");
    if ((network && doc_get(network, "allowedDomains")) || (files && doc_get(files, "allowWrite")))
        return doc_fail(err, file, root->at,
                        "these are srt's settings, not a policy; give them to 'ultari srt -s', or "
                        "make a policy of them with 'ultari policy convert'");
    if (doc_get(root, "id") && doc_get(root, "display_name"))
        return doc_fail(err, file, root->at,
                        "this is a provider's profile, not a policy; give it to "
                        "'ultari profile import -f'");
    return true;
}

static bool parse(const char *file, struct str text, enum reading reading,
                  const struct policy **out, struct err *err)
{
    AUTO_ARENA struct arena tree = {0};
    struct doc_node root;
    if (!doc_parse(&tree, file, text, &root, err) || !unwrap(file, &root, err) ||
        !check_kind(file, &root, err))
        return false;
    struct shared_policy *shared = new_policy(file);
    shared->reading = reading;
    AUTO_BUF struct buf warnings = {0};
    struct err cause; /* warnings pass through it too, and must not reach the caller's */
    struct schema_reader reader = {&shared->arena, file, &warnings, &cause};
    if (!schema_read(&reader, &policy_type, &root, &shared->policy)) {
        policy_release(&shared->policy);
        *err = cause;
        return false;
    }
    shared->policy.warnings = arena_str(&shared->arena, buf_str(&warnings));
    *out = &shared->policy;
    return true;
}

bool policy_parse(const char *file, struct str text, const struct policy **out, struct err *err)
{
    return parse(file, text, AS_WRITTEN, out, err);
}

bool policy_parse_effective(const char *file, struct str text, const struct policy **out,
                            struct err *err)
{
    return parse(file, text, WITH_PROVIDERS, out, err);
}

bool policy_parse_to_compare(const char *file, struct str text, const struct policy **out,
                             struct err *err)
{
    return parse(file, text, WITH_ANY_USER, out, err);
}

bool policy_load(const char *file, const struct policy **out, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    return file_read(file, DOC_BYTES_MAX, &text, err) &&
           policy_parse(file, buf_str(&text), out, err);
}

const struct policy *policy_default(void)
{
    struct shared_policy *shared = new_policy("the default policy");
    shared->policy.version = 1;
    shared->policy.filesystem.include_workdir = true;
    list_effective_paths(&shared->arena, &shared->policy);
    return &shared->policy;
}

const struct policy *policy_retain(const struct policy *policy)
{
    CONTAINER_OF(policy, struct shared_policy, policy)->references++;
    return policy;
}

void policy_release(const struct policy *policy)
{
    if (!policy)
        return;
    struct shared_policy *shared = CONTAINER_OF(policy, struct shared_policy, policy);
    if (--shared->references)
        return;
    arena_free(&shared->arena);
    free(shared);
}

struct texts policy_literal_binaries(const struct policy *policy, struct arena *arena)
{
    CLEANUP(map_free) struct map seen = {0};
    struct str *paths = NULL;
    size_t count = 0;
    FOR_EACH(rule, policy->rules) {
        FOR_EACH(binary, rule->binaries) {
            struct str path = binary->path.text;
            if (!str_starts(path, STR("/")) || str_has(path, '*') || map_get(&seen, path))
                continue;
            map_put(&seen, path, &seen);
            *ARENA_PUSH(arena, paths, count) = path;
        }
    }
    return (struct texts){paths, count};
}
