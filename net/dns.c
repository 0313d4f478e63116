#include "net/dns.h"

enum {
    HEADER_SIZE = 12,
    LABEL_MAX = 63,
    CLASS_INTERNET = 1,
    TTL_SECONDS = 300,
    FLAG_REPLY = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_WANTS_RECURSION = 0x0100,
    FLAG_HAS_RECURSION = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | HEADER_SIZE,
};

static uint16_t take_u16(struct str *in)
{
    uint16_t value = 0;
    memcpy(&value, in->ptr, size_min(in->len, sizeof value));
    *in = str_skip(*in, sizeof value);
    return ntohs(value);
}

static uint8_t *put_u16(uint8_t *out, unsigned value)
{
    out[0] = (uint8_t)(value >> 8);
    out[1] = (uint8_t)value;
    return out + 2;
}

/* Consumes a name and gives its text. A question has nothing before it to point at, so
 * compression is malformed. */
static enum dns_code take_name(struct str *in, char name[DNS_NAME_MAX + 1])
{
    size_t length = 0;
    bool host_like = true;
    bool numeric = true;
    for (;;) {
        if (in->len == 0)
            return DNS_MALFORMED;
        size_t size = (uint8_t)in->ptr[0];
        *in = str_skip(*in, 1);
        if (size == 0)
            break;
        if (size > LABEL_MAX || size > in->len || length + (length > 0) + size > DNS_NAME_MAX)
            return DNS_MALFORMED;
        if (length > 0)
            name[length++] = '.';
        numeric = true;
        for (size_t i = 0; i < size; i++) {
            char c = ascii_lower(in->ptr[i]);
            host_like = host_like && (ascii_is_alnum(c) || c == '-' || c == '_');
            numeric = numeric && ascii_is_digit(c);
            name[length++] = c;
        }
        *in = str_skip(*in, size);
    }
    name[length] = '\0';
    return host_like && !numeric ? DNS_OK : DNS_NO_SUCH_NAME;
}

static enum dns_code read_question(struct str in, struct dns_query *query)
{
    struct str start = in;
    enum dns_code code = take_name(&in, query->name);
    if (code == DNS_MALFORMED || in.len < 2 * sizeof(uint16_t))
        return DNS_MALFORMED;
    query->type = take_u16(&in);
    uint16_t class = take_u16(&in);
    query->question = str_head(start, start.len - in.len);
    return class == CLASS_INTERNET ? code : DNS_UNSUPPORTED;
}

bool dns_read_query(struct str packet, struct dns_query *query)
{
    *query = (struct dns_query){0};
    if (packet.len < HEADER_SIZE)
        return false;
    struct str header = packet;
    query->id = take_u16(&header);
    query->flags = take_u16(&header);
    if (query->flags & FLAG_REPLY)
        return false;

    if (query->flags & FLAG_OPCODE)
        query->code = DNS_UNSUPPORTED;
    else if (take_u16(&header) != 1)
        query->code = DNS_MALFORMED;
    else
        query->code = read_question(str_skip(packet, HEADER_SIZE), query);
    if (query->code != DNS_OK)
        query->name[0] = '\0';
    return true;
}

size_t dns_write_reply(const struct dns_query *query, enum dns_code code,
                       const struct in_addr *address, uint8_t reply[DNS_REPLY_MAX])
{
    unsigned echoed = query->flags & (FLAG_OPCODE | FLAG_WANTS_RECURSION);
    uint8_t *out = put_u16(reply, query->id);
    out = put_u16(out, FLAG_REPLY | FLAG_AUTHORITATIVE | FLAG_HAS_RECURSION | echoed | code);
    out = put_u16(out, query->question.len > 0);
    out = put_u16(out, address != NULL);
    out = put_u16(out, 0);
    out = put_u16(out, 0);
    if (query->question.len > 0)
        out = mempcpy(out, query->question.ptr, query->question.len);
    if (address) {
        out = put_u16(out, POINTER_TO_QUESTION);
        out = put_u16(out, DNS_TYPE_A);
        out = put_u16(out, CLASS_INTERNET);
        out = put_u16(put_u16(out, 0), TTL_SECONDS);
        out = put_u16(out, sizeof *address);
        out = mempcpy(out, address, sizeof *address);
    }
    return (size_t)(out - reply);
}
