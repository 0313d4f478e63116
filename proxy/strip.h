/* Takes out of a response the field that only the proxy may send, and those that the policy's
 * strip_response_headers names. */
#pragma once

#include "net/http.h"
#include "policy/gates.h"

/* Case is ignored, and '-', '_' and '.' are alike. */
void strip_fields(const struct gates *gates, struct http_fields *fields);
