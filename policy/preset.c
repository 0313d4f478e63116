/* Reads and writes presets. */
#include "policy/preset.h"

#include "base/embed.h"
#include "base/file.h"
#include "base/json_yaml.h"
#include "base/pathname.h"
#include "policy/load.h"
#include "policy/merge.h"

/* clang-format off */
/* In the order of PRESET_NAMES. */
#define EACH_PRESET(DO) DO(pypi) DO(npm) DO(cargo) DO(go) DO(apt) DO(github) DO(huggingface) DO(brew)
#define EMBED_PRESET(name) EMBED(preset_text_##name, "policy/presets/" #name ".yaml")
#define LIST_PRESET(name) preset_text_##name,
EACH_PRESET(EMBED_PRESET)
static const char *const built_in_texts[] = {EACH_PRESET(LIST_PRESET)};
/* clang-format on */

static bool refuse_other_sections(struct schema_reader *reader, const struct doc_node *node,
                                  bool *done)
{
    *done = false;
    FOR_EACH(section, *node) {
        if (str_eq(section->key, STR("tiers")))
            return schema_fail(reader, section->key_at,
                               "this file lists tiers, not a preset; give it to --tiers");
        if (str_choice("filesystem_policy|landlock|process|network_middlewares|network_overrides",
                       section->key) >= 0)
            return schema_fail(reader, section->key_at,
                               "a preset has network rules only; move '%.*s' to the policy, or "
                               "give this file to --policy",
                               STR_ARG(section->key));
    }
    return true;
}

static const struct schema_type version_type = {.kind = SCHEMA_NUMBER, .min = 1, .max = 1};
static const struct schema_type rule_map_type = {MAP_OF(policy_rule, policy_rule_type)};
static const struct schema_field file_fields[] = {
    FIELD(preset, version, version_type, 0),
    {"preset", &policy_preset_type, offsetof(struct preset, about), 0},
    {"network_policies", &rule_map_type, offsetof(struct preset, rules), FIELD_REQUIRED},
    {0},
};
static const struct schema_type file_type = {OBJECT_OF(preset, file_fields),
                                             .before = refuse_other_sections};

static struct str file_stem(const char *file)
{
    struct str name = pathname_last(str_from(file));
    return str_head(name, str_find_last(name, '.') ?: name.len);
}

static bool finish(struct arena *arena, struct preset *preset, struct err *err)
{
    if (!preset->about.name.len)
        preset->about.name = arena_str(arena, file_stem(preset->file));
    preset->about.at = preset->about.at.line ? preset->about.at : preset->at;
    struct policy_rule *rules = UNSHARE(arena, preset->rules, 0);
    size_t endpoints = 0;
    for (size_t i = 0; i < preset->rules.count; i++) {
        rules[i].preset = preset->about.name;
        rules[i].file = preset->file;
        endpoints += rules[i].endpoints.count ?: 1;
    }
    if (!preset->rules.count)
        return doc_fail(err, preset->file, preset->at,
                        "this preset has no rules; add some under 'network_policies'");
    return endpoints <= PRESET_ENDPOINTS_MAX ||
           doc_fail(err, preset->file, preset->at,
                    "this preset has more than %d endpoints; split it, or make it the policy",
                    PRESET_ENDPOINTS_MAX);
}

bool preset_parse(struct arena *arena, const char *file, struct str text, struct preset *out,
                  struct err *err)
{
    AUTO_ARENA struct arena tree = {0};
    AUTO_BUF struct buf warnings = {0};
    struct err cause; /* warnings pass through it too */
    struct schema_reader reader = {arena, file, &warnings, &cause};
    struct doc_node root;
    *out = (struct preset){0};
    if (!doc_parse(&tree, file, text, &root, err))
        return false;
    if (!schema_read(&reader, &file_type, &root, out))
        return fail(err, "%s", cause.text);
    out->file = arena_cstr(arena, str_from(file));
    out->warnings = arena_str(arena, buf_str(&warnings));
    return finish(arena, out, err);
}

bool preset_load(struct arena *arena, const char *name_or_file, struct preset *out, struct err *err)
{
    int index = str_choice(PRESET_NAMES, str_from(name_or_file));
    if (index >= 0) {
        const char *file = arena_printf(arena, "presets/%s.yaml", name_or_file);
        bool loaded = preset_parse(arena, file, str_from(built_in_texts[index]), out, err);
        out->built_in = true;
        return loaded;
    }
    if (!strpbrk(name_or_file, "/."))
        return fail(err,
                    "there is no preset '%.80s'; write one of " PRESET_NAMES ", or the path of a "
                    "file, such as ./%.80s.yaml",
                    name_or_file, name_or_file);
    AUTO_BUF struct buf text = {0};
    return file_read(name_or_file, DOC_BYTES_MAX, &text, err) &&
           preset_parse(arena, name_or_file, buf_str(&text), out, err);
}

void preset_json(const struct preset *preset, struct json out)
{
    AUTO_ARENA struct arena scratch = {0};
    struct preset plain = *preset;
    struct policy_rule *rules = UNSHARE(&scratch, plain.rules, 0);
    for (size_t i = 0; i < plain.rules.count; i++)
        rules[i].preset = (struct str){0};
    schema_write(&file_type, &plain, out);
}

struct str preset_yaml(const struct preset *preset, struct arena *arena)
{
    struct json json = json_object(arena);
    AUTO_BUF struct buf text = {0};
    preset_json(preset, json);
    json_write_yaml(&text, json_freeze(json));
    return arena_str(arena, buf_str(&text));
}

static bool lists_place(const struct policy_rule *rule, struct str host, uint16_t port)
{
    FOR_EACH(e, rule->endpoints)
        if (str_eq(e->host.text, host) && endpoint_has_port(e, port) && e->access)
            return true;
    return false;
}

void preset_add_mirror(struct arena *arena, struct preset *preset, struct str host, uint16_t port,
                       bool git)
{
    struct policy_rule *rule = UNSHARE(arena, preset->rules, 0);
    if (lists_place(rule, host, port))
        return;
    struct policy_endpoint e = *(const struct policy_endpoint *)policy_endpoint_type.defaults;
    e.at = rule->at;
    e.host.text = arena_str(arena, host);
    e.ports.items = array_copy(arena, &(uint32_t){port}, 1, 0, sizeof(uint32_t));
    e.ports.count = 1;
    e.protocol = PROTOCOL_REST;
    e.access = ACCESS_READ_ONLY;
    struct err unused;
    pattern_compile(&(struct schema_reader){arena, preset->file, NULL, &unused}, e.at, GLOB_HOST,
                    &e.host);
    if (git)
        endpoint_add_allow(arena, &e,
                           &(struct policy_matcher){.method = STR("POST"),
                                                    .path.text = STR("/**/git-upload-pack")});
    struct policy_endpoint *endpoints = UNSHARE(arena, rule->endpoints, 1);
    endpoints[rule->endpoints.count++] = e;
}
