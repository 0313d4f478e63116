/* One sandbox's certificate authority. Its P-256 key is made here and exists only in this
 * process's memory. Times are the wall clock's, in seconds. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/str.h"
#include "net/tls.h"

#include <time.h>

struct ca;

/* NULL on failure. */
struct ca *ca_new(time_t now, struct err *err);

/* Wipes the keys. NULL is ignored. */
void ca_free(struct ca *ca);

/* The certificate to present as `host`, a DNS name or an IP address without brackets, valid well
 * before and after `now`. Recent ones are cached. The result lasts until the next call; NULL if no
 * certificate can carry that name. */
const struct tls_identity *ca_identity(struct ca *ca, struct str host, time_t now, struct err *err);

/* The authority's certificate, as PEM. Lasts as long as `ca`. */
struct str ca_pem(const struct ca *ca);

/* Appends a trust store that any JDK reads as its cacerts file (JKS, with the customary password
 * "changeit"), holding the authority and each certificate in `roots_pem`. */
void ca_java_store(const struct ca *ca, struct str roots_pem, struct buf *out);

/* Appends an NSS certificate database (cert9.db) that trusts the authority, as Chromium reads. */
void ca_nss_store(const struct ca *ca, struct buf *out);
