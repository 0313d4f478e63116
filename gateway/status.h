/* The routes that concern the gateway itself. */
#pragma once

#include "gateway/gateway.h"

extern const struct feature feature_status;
