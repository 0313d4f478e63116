/* Finds sandboxes in the store. */
#pragma once

#include "gateway/gateway.h"

/* The id of the sandbox that the path's {sandbox} names, or a refusal with 404. On a route without
 * that parameter it gives NULL, so that one handler can serve the global scope too. */
MUST_USE bool sandbox_of_request(struct request *request, const char **id);
