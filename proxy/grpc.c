#include "proxy/grpc.h"

#include "base/encode.h"

enum {
    PREFIX_SIZE = 5,    /* flags, then the length */
    MESSAGE_MAX = 2048, /* escaped, it fits the 8 KiB of metadata that clients take */
};

bool grpc_is_framed(const struct http_head *head)
{
    const struct http_field *type = http_find(&head->fields, STR("content-type"));
    return type && str_starts(type->value, STR("application/grpc")) &&
           !str_starts(type->value, STR("application/grpc-web-text"));
}

bool grpc_next(struct grpc_framing *framing, struct str *rest, struct str *part)
{
    size_t length = 0;
    for (; framing->prefix_seen < PREFIX_SIZE && length < rest->len; length++)
        if (framing->prefix_seen++ > 0)
            framing->left = framing->left << 8 | (uint8_t)rest->ptr[length];
    size_t content = size_min(framing->left, rest->len - length);
    framing->left -= (uint32_t)content;
    *part = str_head(*rest, length + content);
    *rest = str_skip(*rest, part->len);
    bool complete = framing->prefix_seen == PREFIX_SIZE && framing->left == 0;
    if (complete)
        framing->prefix_seen = 0;
    return complete;
}

static struct str status_for(unsigned http_status)
{
    if (http_status == 403)
        return STR("7"); /* PERMISSION_DENIED */
    if (http_status == 502 || http_status == 503)
        return STR("14"); /* UNAVAILABLE */
    return STR("13");     /* INTERNAL */
}

void grpc_refuse(struct http_head *head, struct str message, struct buf *space)
{
    percent_encode(space, str_trim(str_head(message, MESSAGE_MAX)));
    const struct http_field fields[] = {
        {STR("Content-Type"), STR("application/grpc")},
        {STR("Grpc-Status"), status_for(head->status)},
        {STR("Grpc-Message"), buf_str(space)},
    };
    http_remove(&head->fields, STR("content-type"));
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        head->fields.items[head->fields.count++] = fields[i];
    head->length = 0;
}
