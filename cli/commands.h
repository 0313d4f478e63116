/* Every command, each defined in its own file. */
#pragma once

#include "cli/command.h"

extern const struct command command_root;

extern const struct command command_init, command_trust, command_home;
extern const struct command command_run;
extern const struct command command_sandbox_create;
extern const struct command command_sandbox_list;
extern const struct command command_sandbox_get;
extern const struct command command_sandbox_start;
extern const struct command command_sandbox_stop;
extern const struct command command_sandbox_delete;
extern const struct command command_sandbox_launch;
extern const struct command command_sandbox_exec;
extern const struct command command_sandbox_connect;
extern const struct command command_sandbox_upload;
extern const struct command command_sandbox_download;
extern const struct command command_forward;
extern const struct command command_tunnel;
extern const struct command command_logs;
extern const struct command command_term;
extern const struct command command_policy_set;
extern const struct command command_policy_update;
extern const struct command command_policy_get;
extern const struct command command_policy_list;
extern const struct command command_policy_delete;
extern const struct command command_policy_validate;
extern const struct command command_policy_explain;
extern const struct command command_rule;
extern const struct command command_hook;
extern const struct command command_profile_list;
extern const struct command command_profile_describe;
extern const struct command command_profile_export;
extern const struct command command_profile_lint;
extern const struct command command_profile_import;
extern const struct command command_profile_update;
extern const struct command command_profile_delete;
extern const struct command command_profile_new;
extern const struct command command_profile_test;
extern const struct command command_provider_list_profiles;
extern const struct command command_provider_create;
extern const struct command command_provider_get;
extern const struct command command_provider_list;
extern const struct command command_provider_update;
extern const struct command command_provider_delete;
extern const struct command command_provider_refresh;
extern const struct command command_provider_verify;
extern const struct command command_sandbox_provider;
extern const struct command command_sandbox_provider_list;
extern const struct command command_preset;
extern const struct command command_prover_check;
extern const struct command command_doctor_check;
extern const struct command command_driver_list;
extern const struct command command_settings_get;
extern const struct command command_settings_set;
extern const struct command command_settings_delete;
extern const struct command command_status;
extern const struct command command_gateway_start;
extern const struct command command_gateway_stop;
extern const struct command command_gateway_info;
extern const struct command command_gateway_serve;
extern const struct command command_gateway_list;
extern const struct command command_gateway_select;
extern const struct command command_completions;
extern const struct command command_complete;
extern const struct command command_image;
