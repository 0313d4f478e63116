/* Writes a JSON value as YAML. */
#pragma once

#include "base/json.h"

/* Appends whole lines of printable ASCII. Any YAML reader takes each string back as that string. */
void json_write_yaml(struct buf *out, yyjson_val *value);
