#include "net/http.h"

static const bool token_bytes[256] = {
    ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['a' ... 'z'] = true, ['#' ... '\''] = true,
    ['!'] = true,         ['*'] = true,         ['+'] = true,         ['-'] = true,
    ['.'] = true,         ['^'] = true,         ['_'] = true,         ['`'] = true,
    ['|'] = true,         ['~'] = true,
};

void http_head_reset(struct http_head *head)
{
    memset(head, 0, offsetof(struct http_head, fields.items));
}

void http_head_copy(struct arena *arena, const struct http_head *head, struct http_head *copy)
{
    memcpy(copy, head, offsetof(struct http_head, fields.items));
    struct str *texts[] = {&copy->method, &copy->target, &copy->authority, &copy->reason,
                           &copy->upgrade};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = arena_str(arena, *texts[i]);
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        copy->fields.items[i] =
            (struct http_field){arena_str(arena, field->name), arena_str(arena, field->value)};
    }
}

const struct http_field *http_find(const struct http_fields *fields, struct str name)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->name.len == name.len && str_eq_nocase(field->name, name))
            return field;
    }
    return NULL;
}

bool http_add(struct http_fields *fields, struct str name, struct str value)
{
    if (fields->count == HTTP_MAX_FIELDS || name.len == 0 || http_token_length(name) != name.len ||
        !http_is_text(value))
        return false;
    fields->items[fields->count++] = (struct http_field){name, value};
    return true;
}

void http_remove(struct http_fields *fields, struct str name)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++)
        if (!str_eq_nocase(fields->items[i].name, name))
            fields->items[kept++] = fields->items[i];
    fields->count = kept;
}

bool http_list_has(struct str list, struct str item)
{
    for (struct str piece; str_next(&list, ',', &piece);)
        if (str_eq_nocase(str_trim(piece), item))
            return true;
    return false;
}

size_t http_token_length(struct str text)
{
    size_t length = 0;
    while (length < text.len && token_bytes[(uint8_t)text.ptr[length]])
        length++;
    return length;
}

bool http_is_text(struct str text)
{
    typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t words __attribute__((vector_size(16)));
    if (text.len < sizeof(bytes)) {
        static const bool control[256] = {[0 ... '\t' - 1] = 1, ['\n' ... ' ' - 1] = 1, [0x7f] = 1};
        bool any = false;
        for (size_t i = 0; i < text.len; i++)
            any |= control[(uint8_t)text.ptr[i]];
        return !any;
    }
    words found = {0};
    for (size_t i = 0; i < text.len; i += sizeof(bytes)) {
        bytes piece = *(const bytes *)(text.ptr + size_min(i, text.len - sizeof(bytes)));
        found |= (words)(((piece < ' ') & (piece != '\t')) | (piece == 0x7f));
    }
    return !(found[0] | found[1]);
}

bool http_is_idempotent(struct str method)
{
    static const struct str methods[] = {
        STR_INIT("GET"), STR_INIT("HEAD"),   STR_INIT("OPTIONS"),
        STR_INIT("PUT"), STR_INIT("DELETE"), STR_INIT("TRACE"),
    };
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (str_eq(method, methods[i]))
            return true;
    return false;
}

bool http_expects_body(struct str method)
{
    return str_eq(method, STR("POST")) || str_eq(method, STR("PUT")) ||
           str_eq(method, STR("PATCH"));
}

struct str http_reason(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {400, "Bad Request"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
        if (reasons[i].status == status)
            return str_from(reasons[i].reason);
    return STR("");
}
