/* One request to the API, as its handler sees it.
 *
 *     static bool get_pet(struct request *request)        // {"GET", "/v1/pets/{name}", get_pet}
 *     {
 *         bool full = fields_switch(&request->query, "full");
 *         if (!request_check(request))
 *             return false;
 *         if (!find(request_param(request, "name"), ...))
 *             return refuse(request, 404, "there is no such pet; ...");
 *         json_add_int(request->reply, "age", age);
 *         return true;
 *     }
 *
 * True sends `reply`. False sends `err`, with status 500 unless refuse() gave another. */
#pragma once

#include "gateway/fields.h"

struct request {
    struct gateway *gateway;
    struct arena arena; /* lasts as long as the request */
    struct fields query, body;
    struct json reply; /* an object */
    unsigned status;   /* 0 for 200 or 500 */
    struct err err;

    /* The router's. */
    const struct route *route;
    const char **segments; /* of the path, decoded */
    size_t segment_count;
    struct str allowed; /* with 405: the methods that the path takes */
};

struct route {
    const char *method; /* NULL ends a list */
    const char *path;   /* a segment in braces is a parameter */
    bool (*handle)(struct request *request);
};

#define refuse(request, code, ...) ((request)->status = (code), fail(&(request)->err, __VA_ARGS__))
/* The same where `err` has been filled already. */
static inline bool refuse_as(struct request *request, unsigned status)
{
    request->status = status;
    return false;
}

/* The decoded segment of the path; NULL if this route has no such parameter. */
const char *request_param(const struct request *request, const char *name);
/* Every handler calls this once it has read its query and body, before it changes anything. */
MUST_USE bool request_check(struct request *request);

/* ---- Answering later ----
 * The handler calls one of these two and returns true. The request then lives until
 * request_finish, or until `gone` is called because the client left or the gateway is stopping.
 * `gone` never comes from inside a request_ function, and must only forget the request. */

void request_defer(struct request *request, void (*gone)(void *owner), void *owner);
/* Answers with JSON lines, one for each request_emit. */
void request_stream(struct request *request, void (*gone)(void *owner), void *owner);
/* Build the line in an arena of your own. A client that falls far behind is dropped. */
void request_emit(struct request *request, struct json line);
/* As if the handler had returned `ok`; a failed stream ends with the error as its last line.
 * It may also be called before the handler returns. */
void request_finish(struct request *request, bool ok);

/* ---- Paging ----
 * Items are ordered by a positive key, such as a rowid or a version:
 *
 *     struct page page = page_read(request, 100);
 *     ... WHERE rowid > page.last ORDER BY rowid ...
 *     while (db_next(&rows) && page_admit(&page, db_int(&rows, 0)))
 *         ...
 *     page_finish(&page, request);
 */

struct page {
    int64_t last; /* the key that ended the page before; 0 on the first */
    uint64_t room;
    bool more;
};

/* From page_size and page_token in the query. */
struct page page_read(struct request *request, uint64_t default_size);
/* False if the page is full, and this item belongs to the next. */
bool page_admit(struct page *page, int64_t key);
/* Adds next_page_token, which is empty on the last page. */
void page_finish(const struct page *page, struct request *request);
