/* What a caller and a worker say to each other: one JSON object a line, in which each character of
 * a string, up to U+00FF, stands for one byte.
 *
 *   caller  {source, [function], [argument], capabilities}
 *   worker  {capability, value}, which the caller answers with {[value]} or {error}
 *   worker  last: {values, [functions], [lines]} or {error, line} */
#pragma once

#include "base/json.h"

/* Appends a JSON string. Bytes above ASCII are escaped if `as_bytes`, else copied. */
void message_write_string(struct buf *out, struct str text, bool as_bytes);
/* Appends the line, with its newline. */
void message_write(struct buf *out, struct json message);
MUST_USE bool message_read(struct arena *arena, struct str line, yyjson_val **out, struct err *err);
