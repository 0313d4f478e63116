/* Runs the setting `notify_command` for a chunk that waits for a person. One runs at a time, for a
 * bounded time; what arrives meanwhile is announced once for each sandbox, with its count. */
#pragma once

#include "gateway/chunks.h"

void notify_person(struct gateway *gateway, const struct chunk *chunk);
void notify_stop(struct gateway *gateway);
