#include "net/trust.h"

#include "base/file.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUNDLE_MAX = 64 * 1024 * 1024 };

static const char *const usual_files[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch, Alpine, NixOS */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Fedora, RHEL */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* their later releases */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",
    NULL,
};

static const char *const usual_directories[] = {"/etc/ssl/certs", "/etc/pki/tls/certs", NULL};

static const char *find_place(const char *variable, const char *const *usual)
{
    const char *chosen = getenv(variable);
    if (chosen && *chosen)
        return chosen;
    while (*usual && access(*usual, R_OK) != 0)
        usual++;
    return *usual;
}

struct trust trust_find(const struct settings *settings)
{
    const char *extra = settings_text(settings, SETTING_UPSTREAM_CA_FILE);
    return (struct trust){find_place("SSL_CERT_FILE", usual_files),
                          find_place("SSL_CERT_DIR", usual_directories), extra[0] ? extra : NULL};
}

/* Finds the next block of any label. Its body ends at the next dash, which base64 lacks. */
static bool next_block(struct str *pem, struct str *label, struct str *body)
{
    while ((*pem = str_skip(*pem, str_find(*pem, '-'))).len > 0) {
        if (!str_consume(pem, STR("-----BEGIN "))) {
            *pem = str_skip(*pem, 1);
            continue;
        }
        *label = str_head(*pem, str_find(*pem, '-'));
        *pem = str_skip(*pem, label->len + strlen("-----"));
        *body = str_head(*pem, str_find(*pem, '-'));
        *pem = str_skip(*pem, body->len);
        if (str_consume(pem, STR("-----END ")))
            return true;
    }
    return false;
}

static bool is_certificate(struct str label)
{
    return str_choice("CERTIFICATE|TRUSTED CERTIFICATE|X509 CERTIFICATE", label) >= 0;
}

enum { BLOCK_PARTS = 7 };

struct block {
    struct str parts[BLOCK_PARTS];
};

static struct block spell_block(struct str label, struct str body)
{
    return (struct block){
        {STR("-----BEGIN "), label, STR("-----"), body, STR("-----END "), label, STR("-----\n")}};
}

/* Takes a certificate that stands just as it would be written. */
static bool consume_tidy_block(struct str *pem)
{
    struct str after = *pem, rest = *pem, label, body;
    if (!next_block(&after, &label, &body) || !is_certificate(label))
        return false;
    struct block block = spell_block(label, body);
    for (size_t i = 0; i < BLOCK_PARTS; i++) {
        if (block.parts[i].ptr == rest.ptr)
            rest = str_skip(rest, block.parts[i].len);
        else if (!str_consume(&rest, block.parts[i]))
            return false;
    }
    *pem = rest;
    return true;
}

/* Most bundles hold nothing else, and stay where they were read. */
static bool read_bundle(const char *path, struct buf *pem, struct err *err)
{
    size_t start = pem->len;
    bool whole = file_read(path, BUNDLE_MAX, pem, err);
    struct str untidy = str_skip(buf_str(pem), start);
    while (whole && consume_tidy_block(&untidy))
        continue;
    AUTO_BUF struct buf file = {.secret = true};
    buf_add(&file, untidy);
    pem->len -= untidy.len;
    if (untidy.len) /* it may hold a private key */
        explicit_bzero(pem->ptr + pem->len, untidy.len);
    for (struct str rest = buf_str(&file), label, body;
         whole && next_block(&rest, &label, &body);) {
        struct block block = spell_block(label, body);
        for (size_t i = 0; is_certificate(label) && i < BLOCK_PARTS; i++)
            buf_add(pem, block.parts[i]);
    }
    return whole;
}

bool trust_read(const struct trust *trust, struct buf *pem, struct err *err)
{
    struct err cause;
    if (trust->file && !read_bundle(trust->file, pem, &cause))
        return fail(err, "%s; set SSL_CERT_FILE to a bundle of PEM certificates, or unset it",
                    cause.text);
    size_t before = pem->len;
    if (!trust->extra ||
        (read_bundle(trust->extra, pem, &cause) &&
         (pem->len > before || fail(&cause, "'%s' holds no PEM certificate", trust->extra))))
        return true;
    return fail(err, "%s; the setting upstream_ca_file must name a file of PEM certificates",
                cause.text);
}

/* Joining the lines first is faster than OpenSSL's streaming decoder, and a whole bundle
 * is decoded at every start. The bytes go in front of the joined text. */
static bool decode_base64(struct str lines, struct buf *out)
{
    out->len = 0;
    char *bytes = buf_reserve(out, 2 * lines.len + 1);
    struct str text = {bytes + lines.len, 0};
    for (struct str line, rest = lines; str_next(&rest, '\n', &line); text.len += line.len) {
        line = str_trim(line);
        memcpy(bytes + lines.len + text.len, line.ptr, line.len);
    }
    int len = EVP_DecodeBlock((uint8_t *)bytes, (const uint8_t *)text.ptr, (int)text.len);
    if (len <= 0)
        return false;
    out->len = (size_t)len - str_ends(text, STR("=")) - str_ends(text, STR("=="));
    return true;
}

bool trust_next_certificate(struct str *pem, struct buf *der)
{
    for (struct str label, body; next_block(pem, &label, &body);)
        if (is_certificate(label) && decode_base64(body, der))
            return true;
    return false;
}
