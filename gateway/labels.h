/* Labels, an object of text, and the selectors that pick by them: "team=ml,env=dev". */
#pragma once

#include "base/json.h"

MUST_USE bool label_check(struct str key, struct str value, struct err *err);
MUST_USE bool labels_check(yyjson_val *labels, struct err *err);
MUST_USE bool labels_check_selector(struct str selector, struct err *err);
bool labels_match(yyjson_val *labels, struct str selector);
