/* NSS keeps certificates in SQLite, one column to a PKCS #11 attribute. The file's form is fixed
 * and tiny, so it is written directly (sqlite.org/fileformat2.html) and no library has to start. */
#include "proxy/ca.h"

#include "net/trust.h"

#include <bearssl.h>

enum { PAGE_BYTES = 2048, FILE_HEADER_BYTES = 100, TABLE_LEAF = 13 };

/* After the id: class, token, private, label, value, certificate type, issuer, serial number,
 * subject; then NSS's own: SHA-1, and trust as a server, client, code signer and for mail. */
#define SCHEMA \
    "CREATE TABLE nssPublic (id, a0, a1, a2, a3, a11, a80, a81, a82, a101, " \
    "ace5363b4, ace536358, ace536359, ace53635a, ace53635b)"

#define CLASS_CERTIFICATE STR("\0\0\0\1")
#define CLASS_TRUST STR("\xce\x53\x43\x53")
#define TYPE_X509 STR("\0\0\0\0")
#define TRUSTED_AUTHORITY STR("\xce\x53\x43\x52")
#define MUST_VERIFY STR("\xce\x53\x43\x53")
#define ABSENT ((struct str){0})

/* Below 16384. */
static void add_varint(struct buf *out, size_t value)
{
    if (value > 127)
        buf_add_char(out, (char)(0x80 | value >> 7));
    buf_add_char(out, (char)(value & 127));
}

static void put_u16(char *at, size_t value)
{
    at[0] = (char)(value >> 8);
    at[1] = (char)value;
}

/* Adds a row to the leaf whose header is at `start`. `kinds` has a letter for each value: i for an
 * integer of one byte, t for text, b for bytes. */
static void add_row(char *page, size_t start, const char *kinds, const struct str *values)
{
    AUTO_BUF struct buf types = {0}, body = {0}, cell = {0};
    for (size_t i = 0; kinds[i]; i++) {
        size_t type = kinds[i] == 'i' ? 1 : 12 + 2 * values[i].len + (kinds[i] == 't');
        add_varint(&types, values[i].ptr ? type : 0);
        buf_add(&body, values[i]);
    }
    char *leaf = page + start;
    size_t count = (uint8_t)leaf[4];
    add_varint(&cell, 1 + types.len + body.len);
    add_varint(&cell, count + 1);
    add_varint(&cell, 1 + types.len);
    buf_add(&cell, buf_str(&types));
    buf_add(&cell, buf_str(&body));

    size_t end = count ? (size_t)((uint8_t)leaf[5] << 8 | (uint8_t)leaf[6]) : PAGE_BYTES;
    memcpy(page + end - cell.len, cell.ptr, cell.len);
    leaf[0] = TABLE_LEAF;
    put_u16(leaf + 3, count + 1);
    put_u16(leaf + 5, end - cell.len);
    put_u16(leaf + 8 + 2 * count, end - cell.len);
}

static void write_first_page(char *page)
{
    enum { SIZE_AT = 16, SCHEMA_FORMAT_AT = 47, ENCODING_AT = 59 };
    static const char start[] = "SQLite format 3\0\0\0\1\1\0\x40\x20\x20";
    memcpy(page, start, sizeof start);
    put_u16(page + SIZE_AT, PAGE_BYTES);
    page[SCHEMA_FORMAT_AT] = 4;
    page[ENCODING_AT] = 1; /* UTF-8 */
    const struct str table[] = {STR("table"), STR("nssPublic"), STR("nssPublic"), STR("\2"),
                                STR(SCHEMA)};
    add_row(page, FILE_HEADER_BYTES, "tttit", table);
}

/* Takes one element off DER that we wrote ourselves, and gives all of it or only its contents. */
static struct str take_element(struct str *der, bool whole)
{
    const uint8_t *bytes = (const uint8_t *)der->ptr;
    size_t extra = bytes[1] > 127 ? bytes[1] & 127 : 0, length = extra ? 0 : bytes[1];
    for (size_t i = 0; i < extra; i++)
        length = length << 8 | bytes[2 + i];
    struct str element = str_head(*der, 2 + extra + length);
    *der = str_skip(*der, element.len);
    return whole ? element : str_skip(element, 2 + extra);
}

static void write_objects(char *page, struct str der)
{
    struct str rest = der;
    rest = take_element(&rest, false);
    rest = take_element(&rest, false);
    take_element(&rest, true); /* version */
    struct str serial = take_element(&rest, true);
    take_element(&rest, true); /* algorithm */
    struct str name = take_element(&rest, true);

    char sha1[br_sha1_SIZE];
    br_sha1_context hash;
    br_sha1_init(&hash);
    br_sha1_update(&hash, der.ptr, der.len);
    br_sha1_out(&hash, sha1);

    const struct str yes = STR("\1"), no = STR("\0"), label = STR("Ultari sandbox CA");
    const struct str certificate[] = {STR("\1"), CLASS_CERTIFICATE, yes,  no,     label,
                                      der,       TYPE_X509,         name, serial, name};
    const struct str trust[] = {STR("\2"),
                                CLASS_TRUST,
                                yes,
                                no,
                                label,
                                ABSENT,
                                ABSENT,
                                name,
                                serial,
                                ABSENT,
                                {sha1, sizeof sha1},
                                TRUSTED_AUTHORITY,
                                MUST_VERIFY,
                                MUST_VERIFY,
                                MUST_VERIFY};
    add_row(page, 0, "ibbbbbbbbb", certificate);
    add_row(page, 0, "ibbbbbbbbbbbbbb", trust);
}

void ca_nss_store(const struct ca *ca, struct buf *out)
{
    AUTO_BUF struct buf der = {0};
    struct str pem = ca_pem(ca);
    char pages[2][PAGE_BYTES] = {0};
    write_first_page(pages[0]);
    if (trust_next_certificate(&pem, &der))
        write_objects(pages[1], buf_str(&der));
    buf_add(out, (struct str){(const char *)pages, sizeof pages});
}
