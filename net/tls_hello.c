#include "net/tls_hello.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_MAX = 16384,
    CLIENT_HELLO = 1,
    VERSION_TLS12 = 0x0303,
    VERSION_TLS13 = 0x0304,
    GROUP_P256 = 23,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_GROUPS = 10,
    EXTENSION_ALPN = 16,
    EXTENSION_VERSIONS = 43,
};

/* Reading past the end yields zeros and empty slices, and clears *ok for good. */
struct reader {
    struct str rest;
    bool *ok;
};

static struct str take_bytes(struct reader *reader, size_t count)
{
    struct str bytes = str_head(reader->rest, count);
    *reader->ok &= bytes.len == count;
    reader->rest = str_skip(reader->rest, count);
    return bytes;
}

static size_t take_number(struct reader *reader, size_t width)
{
    struct str bytes = take_bytes(reader, width);
    size_t value = 0;
    for (size_t i = 0; i < bytes.len; i++)
        value = value << 8 | (uint8_t)bytes.ptr[i];
    return value;
}

static struct reader take_vector(struct reader *reader, size_t length_width)
{
    return (struct reader){take_bytes(reader, take_number(reader, length_width)), reader->ok};
}

/* Does a list of 16-bit numbers hold one of `wanted`, which ends in 0? */
static bool offers(struct reader list, const uint16_t *wanted)
{
    while (list.rest.len > 0) {
        size_t offered = take_number(&list, 2);
        for (size_t i = 0; wanted[i]; i++)
            if (offered == wanted[i])
                return true;
    }
    return false;
}

static bool copy_printable(struct str text, char *out, size_t size)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > '~')
            return false;
    return text.len > 0 && str_to_cstr(text, out, size);
}

/* Exactly one name, so that no two readers can see different ones. */
static bool read_server_name(struct reader body, struct tls_hello *hello)
{
    struct reader list = take_vector(&body, 2);
    bool is_host_name = take_number(&list, 1) == 0;
    struct str name = take_vector(&list, 2).rest;
    return is_host_name && list.rest.len == 0 && body.rest.len == 0 &&
           copy_printable(name, hello->server_name, sizeof hello->server_name);
}

static void read_protocols(struct reader list, struct tls_hello *hello)
{
    while (list.rest.len > 0) {
        struct str name = take_vector(&list, 1).rest;
        if (str_eq(name, STR("h2")))
            hello->protocols |= TLS_ALPN_HTTP2;
        else if (str_eq(name, STR("http/1.1")))
            hello->protocols |= TLS_ALPN_HTTP1;
        else if (!hello->other_protocol[0] && !str_starts(name, STR("http/")))
            (void)copy_printable(name, hello->other_protocol, sizeof hello->other_protocol);
    }
}

static void read_extension(size_t type, struct reader body, struct tls_hello *hello)
{
    if (type == EXTENSION_SERVER_NAME) {
        if (!read_server_name(body, hello))
            *body.ok = false;
    } else if (type == EXTENSION_ALPN) {
        read_protocols(take_vector(&body, 2), hello);
    } else if (type == EXTENSION_GROUPS) {
        hello->offers_tls12 &= offers(take_vector(&body, 2), (const uint16_t[]){GROUP_P256, 0});
    } else if (type == EXTENSION_VERSIONS) {
        struct reader versions = take_vector(&body, 1);
        hello->offers_tls12 &= offers(versions, (const uint16_t[]){VERSION_TLS12, 0});
        hello->offers_tls13 = offers(versions, (const uint16_t[]){VERSION_TLS13, 0});
    }
}

static bool read_body(struct str message, struct tls_hello *hello)
{
    /* ECDHE-ECDSA with AES-128-GCM, AES-256-GCM and ChaCha20-Poly1305. */
    static const uint16_t tls12_suites[] = {0xc02b, 0xc02c, 0xcca9, 0};
    bool ok = true;
    struct reader body = {message, &ok};
    size_t version = take_number(&body, 2);
    take_bytes(&body, 32); /* random */
    take_vector(&body, 1); /* session */
    hello->offers_tls12 = offers(take_vector(&body, 2), tls12_suites) && version >= VERSION_TLS12;
    take_vector(&body, 1); /* compression */
    if (body.rest.len == 0)
        return ok;

    /* None that we read may come twice (RFC 8446, 4.2), or the library could heed another than we
     * do. BearSSL reads out of bounds if a client that resumes has not offered our protocol. */
    struct reader extensions = take_vector(&body, 2);
    for (uint64_t seen = 0; extensions.rest.len > 0;) {
        size_t type = take_number(&extensions, 2);
        uint64_t bit = type <= EXTENSION_VERSIONS ? (uint64_t)1 << type : 0;
        ok &= !(seen & bit);
        seen |= bit;
        read_extension(type, take_vector(&extensions, 2), hello);
    }
    return ok && body.rest.len == 0;
}

/* Joins the records' payloads in `joined` until they hold a whole message. */
static enum tls_hello_status join_records(struct str input, char *joined, struct str *message)
{
    bool arrived = true;
    struct reader records = {input, &arrived};
    for (size_t len = 0;;) {
        size_t type = take_number(&records, 1);
        take_bytes(&records, 2); /* version */
        size_t size = take_number(&records, 2);
        if (arrived && (type != RECORD_HANDSHAKE || size == 0 || size > RECORD_MAX))
            return TLS_HELLO_INVALID;
        struct str payload = take_bytes(&records, size);
        if (!arrived)
            return TLS_HELLO_PARTIAL;
        memcpy(joined + len, payload.ptr, payload.len);
        len += payload.len;

        bool whole = true;
        struct reader handshake = {{joined, len}, &whole};
        if (take_number(&handshake, 1) != CLIENT_HELLO)
            return TLS_HELLO_INVALID;
        *message = take_vector(&handshake, 3).rest;
        if (whole)
            return handshake.rest.len == 0 ? TLS_HELLO_OK : TLS_HELLO_INVALID;
    }
}

enum tls_hello_status tls_hello_read(struct str input, struct tls_hello *hello)
{
    *hello = (struct tls_hello){0};
    if (!str_starts(STR("\x16\x03"), str_head(input, 2)))
        return TLS_HELLO_NOT_TLS;

    input = str_head(input, TLS_HELLO_MAX);
    char joined[TLS_HELLO_MAX];
    struct str message;
    enum tls_hello_status status = join_records(input, joined, &message);
    if (status == TLS_HELLO_PARTIAL && input.len == TLS_HELLO_MAX)
        return TLS_HELLO_INVALID;
    if (status == TLS_HELLO_OK && !read_body(message, hello))
        return TLS_HELLO_INVALID;
    return status;
}

const char *tls_hello_choose(const struct tls_hello *hello, unsigned spoken)
{
    unsigned shared = hello->protocols & spoken;
    if (shared & TLS_ALPN_HTTP2)
        return "h2";
    return shared & TLS_ALPN_HTTP1 ? "http/1.1" : NULL;
}
