/* From a request's method, target and body to the handler of one of the features. */
#pragma once

#include "gateway/request.h"

/* Returns what the handler did, or refuses. The request has its gateway and is otherwise zeroed. */
MUST_USE bool router_dispatch(struct request *request, struct str method, struct str target,
                              struct str body);
