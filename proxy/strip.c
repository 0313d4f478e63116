#include "proxy/strip.h"

#include "proxy/decision.h"

static char fold(char c)
{
    return (char)(c == '_' || c == '.' ? '-' : ascii_lower(c));
}

static bool is_listed(struct texts names, struct str name)
{
    FOR_EACH(listed, names) {
        size_t same = 0;
        while (listed->len == name.len && same < name.len &&
               fold(listed->ptr[same]) == fold(name.ptr[same]))
            same++;
        if (same == name.len)
            return true;
    }
    return false;
}

void strip_fields(const struct gates *gates, struct http_fields *fields)
{
    http_remove(fields, STR(LAYER_FIELD));
    struct texts names = gates_policy(gates)->overrides.strip_response_headers;
    if (!names.count)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++)
        if (!is_listed(names, fields->items[i].name))
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}
