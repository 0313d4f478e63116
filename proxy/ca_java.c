/* The JKS format: a header, the entries, and a SHA-1 checksum. Numbers are big-endian. */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA1_Init, unlike its successor, needs no start-up */

#include "proxy/ca.h"

#include <endian.h>
#include <openssl/sha.h>
#include <stdio.h>

enum { JKS_VERSION = 2, TRUSTED_CERTIFICATE_ENTRY = 2 };
static const uint32_t jks_magic = 0xfeedfeed;

static void add_u32(struct buf *out, size_t value)
{
    uint32_t bytes = htobe32((uint32_t)value);
    buf_add(out, (struct str){(const char *)&bytes, sizeof bytes});
}

static void add_short_text(struct buf *out, const char *text)
{
    buf_add_char(out, 0);
    buf_add_char(out, (char)strlen(text));
    buf_add(out, str_from(text));
}

/* Java refuses the whole store for one entry that is not exactly a certificate, such as one that
 * is cut short or followed by OpenSSL's trust settings. */
static bool is_one_element(struct str der)
{
    const uint8_t *bytes = (const uint8_t *)der.ptr;
    return der.len > 4 && bytes[0] == 0x30 && bytes[1] == 0x82 &&
           ((size_t)bytes[2] << 8 | bytes[3]) == der.len - 4;
}

/* Returns how many entries it added. */
static uint32_t add_entries(struct buf *out, const char *kind, struct str pem)
{
    AUTO_BUF struct buf der = {0};
    uint32_t count = 0;
    while (trust_next_certificate(&pem, &der)) {
        if (!is_one_element(buf_str(&der)))
            continue;
        char alias[32];
        (void)snprintf(alias, sizeof alias, "%s-%u", kind, ++count);
        add_u32(out, TRUSTED_CERTIFICATE_ENTRY);
        add_short_text(out, alias);
        add_u32(out, 0); /* the date, in two halves */
        add_u32(out, 0);
        add_short_text(out, "X.509");
        add_u32(out, der.len);
        buf_add(out, buf_str(&der));
    }
    return count;
}

static void add_checksum(struct buf *out, size_t start)
{
    /* The password in UTF-16, then the format's fixed phrase. */
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    SHA_CTX hash;
    SHA1_Init(&hash);
    SHA1_Update(&hash, salt, sizeof salt - 1);
    SHA1_Update(&hash, out->ptr + start, out->len - start);
    SHA1_Final((uint8_t *)buf_reserve(out, SHA_DIGEST_LENGTH), &hash);
    out->len += SHA_DIGEST_LENGTH;
}

void ca_java_store(const struct ca *ca, struct str roots_pem, struct buf *out)
{
    size_t start = out->len;
    buf_reserve(out, roots_pem.len + 2 * ca_pem(ca).len);
    add_u32(out, jks_magic);
    add_u32(out, JKS_VERSION);
    size_t count_at = out->len;
    add_u32(out, 0);
    uint32_t count = add_entries(out, "ultari", ca_pem(ca));
    count = htobe32(count + add_entries(out, "host", roots_pem));
    memcpy(out->ptr + count_at, &count, sizeof count);
    add_checksum(out, start);
}
