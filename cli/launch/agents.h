/* The coding agents that Ultari knows by name, and the provider that each would use. */
#pragma once

#include "cli/command.h"
#include "cli/launch/project.h"
#include "gateway/client.h"

/* For a run that names no provider. If its command is such an agent, gives the provider that the
 * user has accepted for it in this project, asking at a terminal and otherwise saying what to add.
 * It may have to be created yet. *provider is NULL if there is none. */
MUST_USE bool agents_offer(struct api *api, struct args *args, const struct project *project,
                           const char **provider, struct err *err);
MUST_USE bool agents_forget(const struct project *project, struct err *err);
