/* What the commands that list records of the gateway share. */
#pragma once

#include "cli/command.h"
#include "gateway/client.h"

#define PAGE_FLAGS \
    {.name = "page-size", .value = "COUNT", .help = "Print at most this many"}, \
    { \
        .name = "page-token", .value = "TOKEN", .help = "Go on where a page ended" \
    }

/* `path` has a query, which may be empty, and `member` is the reply's array. Leaves every item in
 * api->reply. */
MUST_USE bool listing_fetch_all(struct api *api, const char *path, const char *member,
                                struct err *err);
/* The same unless the user pages: a script would not notice that the list was cut. */
MUST_USE bool listing_fetch(struct api *api, const struct args *args, const char *path,
                            const char *member, struct err *err);
/* Says on stderr if the reply is not the last page. */
void listing_note_more(yyjson_val *reply);

/* An object of text as "a=1,b=2", or an array of text as "a,b". */
const char *listing_join(struct arena *arena, yyjson_val *texts);
/* A member such as 2026-01-31T12:00:00Z as "2026-01-31 12:00:00"; "-" if it is null. */
const char *listing_time(struct arena *arena, yyjson_val *object, const char *member);
/* Is this record of a sandbox that of a run which has ended? */
bool listing_is_past_run(yyjson_val *sandbox);
/* Prints "TITLE: TEXT" unless the text is empty. */
void listing_field(const char *title, const char *text);
