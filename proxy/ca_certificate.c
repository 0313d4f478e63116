#include "proxy/ca_certificate.h"

#include "base/address.h"
#include "base/digest.h"

enum tag {
    INTEGER = 0x02,
    BIT_STRING = 0x03,
    OCTET_STRING = 0x04,
    UTF8_STRING = 0x0c,
    UTC_TIME = 0x17,
    GENERALIZED_TIME = 0x18,
    SEQUENCE = 0x30,
    SET = 0x31,
    KEY_IDENTIFIER = 0x80,
    DNS_NAME = 0x82,
    IP_ADDRESS = 0x87,
    EXTENSIONS = 0xa3,
};

enum { KEY_ID_SIZE = 20, SERIAL_SIZE = 16, COMMON_NAME_MAX = 64 };

/* Whole DER elements. */
#define VERSION_3 STR("\xa0\x03\x02\x01\x02")
#define ECDSA_WITH_SHA256 STR("\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02")
#define EC_KEY_ON_P256 \
    STR("\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")
#define COMMON_NAME STR("\x06\x03\x55\x04\x03")
#define ORGANIZATION STR("\x06\x03\x55\x04\x0a")
#define SUBJECT_KEY_ID STR("\x06\x03\x55\x1d\x0e")
#define SUBJECT_ALT_NAME STR("\x06\x03\x55\x1d\x11")
#define AUTHORITY_KEY_ID STR("\x06\x03\x55\x1d\x23")
/* Critical basic constraints and key usages, and the one extended key usage. */
#define IS_LAST_AUTHORITY \
    STR("\x30\x12\x06\x03\x55\x1d\x13\x01\x01\xff\x04\x08\x30\x06\x01\x01\xff\x02\x01\x00")
#define IS_NO_AUTHORITY STR("\x30\x0c\x06\x03\x55\x1d\x13\x01\x01\xff\x04\x02\x30\x00")
#define SIGNS_CERTIFICATES STR("\x30\x0e\x06\x03\x55\x1d\x0f\x01\x01\xff\x04\x04\x03\x02\x01\x06")
#define SIGNS_HANDSHAKES STR("\x30\x0e\x06\x03\x55\x1d\x0f\x01\x01\xff\x04\x04\x03\x02\x07\x80")
#define IS_TLS_SERVER \
    STR("\x30\x13\x06\x03\x55\x1d\x25\x04\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01")

/* Makes all that was written since `start`, less than 64 KiB, the content of one element. */
static void wrap(struct buf *out, size_t start, enum tag tag)
{
    size_t len = out->len - start, size = 0;
    uint8_t header[4];
    header[size++] = (uint8_t)tag;
    if (len > 0x7f)
        header[size++] = len > 0xff ? 0x82 : 0x81;
    if (len > 0xff)
        header[size++] = (uint8_t)(len >> 8);
    header[size++] = (uint8_t)len;
    buf_reserve(out, size);
    memmove(out->ptr + start + size, out->ptr + start, len);
    memcpy(out->ptr + start, header, size);
    out->len += size;
}

static void add_element(struct buf *out, enum tag tag, const void *content, size_t len)
{
    size_t start = out->len;
    if (tag == BIT_STRING)
        buf_add_char(out, 0); /* no unused bits */
    buf_add(out, (struct str){content, len});
    wrap(out, start, tag);
}

/* Its first KEY_ID_SIZE bytes identify the key (RFC 7093, 2). */
static struct digest digest_key(const struct p256_key *key)
{
    return digest_sha256((struct str){(const char *)key->public, sizeof key->public});
}

static void add_key_id(struct buf *out, enum tag tag, const struct p256_key *key)
{
    struct digest digest = digest_key(key);
    add_element(out, tag, digest.bytes, KEY_ID_SIZE);
}

/* Differs whenever the certificate does, which is all that clients ask of it. */
static void add_serial(struct buf *out, const struct certificate_request *request)
{
    uint8_t digest[br_sha256_SIZE];
    br_sha256_context hash;
    br_sha256_init(&hash);
    br_sha256_update(&hash, request->key->public, sizeof request->key->public);
    br_sha256_update(&hash, &request->not_before, sizeof request->not_before);
    br_sha256_update(&hash, request->host.ptr, request->host.len);
    br_sha256_out(&hash, digest);
    digest[0] = (digest[0] & 0x3f) | 0x40; /* positive, and with no leading zero */
    add_element(out, INTEGER, digest, SERIAL_SIZE);
}

static void add_attribute(struct buf *out, struct str type, struct str value)
{
    size_t start = out->len;
    buf_add(out, type);
    add_element(out, UTF8_STRING, value.ptr, value.len);
    wrap(out, start, SEQUENCE);
    wrap(out, start, SET);
}

/* Clients match a server by its alternative name, so one too long for here is left out. */
static void add_name(struct buf *out, struct str common_name)
{
    size_t start = out->len;
    add_attribute(out, ORGANIZATION, STR("Ultari"));
    if (common_name.len <= COMMON_NAME_MAX)
        add_attribute(out, COMMON_NAME, common_name);
    wrap(out, start, SEQUENCE);
}

/* Unique, so that a trust store that outlives a sandbox never holds two of one name. */
static void add_authority_name(struct buf *out, const struct p256_key *key)
{
    struct digest digest = digest_key(key);
    AUTO_BUF struct buf name = {0};
    buf_add(&name, STR("Ultari sandbox CA "));
    buf_add_hex(&name, digest.bytes, 8);
    add_name(out, buf_str(&name));
}

static void add_time(struct buf *out, time_t time)
{
    struct tm parts = {0};
    gmtime_r(&time, &parts);
    char text[32];
    size_t len = strftime(text, sizeof text, "%Y%m%d%H%M%SZ", &parts);
    if (parts.tm_year + 1900 < 2050)
        add_element(out, UTC_TIME, text + 2, len - 2);
    else
        add_element(out, GENERALIZED_TIME, text, len);
}

static void add_host(struct buf *out, struct str host)
{
    struct address address;
    if (!address_parse(host, &address))
        add_element(out, DNS_NAME, host.ptr, host.len);
    else if (!str_has(host, ':'))
        add_element(out, IP_ADDRESS, address.bytes + 12, 4);
    else
        add_element(out, IP_ADDRESS, address.bytes, sizeof address.bytes);
}

/* Writes an extension's type and returns where its value starts. */
static size_t begin_extension(struct buf *out, struct str type)
{
    buf_add(out, type);
    return out->len;
}

static void end_extension(struct buf *out, struct str type, size_t value)
{
    wrap(out, value, OCTET_STRING);
    wrap(out, value - type.len, SEQUENCE);
}

static void add_extensions(struct buf *out, const struct certificate_request *request)
{
    size_t start = out->len;
    size_t value = begin_extension(out, SUBJECT_KEY_ID);
    add_key_id(out, OCTET_STRING, request->key);
    end_extension(out, SUBJECT_KEY_ID, value);

    value = begin_extension(out, AUTHORITY_KEY_ID);
    add_key_id(out, KEY_IDENTIFIER, request->issuer);
    wrap(out, value, SEQUENCE);
    end_extension(out, AUTHORITY_KEY_ID, value);

    if (request->host.len == 0) {
        buf_add(out, IS_LAST_AUTHORITY);
        buf_add(out, SIGNS_CERTIFICATES);
    } else {
        buf_add(out, IS_NO_AUTHORITY);
        buf_add(out, SIGNS_HANDSHAKES);
        buf_add(out, IS_TLS_SERVER);
        value = begin_extension(out, SUBJECT_ALT_NAME);
        add_host(out, request->host);
        wrap(out, value, SEQUENCE);
        end_extension(out, SUBJECT_ALT_NAME, value);
    }
    wrap(out, start, SEQUENCE);
    wrap(out, start, EXTENSIONS);
}

static void add_signed_part(struct buf *out, const struct certificate_request *request)
{
    size_t start = out->len;
    buf_add(out, VERSION_3);
    add_serial(out, request);
    buf_add(out, ECDSA_WITH_SHA256);
    add_authority_name(out, request->issuer);

    size_t validity = out->len;
    add_time(out, request->not_before);
    add_time(out, request->not_after);
    wrap(out, validity, SEQUENCE);

    if (request->host.len == 0)
        add_authority_name(out, request->key);
    else
        add_name(out, request->host);

    size_t key = out->len;
    buf_add(out, EC_KEY_ON_P256);
    add_element(out, BIT_STRING, request->key->public, sizeof request->key->public);
    wrap(out, key, SEQUENCE);

    add_extensions(out, request);
    wrap(out, start, SEQUENCE);
}

void certificate_write(const struct certificate_request *request, struct buf *out)
{
    size_t start = out->len;
    add_signed_part(out, request);
    uint8_t signature[P256_SIGNATURE_MAX];
    size_t len = p256_sign(request->issuer, str_skip(buf_str(out), start), signature);
    buf_add(out, ECDSA_WITH_SHA256);
    add_element(out, BIT_STRING, signature, len);
    wrap(out, start, SEQUENCE);
}
