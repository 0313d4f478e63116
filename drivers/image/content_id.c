#include "drivers/image/content_id.h"

#include "base/buf.h"

struct content_id content_id_of_digest(const struct digest *digest)
{
    struct content_id id = {0};
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR(CONTENT_ID_PREFIX));
    buf_add_hex(&text, digest->bytes, sizeof digest->bytes);
    memcpy(id.text, text.ptr, text.len);
    return id;
}

struct content_id content_id_of(struct str bytes)
{
    struct digest digest = digest_sha256(bytes);
    return content_id_of_digest(&digest);
}

bool content_id_valid(struct str text)
{
    if (!str_consume(&text, STR(CONTENT_ID_PREFIX)) || text.len != 2 * sizeof(struct digest))
        return false;
    for (size_t i = 0; i < text.len; i++)
        if (!str_has(STR("0123456789abcdef"), text.ptr[i]))
            return false;
    return true;
}
