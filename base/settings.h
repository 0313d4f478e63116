/* The settings that exist, and one sandbox's values for them. To add one, extend the enumeration,
 * the table in settings.c and docs/settings.md. */
#pragma once

#include "base/err.h"
#include "base/wire.h"

#define DRIVER_NAMES "bwrap|docker|podman|vm|kubernetes"

enum setting {
    SETTING_AGENT_POLICY_PROPOSALS_ENABLED,
    SETTING_DEFAULT_DRIVER,
    SETTING_DNS_ADDRESS_RANGE,
    SETTING_GATEWAY_IDLE_SECONDS,
    SETTING_HOLD_DENIALS,
    SETTING_HOLD_DENIALS_SECONDS,
    SETTING_KUBERNETES_APPARMOR_PROFILE,
    SETTING_KUBERNETES_CONTEXT,
    SETTING_KUBERNETES_DEFAULT_IMAGE,
    SETTING_KUBERNETES_IMAGE,
    SETTING_KUBERNETES_NAMESPACE,
    SETTING_KUBERNETES_NODE_SELECTOR,
    SETTING_KUBERNETES_PULL_SECRET,
    SETTING_KUBERNETES_RUNTIME_CLASS,
    SETTING_KUBERNETES_SECCOMP_PROFILE,
    SETTING_KUBERNETES_STORAGE_CLASS,
    SETTING_KUBERNETES_STORAGE_SIZE,
    SETTING_NOTIFY_COMMAND,
    SETTING_OCSF_JSON_ENABLED,
    SETTING_POLICY_LOAD_FAILURE_MODE,
    SETTING_PROPOSAL_APPROVAL_MODE,
    SETTING_REATTACH_GRACE,
    SETTING_TRUSTED_PRIVATE_RANGES,
    SETTING_UPSTREAM_CA_FILE,
    SETTING_UPSTREAM_NO_PROXY,
    SETTING_UPSTREAM_PROXY,
    SETTING_UPSTREAM_PROXY_BY_NAME,
    SETTING_VM_KERNEL,
    SETTING_COUNT,
};

#define SETTING_NO_PROXY "none" /* as upstream_proxy: ignore the host's */
#define APPROVAL_MODES "manual|auto|hook"

struct setting_kind {
    const char *key;
    enum {
        SETTING_IS_SWITCH,
        SETTING_IS_CHOICE,
        SETTING_IS_NUMBER,
        SETTING_IS_TEXT,
        SETTING_IS_PATH
    } type;
    const char *fallback; /* the default */
    const char *choices;  /* of a choice: "one|other" */
    uint64_t min, max;    /* of a number; of text, the most bytes */
    bool global_only;
};

extern const struct setting_kind setting_kinds[SETTING_COUNT];

MUST_USE bool setting_find(const char *key, enum setting *out, struct err *err);
/* Checks a value as a person typed it, and gives its one canonical spelling. */
MUST_USE bool setting_parse(struct arena *arena, enum setting setting, const char *typed,
                            const char **out, struct err *err);

/* The value without the user name and password that it may hold. NULL stays NULL. */
const char *setting_shown(struct arena *arena, enum setting setting, const char *value);

/* Canonical values, borrowed; NULL stands for the default, so zeroed means all defaults. */
struct settings {
    const char *values[SETTING_COUNT];
};

const char *settings_text(const struct settings *settings, enum setting setting);
bool settings_on(const struct settings *settings, enum setting setting);
uint64_t settings_number(const struct settings *settings, enum setting setting);

/* Values travel by key and unknown ones are skipped, as a sandbox may outlive an upgrade. */
void settings_layout(struct wire *w, void *settings);
