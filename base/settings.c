#include "base/settings.h"

const struct setting_kind setting_kinds[SETTING_COUNT] = {
    [SETTING_AGENT_POLICY_PROPOSALS_ENABLED] = {.key = "agent_policy_proposals_enabled",
                                                .type = SETTING_IS_SWITCH,
                                                .fallback = "false"},
    [SETTING_DEFAULT_DRIVER] = {.key = "default_driver",
                                .type = SETTING_IS_CHOICE,
                                .fallback = "bwrap",
                                .choices = DRIVER_NAMES,
                                .global_only = true},
    [SETTING_DNS_ADDRESS_RANGE] = {.key = "dns_address_range",
                                   .type = SETTING_IS_TEXT,
                                   .fallback = "198.18.0.0/15",
                                   .max = 18,
                                   .global_only = true},
    [SETTING_GATEWAY_IDLE_SECONDS] = {.key = "gateway_idle_seconds",
                                      .type = SETTING_IS_NUMBER,
                                      .fallback = "300",
                                      .min = 1,
                                      .max = 365 * 24 * 3600,
                                      .global_only = true},
    [SETTING_HOLD_DENIALS] = {.key = "hold_denials",
                              .type = SETTING_IS_SWITCH,
                              .fallback = "false"},
    [SETTING_HOLD_DENIALS_SECONDS] = {.key = "hold_denials_seconds",
                                      .type = SETTING_IS_NUMBER,
                                      .fallback = "120",
                                      .min = 1,
                                      .max = 3600},
    [SETTING_KUBERNETES_APPARMOR_PROFILE] = {.key = "kubernetes_apparmor_profile",
                                             .type = SETTING_IS_TEXT,
                                             .fallback = "",
                                             .max = 253,
                                             .global_only = true},
    [SETTING_KUBERNETES_CONTEXT] = {.key = "kubernetes_context",
                                    .type = SETTING_IS_TEXT,
                                    .fallback = "",
                                    .max = 1024},
    [SETTING_KUBERNETES_DEFAULT_IMAGE] = {.key = "kubernetes_default_image",
                                          .type = SETTING_IS_TEXT,
                                          .fallback = "",
                                          .max = 512,
                                          .global_only = true},
    [SETTING_KUBERNETES_IMAGE] = {.key = "kubernetes_image",
                                  .type = SETTING_IS_TEXT,
                                  .fallback = "",
                                  .max = 512,
                                  .global_only = true},
    [SETTING_KUBERNETES_NAMESPACE] = {.key = "kubernetes_namespace",
                                      .type = SETTING_IS_TEXT,
                                      .fallback = "",
                                      .max = 63},
    [SETTING_KUBERNETES_NODE_SELECTOR] = {.key = "kubernetes_node_selector",
                                          .type = SETTING_IS_TEXT,
                                          .fallback = "",
                                          .max = 4096},
    [SETTING_KUBERNETES_PULL_SECRET] = {.key = "kubernetes_pull_secret",
                                        .type = SETTING_IS_TEXT,
                                        .fallback = "",
                                        .max = 253},
    [SETTING_KUBERNETES_RUNTIME_CLASS] = {.key = "kubernetes_runtime_class",
                                          .type = SETTING_IS_TEXT,
                                          .fallback = "",
                                          .max = 253},
    [SETTING_KUBERNETES_SECCOMP_PROFILE] = {.key = "kubernetes_seccomp_profile",
                                            .type = SETTING_IS_TEXT,
                                            .fallback = "ultari.json",
                                            .max = 253,
                                            .global_only = true},
    [SETTING_KUBERNETES_STORAGE_CLASS] = {.key = "kubernetes_storage_class",
                                          .type = SETTING_IS_TEXT,
                                          .fallback = "",
                                          .max = 253},
    [SETTING_KUBERNETES_STORAGE_SIZE] = {.key = "kubernetes_storage_size",
                                         .type = SETTING_IS_TEXT,
                                         .fallback = "10Gi",
                                         .max = 32},
    [SETTING_NOTIFY_COMMAND] = {.key = "notify_command",
                                .type = SETTING_IS_TEXT,
                                .fallback = "",
                                .max = 4096},
    [SETTING_OCSF_JSON_ENABLED] = {.key = "ocsf_json_enabled",
                                   .type = SETTING_IS_SWITCH,
                                   .fallback = "false"},
    [SETTING_POLICY_LOAD_FAILURE_MODE] = {.key = "policy_load_failure_mode",
                                          .type = SETTING_IS_CHOICE,
                                          .fallback = "fail_closed",
                                          .choices = "fail_closed|retain_last_valid"},
    [SETTING_PROPOSAL_APPROVAL_MODE] = {.key = "proposal_approval_mode",
                                        .type = SETTING_IS_CHOICE,
                                        .fallback = "manual",
                                        .choices = APPROVAL_MODES},
    [SETTING_REATTACH_GRACE] = {.key = "reattach_grace",
                                .type = SETTING_IS_NUMBER,
                                .fallback = "3600",
                                .min = 1,
                                .max = 30 * 24 * 3600},
    [SETTING_TRUSTED_PRIVATE_RANGES] = {.key = "trusted_private_ranges",
                                        .type = SETTING_IS_TEXT,
                                        .fallback = "",
                                        .max = 4096},
    [SETTING_UPSTREAM_CA_FILE] = {.key = "upstream_ca_file",
                                  .type = SETTING_IS_PATH,
                                  .fallback = "",
                                  .global_only = true},
    [SETTING_UPSTREAM_NO_PROXY] = {.key = "upstream_no_proxy",
                                   .type = SETTING_IS_TEXT,
                                   .fallback = "",
                                   .max = 16384},
    [SETTING_UPSTREAM_PROXY] = {.key = "upstream_proxy",
                                .type = SETTING_IS_TEXT,
                                .fallback = "",
                                .max = 4096},
    [SETTING_UPSTREAM_PROXY_BY_NAME] = {.key = "upstream_proxy_by_name",
                                        .type = SETTING_IS_SWITCH,
                                        .fallback = "false"},
    [SETTING_VM_KERNEL] = {.key = "vm_kernel",
                           .type = SETTING_IS_PATH,
                           .fallback = "",
                           .global_only = true},
};

bool setting_find(const char *key, enum setting *out, struct err *err)
{
    AUTO_BUF struct buf known = {0};
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        *out = each;
        if (strcmp(setting_kinds[each].key, key) == 0)
            return true;
        buf_printf(&known, "%s%s", each ? ", " : "", setting_kinds[each].key);
    }
    return fail(err, "unknown setting '%.80s'; choose from %s", key, buf_cstr(&known));
}

static const char *parse_switch(struct str word)
{
    if (str_choice("true|yes|y|on|1", word) >= 0)
        return "true";
    return str_choice("false|no|n|off|0", word) >= 0 ? "false" : NULL;
}

bool setting_parse(struct arena *arena, enum setting setting, const char *typed, const char **out,
                   struct err *err)
{
    const struct setting_kind *kind = &setting_kinds[setting];
    const char *lower = arena_lower(arena, str_trim(str_from(typed)));
    struct str word = str_from(lower);

    uint64_t number;
    switch (kind->type) {
    case SETTING_IS_SWITCH:
        *out = parse_switch(word);
        return *out || fail(err, "%s cannot be '%.80s'; give true or false", kind->key, typed);
    case SETTING_IS_CHOICE:
        *out = lower;
        return str_choice(kind->choices, word) >= 0 ||
               fail(err, "%s cannot be '%.80s'; choose from %s", kind->key, typed, kind->choices);
    case SETTING_IS_TEXT:
        *out = arena_cstr(arena, str_trim(str_from(typed)));
        return word.len <= kind->max ||
               fail(err, "%s takes at most %ju bytes; shorten it", kind->key, (uintmax_t)kind->max);
    case SETTING_IS_PATH:
        *out = arena_cstr(arena, str_trim(str_from(typed)));
        return **out == '/' ||
               fail(err, "%s cannot be '%.80s'; give an absolute path", kind->key, typed);
    case SETTING_IS_NUMBER:
        break;
    }
    if (!str_to_u64(word, kind->max, &number) || number < kind->min)
        return fail(err, "%s cannot be '%.80s'; give a whole number from %ju to %ju", kind->key,
                    typed, (uintmax_t)kind->min, (uintmax_t)kind->max);
    *out = arena_printf(arena, "%ju", (uintmax_t)number);
    return true;
}

const char *setting_shown(struct arena *arena, enum setting setting, const char *value)
{
    const char *at = value && setting == SETTING_UPSTREAM_PROXY ? strrchr(value, '@') : NULL;
    if (!at)
        return value;
    const char *colon = strchr(value, ':');
    bool has_scheme = colon && colon < at && str_starts(str_from(colon), STR("://"));
    return arena_printf(arena, "%.*s***%s", has_scheme ? (int)(colon + 3 - value) : 0, value, at);
}

const char *settings_text(const struct settings *settings, enum setting setting)
{
    return settings->values[setting] ? settings->values[setting] : setting_kinds[setting].fallback;
}

bool settings_on(const struct settings *settings, enum setting setting)
{
    return strcmp(settings_text(settings, setting), "true") == 0;
}

uint64_t settings_number(const struct settings *settings, enum setting setting)
{
    return strtoull(settings_text(settings, setting), NULL, 10);
}

struct pair {
    const char *key, *value;
};

static void pair_layout(struct wire *w, void *item)
{
    struct pair *pair = item;
    wire_cstr(w, &pair->key);
    wire_cstr(w, &pair->value);
}

void settings_layout(struct wire *w, void *settings)
{
    const char **values = ((struct settings *)settings)->values;
    struct pair set[SETTING_COUNT];
    size_t count = 0;
    for (enum setting each = 0; w->out && each < SETTING_COUNT; each++)
        if (values[each])
            set[count++] = (struct pair){setting_kinds[each].key, values[each]};

    const struct pair *pairs = wire_array(w, set, &count, sizeof *set, pair_layout);
    for (size_t i = 0; !w->out && !w->failed && i < count; i++) {
        enum setting setting;
        struct err unknown;
        if (setting_find(pairs[i].key, &setting, &unknown))
            values[setting] = pairs[i].value;
    }
}
