/* Every command, each defined in its own file. */
#pragma once

#include "cli/command.h"

extern const struct command command_root;

extern const struct command command_run;
extern const struct command command_logs;
extern const struct command command_policy_validate;
extern const struct command command_doctor_check;
