#include "cli/commands.h"

#define SUBCOMMANDS(...) .subcommands = ((const struct command *const[]){__VA_ARGS__, NULL})

static const struct command policy = {
    .name = "policy",
    .alias = "pol",
    .summary = "Work with policies",
    .example = "policy validate --policy policy.yaml",
    SUBCOMMANDS(&command_policy_validate),
};

static const struct command doctor = {
    .name = "doctor",
    .alias = "dr",
    .summary = "Check this host",
    .example = "doctor check",
    SUBCOMMANDS(&command_doctor_check),
};

const struct command command_root = {
    .name = "ultari",
    .summary = "Run an AI agent, or any command, inside a fence",
    .example = "run --policy policy.yaml -- curl https://api.github.com/zen",
    SUBCOMMANDS(&command_run, &command_logs, &policy, &doctor),
};
