#include "proxy/ca.h"

#include "base/address.h"
#include "base/list.h"
#include "base/map.h"
#include "base/mem.h"
#include "proxy/ca_certificate.h"

enum {
    DAY = 24 * 60 * 60,
    LEAF_MARGIN = DAY, /* a leaf is served only this far inside its validity */
    LEAF_LIFETIME = 30 * DAY,
    MAX_LEAVES = 1024,
    HOST_MAX = 253,
};

/* Clients in the fence read the authority once, so it cannot be renewed and must outlast any
 * correction of the clock. Its real life is its key's, which ends with the sandbox. */
static const time_t authority_not_before = 0;
static const time_t authority_lifetime = (time_t)100 * 365 * DAY;

struct leaf {
    struct list_link link;
    char *host;
    struct buf certificate;
    time_t not_before;
};

struct ca {
    struct p256_key key;
    struct p256_key leaf_key; /* shared by all leaves, and made with the first */
    struct buf pem;
    struct map leaves;
    struct list by_last_use;
    struct tls_identity identity;
};

struct ca *ca_new(time_t now, struct err *err)
{
    struct ca *ca = NEW(struct ca);
    if (!p256_generate(&ca->key, err)) {
        ca_free(ca);
        return NULL;
    }
    AUTO_BUF struct buf der = {0};
    struct certificate_request request = {
        .key = &ca->key,
        .issuer = &ca->key,
        .not_before = authority_not_before,
        .not_after = now + authority_lifetime,
    };
    certificate_write(&request, &der);
    size_t len = br_pem_encode(NULL, der.ptr, der.len, "CERTIFICATE", BR_PEM_LINE64);
    ca->pem.len = br_pem_encode(buf_reserve(&ca->pem, len + 1), der.ptr, der.len, "CERTIFICATE",
                                BR_PEM_LINE64);
    return ca;
}

static void drop_leaf(struct ca *ca, struct leaf *leaf)
{
    map_remove(&ca->leaves, str_from(leaf->host));
    list_remove(&ca->by_last_use, &leaf->link);
    buf_free(&leaf->certificate);
    free(leaf->host);
    free(leaf);
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    LIST_EACH(leaf, &ca->by_last_use, struct leaf, link)
        drop_leaf(ca, leaf);
    map_free(&ca->leaves);
    buf_free(&ca->pem);
    explicit_bzero(ca, sizeof *ca);
    free(ca);
}

struct str ca_pem(const struct ca *ca)
{
    return buf_str(&ca->pem);
}

static bool is_certifiable(struct str host)
{
    struct address address;
    if (address_parse(host, &address))
        return true;
    return host.len > 0 && host.len <= HOST_MAX && host.ptr[0] != '.' &&
           str_consists_of(host, ".-_");
}

/* The cached leaf or a blank one, now the most recently used. */
static struct leaf *leaf_for(struct ca *ca, struct str host)
{
    struct leaf *leaf = map_get(&ca->leaves, host);
    if (!leaf) {
        if (ca->by_last_use.count == MAX_LEAVES)
            drop_leaf(ca, LIST_ITEM(ca->by_last_use.first, struct leaf, link));
        leaf = NEW(struct leaf);
        leaf->host = mem_cstr(host);
        map_put(&ca->leaves, str_from(leaf->host), leaf);
    }
    list_remove(&ca->by_last_use, &leaf->link);
    list_append(&ca->by_last_use, &leaf->link);
    return leaf;
}

static bool is_current(const struct leaf *leaf, time_t now)
{
    return leaf->certificate.len > 0 && now >= leaf->not_before + LEAF_MARGIN &&
           now <= leaf->not_before + LEAF_LIFETIME - LEAF_MARGIN;
}

static void renew(struct ca *ca, struct leaf *leaf, time_t now)
{
    leaf->not_before = now - (time_t)2 * LEAF_MARGIN;
    leaf->certificate.len = 0;
    struct certificate_request request = {
        .key = &ca->leaf_key,
        .issuer = &ca->key,
        .host = str_from(leaf->host),
        .not_before = leaf->not_before,
        .not_after = leaf->not_before + LEAF_LIFETIME,
    };
    certificate_write(&request, &leaf->certificate);
}

const struct tls_identity *ca_identity(struct ca *ca, struct str host, time_t now, struct err *err)
{
    if (str_ends(host, STR(".")))
        host.len--;
    if (!is_certifiable(host)) {
        err_set(err, "no certificate can be made for '%.*s'; it is not a host name", STR_ARG(host));
        return NULL;
    }
    if (ca->by_last_use.count == 0 && !p256_generate(&ca->leaf_key, err))
        return NULL;

    struct leaf *leaf = leaf_for(ca, host);
    if (!is_current(leaf, now))
        renew(ca, leaf, now);
    ca->identity.certificate = buf_str(&leaf->certificate);
    memcpy(ca->identity.key, ca->leaf_key.private, sizeof ca->identity.key);
    return &ca->identity;
}
