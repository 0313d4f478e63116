#include "net/trust_roots.h"

#include "base/mem.h"

#include <openssl/err.h>

struct root {
    X509_NAME *subject; /* NULL once the certificate is in the store */
    struct str pem;     /* the certificate is the first in this */
};

struct trust_roots {
    struct trust trust;
    bool given; /* as bytes, in place of `trust` */
    struct arena arena;
    struct buf bundle;
    struct root *roots;
    size_t count;
    struct err remedy;
};

struct trust_roots *trust_roots_new(const struct trust *trust)
{
    struct trust_roots *roots = NEW(struct trust_roots);
    if (trust->file)
        roots->trust.file = arena_cstr(&roots->arena, str_from(trust->file));
    if (trust->extra)
        roots->trust.extra = arena_cstr(&roots->arena, str_from(trust->extra));
    if (trust->directories)
        roots->trust.directories = arena_cstr(&roots->arena, str_from(trust->directories));
    return roots;
}

static void index_certificates(struct trust_roots *roots);

struct trust_roots *trust_roots_of(struct str pem, const char *remedy)
{
    struct trust_roots *roots = NEW(struct trust_roots);
    roots->given = true;
    buf_add(&roots->bundle, pem);
    err_set(&roots->remedy, "%s", remedy);
    index_certificates(roots);
    return roots;
}

void trust_roots_free(struct trust_roots *roots)
{
    for (size_t i = 0; i < roots->count; i++)
        X509_NAME_free(roots->roots[i].subject);
    buf_free(&roots->bundle);
    arena_free(&roots->arena);
    free(roots);
}

/* Moves *at to the content of the next DER element, and returns its length or -1. */
static long enter(const uint8_t **at, const uint8_t *end, int *class)
{
    long len;
    int tag;
    return ASN1_get_object(at, &len, &tag, class, end - *at) & 0x80 ? -1 : len;
}

static X509_NAME *read_subject(struct str der)
{
    enum { WRAPPERS = 2, FIELDS_BEFORE_SUBJECT = 4 }; /* not counting the optional version */
    const uint8_t *at = (const uint8_t *)der.ptr, *end = at + der.len;
    int class;
    for (int i = 0; i < WRAPPERS; i++)
        if (enter(&at, end, &class) < 0)
            return NULL;
    for (int field = 0; field < FIELDS_BEFORE_SUBJECT; field += class == V_ASN1_UNIVERSAL) {
        long len = enter(&at, end, &class);
        if (len < 0)
            return NULL;
        at += len;
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static void index_certificates(struct trust_roots *roots)
{
    AUTO_BUF struct buf der = {0};
    struct str rest = buf_str(&roots->bundle);
    for (struct str pem = rest; trust_next_certificate(&rest, &der); pem = rest) {
        X509_NAME *subject = read_subject(buf_str(&der));
        if (subject)
            *ARENA_PUSH(&roots->arena, roots->roots, roots->count) = (struct root){subject, pem};
    }
}

static void index_bundle(struct trust_roots *roots)
{
    roots->bundle.len = 0;
    if (!trust_read(&roots->trust, &roots->bundle, &roots->remedy))
        return;
    index_certificates(roots);
    if (!roots->trust.file)
        err_set(&roots->remedy, "this host has no CA bundle, so install ca-certificates or set "
                                "SSL_CERT_FILE to one");
    else if (roots->count == 0)
        err_set(&roots->remedy,
                "'%s' holds no PEM certificate, so set SSL_CERT_FILE to a bundle "
                "that does",
                roots->trust.file);
    else
        err_set(
            &roots->remedy,
            "if its CA is one that you trust, add it to '%s' on the host, "
            "set SSL_CERT_FILE to a bundle that has it, or name it in the setting upstream_ca_file",
            roots->trust.file);
}

/* Stores the roots of that name, and those that issued them. Each is visited once. */
// NOLINTNEXTLINE(misc-no-recursion)
static void store_named(struct trust_roots *roots, const X509_NAME *name, X509_STORE *store)
{
    for (size_t i = 0; i < roots->count; i++) {
        struct root *root = &roots->roots[i];
        if (!root->subject || X509_NAME_cmp(root->subject, name) != 0)
            continue;
        X509_NAME_free(root->subject);
        root->subject = NULL;

        AUTO_BUF struct buf der = {0};
        trust_next_certificate(&root->pem, &der);
        const uint8_t *at = (const uint8_t *)der.ptr;
        X509 *certificate = d2i_X509_AUX(NULL, &at, (long)der.len);
        if (certificate && X509_STORE_add_cert(store, certificate))
            store_named(roots, X509_get_issuer_name(certificate), store);
        X509_free(certificate);
    }
}

static int verify_chain(X509_STORE_CTX *verification, void *argument)
{
    struct trust_roots *roots = argument;
    ERR_set_mark();
    if (roots->count == 0 && !roots->given)
        index_bundle(roots);
    X509_STORE *store = X509_STORE_CTX_get0_store(verification);
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
    for (int i = 0; i < sk_X509_num(chain); i++) {
        store_named(roots, X509_get_subject_name(sk_X509_value(chain, i)), store);
        store_named(roots, X509_get_issuer_name(sk_X509_value(chain, i)), store);
    }
    ERR_pop_to_mark();
    return X509_verify_cert(verification) == 1;
}

bool trust_roots_attach(struct trust_roots *roots, SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify_chain, roots);
    /* As in curl and Go, whatever the store holds is an anchor, be it a root or not. */
    if (!X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN))
        return false;
    return !roots->trust.directories || SSL_CTX_load_verify_dir(context, roots->trust.directories);
}

const char *trust_roots_remedy(const struct trust_roots *roots)
{
    return roots->remedy.text;
}
