/* GET /v1/changes (docs/api.md): tells a client that shows sandboxes when to look again. */
#pragma once

#include "gateway/gateway.h"

extern const struct feature feature_changes;
