#include "cli/commands.h"

static const struct command sandbox = {
    .name = "sandbox",
    .alias = "sb",
    .summary = "Work with sandboxes that last",
    .example = "sandbox create --name demo",
    SUBCOMMANDS(&command_sandbox_create, &command_sandbox_list, &command_sandbox_get,
                &command_sandbox_exec, &command_sandbox_connect, &command_sandbox_upload,
                &command_sandbox_download, &command_sandbox_stop, &command_sandbox_start,
                &command_sandbox_delete, &command_sandbox_provider, &command_sandbox_launch,
                &command_sandbox_sibling, &command_sandbox_sweep),
};

static const struct command policy = {
    .name = "policy",
    .alias = "pol",
    .summary = "Work with policies",
    .example = "policy validate policy.yaml",
    SUBCOMMANDS(&command_policy_set, &command_policy_update, &command_policy_get,
                &command_policy_list, &command_policy_delete, &command_policy_validate,
                &command_policy_convert, &command_policy_explain, &command_policy_test,
                &command_policy_lint, &command_policy_diff, &command_policy_replay,
                &command_policy_suggest, &command_policy_schema),
};

static const struct command profile = {
    .name = "profile",
    .summary = "Work with the types of provider",
    .example = "profile list",
    SUBCOMMANDS(&command_profile_list, &command_profile_describe, &command_profile_export,
                &command_profile_lint, &command_profile_import, &command_profile_update,
                &command_profile_delete, &command_profile_new, &command_profile_test),
};

static const struct command provider = {
    .name = "provider",
    .summary = "Work with the keys that sandboxes use",
    .example = "provider create --name my-claude --type claude-code --from-existing",
    SUBCOMMANDS(&command_provider_create, &command_provider_get, &command_provider_list,
                &command_provider_update, &command_provider_delete, &command_provider_refresh,
                &command_provider_verify, &profile, &command_provider_list_profiles),
};

static const struct command prover = {
    .name = "prover",
    .summary = "Compare policies exactly",
    .example = "prover check policy.yaml --boundary boundary.yaml",
    SUBCOMMANDS(&command_prover_check),
};

static const struct command doctor = {
    .name = "doctor",
    .alias = "dr",
    .summary = "Check this host",
    .example = "doctor check",
    SUBCOMMANDS(&command_doctor_check, &command_doctor_verify),
};

static const struct command driver = {
    .name = "driver",
    .summary = "See what can build a fence",
    .example = "driver list",
    SUBCOMMANDS(&command_driver_list),
};

static const struct command settings = {
    .name = "settings",
    .summary = "Show and change settings",
    .example = "settings get --global",
    SUBCOMMANDS(&command_settings_get, &command_settings_set, &command_settings_delete),
};

static const struct command gateway = {
    .name = "gateway",
    .alias = "gw",
    .summary = "Start and stop the process that keeps the state",
    .example = "gateway stop",
    SUBCOMMANDS(&command_gateway_start, &command_gateway_stop, &command_gateway_info,
                &command_gateway_list, &command_gateway_select, &command_gateway_serve),
};

const struct command command_root = {
    .name = "ultari",
    .summary = "Run an AI agent, or any command, inside a fence",
    .example = "run --allow api.github.com -- curl https://api.github.com/zen",
    SUBCOMMANDS(&command_run, &command_diff, &command_apply, &command_discard, &command_srt,
                &command_init, &command_trust, &command_home, &sandbox, &command_forward,
                &command_tunnel, &command_logs, &command_term, &policy, &command_rule,
                &command_hook, &command_preset, &prover, &provider, &profile, &settings,
                &command_backup, &command_restore, &command_status, &gateway, &driver,
                &command_image, &doctor, &command_completions, &command_complete),
};
