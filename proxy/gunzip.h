/* Decodes gzip a piece at a time, so that a small input cannot ask for much memory. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

struct gunzip;

ALLOCATES struct gunzip *gunzip_new(void);
/* Wipes what it has seen. NULL is ignored. */
void gunzip_free(struct gunzip *gunzip);

/* Copies the input. Add more only once gunzip_has_more is false. */
void gunzip_add(struct gunzip *gunzip, struct str input);
bool gunzip_has_more(const struct gunzip *gunzip);
/* *piece, which may be empty, lasts until the next call. */
MUST_USE bool gunzip_next(struct gunzip *gunzip, struct str *piece, struct err *err);
/* May the input end here? */
bool gunzip_is_whole(const struct gunzip *gunzip);
