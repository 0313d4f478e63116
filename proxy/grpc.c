#include "proxy/grpc.h"

enum { PREFIX_SIZE = 5 }; /* flags, then the length */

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
