#include "gateway/labels.h"

enum { MOST_LABELS = 100, LONGEST_LABEL_KEY = 317, LONGEST_LABEL_VALUE = 63 };

bool label_check(struct str key, struct str value, struct err *err)
{
    if (!key.len || key.len > LONGEST_LABEL_KEY || !str_consists_of(key, "-_./"))
        return fail(err, "'%.*s' is not a label's key; use up to %d letters, digits and -_./",
                    STR_ARG(str_head(key, 80)), LONGEST_LABEL_KEY);
    if (value.len > LONGEST_LABEL_VALUE || !str_consists_of(value, "-_."))
        return fail(err, "'%.*s' is not a label's value; use up to %d letters, digits and -_.",
                    STR_ARG(str_head(value, 80)), LONGEST_LABEL_VALUE);
    return true;
}

bool labels_check(yyjson_val *labels, struct err *err)
{
    if (yyjson_obj_size(labels) > MOST_LABELS)
        return fail(err, "there can be at most %d labels", MOST_LABELS);
    yyjson_obj_iter keys = yyjson_obj_iter_with(labels);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));) {
        yyjson_val *value = yyjson_obj_iter_get_val(key);
        if (!label_check(json_str(key), json_str(value), err))
            return false;
        if (yyjson_obj_get(labels, json_str(key).ptr) != value)
            return fail(err, "the label '%s' is given twice; keep one", json_str(key).ptr);
    }
    return true;
}

bool labels_check_selector(struct str selector, struct err *err)
{
    for (struct str term, key, value; str_next(&selector, ',', &term);) {
        if (!str_cut(term, '=', &key, &value))
            return fail(err, "'%.*s' is not a selector; write it like team=ml,env=dev",
                        STR_ARG(str_head(term, 80)));
        if (!label_check(str_trim(key), str_trim(value), err))
            return false;
    }
    return true;
}

bool labels_match(yyjson_val *labels, struct str selector)
{
    for (struct str term, key, value; str_next(&selector, ',', &term);) {
        str_cut(term, '=', &key, &value);
        yyjson_val *label = yyjson_obj_getn(labels, str_trim(key).ptr, str_trim(key).len);
        if (!label || !str_eq(json_str(label), str_trim(value)))
            return false;
    }
    return true;
}
