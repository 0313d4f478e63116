#include "net/socks.h"

enum { PASSWORD_VERSION = 1, TYPE_V4 = 1, TYPE_NAME = 3, TYPE_V6 = 4 };

static bool take(struct str *in, size_t count, struct str *bytes)
{
    *bytes = str_head(*in, count);
    *in = str_skip(*in, count);
    return bytes->len == count;
}

static bool take_counted(struct str *in, struct str *bytes)
{
    return take(in, 1, bytes) && take(in, (uint8_t)bytes->ptr[0], bytes);
}

static enum socks_status read_texts(struct str *in, char version, int count, struct str *last)
{
    if (in->len && in->ptr[0] != version)
        return SOCKS_INVALID;
    struct str rest = str_skip(*in, 1);
    while (count-- > 0)
        if (!take_counted(&rest, last))
            return SOCKS_PARTIAL;
    *in = rest;
    return SOCKS_DONE;
}

enum socks_status socks_read_greeting(struct str *in, struct str *methods)
{
    return read_texts(in, SOCKS_VERSION, 1, methods);
}

enum socks_status socks_skip_password(struct str *in)
{
    struct str password;
    return read_texts(in, PASSWORD_VERSION, 2, &password);
}

enum socks_status socks_read_message(struct str *in, struct socks_message *message)
{
    struct str rest = *in, head, host, port;
    if (!take(&rest, 4, &head))
        return SOCKS_PARTIAL;
    char type = head.ptr[3];
    if (head.ptr[0] != SOCKS_VERSION || (type != TYPE_V4 && type != TYPE_NAME && type != TYPE_V6))
        return SOCKS_INVALID;
    bool has_host = type == TYPE_NAME ? take_counted(&rest, &host)
                                      : take(&rest, type == TYPE_V4 ? 4 : 16, &host);
    if (!has_host || !take(&rest, 2, &port))
        return SOCKS_PARTIAL;
    *message = (struct socks_message){
        .code = (uint8_t)head.ptr[1],
        .address = address_from_v4(0),
        .port = (uint16_t)((uint8_t)port.ptr[0] << 8 | (uint8_t)port.ptr[1]),
    };
    if (type == TYPE_NAME)
        message->name = host;
    else
        memcpy(message->address.bytes + sizeof message->address - host.len, host.ptr, host.len);
    *in = rest;
    return SOCKS_DONE;
}

static void add_counted(struct buf *out, char first, struct str text)
{
    buf_add_char(out, first);
    buf_add_char(out, (char)text.len);
    buf_add(out, text);
}

void socks_write_password(struct buf *out, struct str user, struct str password)
{
    add_counted(out, PASSWORD_VERSION, user);
    buf_add_char(out, (char)password.len);
    buf_add(out, password);
}

void socks_write_message(struct buf *out, const struct socks_message *message)
{
    buf_add(out, (struct str){(char[]){SOCKS_VERSION, (char)message->code, 0}, 3});
    if (message->name.len) {
        add_counted(out, TYPE_NAME, message->name);
    } else {
        bool v4 = address_is_v4(&message->address);
        struct str bytes = {(const char *)message->address.bytes, sizeof message->address};
        buf_add_char(out, v4 ? TYPE_V4 : TYPE_V6);
        buf_add(out, str_skip(bytes, v4 ? 12 : 0));
    }
    buf_add(out, (struct str){(char[]){(char)(message->port >> 8), (char)message->port}, 2});
}

const char *socks_reply_text(uint8_t reply)
{
    static const char *const texts[] = {
        "success",
        "general failure",
        "not allowed by its rules",
        "network unreachable",
        "host unreachable",
        "connection refused",
        "timed out",
        "command not supported",
        "address type not supported",
    };
    return texts[reply < ARRAY_LEN(texts) ? reply : SOCKS_FAILED];
}
