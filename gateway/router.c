#include "gateway/router.h"

#include "base/encode.h"
#include "gateway/gateway.h"
#include "net/url.h"

enum { LARGEST_PAGE = 10000 };

static bool decode(struct request *request, struct str text, const char **out)
{
    AUTO_BUF struct buf plain = {0};
    if (!percent_decode(&plain, text) || str_has(buf_str(&plain), '\0'))
        return refuse(request, 400, "the URL holds %%00 or a stray %%; write %% as %%25");
    *out = arena_cstr(&request->arena, buf_str(&plain));
    return true;
}

static bool read_path(struct request *request, struct str path)
{
    if (!str_consume(&path, STR("/")))
        return refuse(request, 400, "the request target must start with '/'");
    /* A last, empty segment counts, or an empty name would address the whole collection. */
    for (bool more = true; more;) {
        struct str segment;
        more = str_cut(path, '/', &segment, &path);
        if (!decode(request, segment,
                    ARENA_PUSH(&request->arena, request->segments, request->segment_count)))
            return false;
    }
    return true;
}

static bool read_query(struct request *request, struct str query)
{
    char *spaced = arena_cstr(&request->arena, query);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    query = str_from(spaced);

    struct json object = json_object(&request->arena);
    for (struct str pair, name, value; str_next(&query, '&', &pair);) {
        const char *plain_name, *plain_value;
        bool has_value = str_cut(pair, '=', &name, &value);
        if (!decode(request, name, &plain_name) || !decode(request, value, &plain_value))
            return false;
        if (pair.len && !has_value)
            return refuse(request, 400, "'%.80s' in the query has no value; write NAME=VALUE",
                          plain_name);
        if (value.len)
            json_add_text(object, plain_name, plain_value);
    }
    request->query.object = json_freeze(object);
    return true;
}

static bool read_body(struct request *request, struct str body)
{
    if (body.len == 0 || json_parse(&request->arena, body, &request->body.object, &request->err))
        return true;
    err_prefix(&request->err, "in the body");
    return refuse_as(request, 400);
}

static bool matches(const struct route *route, const struct request *request)
{
    struct str rest = str_from(route->path + 1), part;
    size_t count = 0;
    for (; str_next(&rest, '/', &part); count++)
        if (count == request->segment_count ||
            !(str_starts(part, STR("{")) || str_eq(part, str_from(request->segments[count]))))
            return false;
    return count == request->segment_count;
}

static bool find_route(struct request *request, struct str method, struct str path)
{
    AUTO_BUF struct buf allowed = {0};
    for (const struct feature *const *feature = gateway_features; *feature; feature++) {
        for (const struct route *route = (*feature)->routes; route && route->method; route++) {
            if (!matches(route, request))
                continue;
            request->route = route;
            if (str_eq(method, str_from(route->method)))
                return true;
            buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->method);
        }
    }
    request->allowed = arena_str(&request->arena, buf_str(&allowed));
    if (allowed.len)
        return refuse(request, 405, "%s takes no %.*s; use %s%s", request->route->path,
                      STR_ARG(method), str_has(request->allowed, ',') ? "one of " : "",
                      buf_cstr(&allowed));
    return refuse(request, 404, "there is no route %.*s; docs/api.md lists them",
                  STR_ARG(str_head(path, 200)));
}

bool router_dispatch(struct request *request, struct str method, struct str target, struct str body)
{
    request->query = (struct fields){.arena = &request->arena, .is_query = true};
    request->body = (struct fields){.arena = &request->arena};
    request->reply = json_object(&request->arena);
    struct str path, query;
    str_cut(target, '?', &path, &query);
    struct url url;
    if (!str_starts(path, STR("/")) && url_parse(path, &url, &request->err))
        path = url.path;
    return read_path(request, path) && find_route(request, method, path) &&
           read_query(request, query) && read_body(request, body) &&
           request->route->handle(request);
}

const char *request_param(const struct request *request, const char *name)
{
    struct str rest = str_from(request->route->path + 1), part;
    for (size_t i = 0; str_next(&rest, '/', &part); i++)
        if (str_consume(&part, STR("{")) && str_eq(str_head(part, part.len - 1), str_from(name)))
            return request->segments[i];
    return NULL;
}

bool request_check(struct request *request)
{
    if (!fields_check(&request->query, &request->err))
        err_prefix(&request->err, "in the query");
    else if (!fields_check(&request->body, &request->err))
        err_prefix(&request->err, "in the body");
    else
        return true;
    return refuse_as(request, 400);
}

struct page page_read(struct request *request, uint64_t default_size)
{
    uint64_t size = fields_number(&request->query, "page_size", 0, INT64_MAX);
    const char *token = fields_text(&request->query, "page_token");
    uint64_t last = 0;
    if (token && !str_to_u64(str_from(token), INT64_MAX, &last))
        fields_reject(&request->query, "page_token", "must be the next_page_token of a reply");
    return (struct page){.last = (int64_t)last,
                         .room = size ? size_min(size, LARGEST_PAGE) : default_size};
}

bool page_admit(struct page *page, int64_t key)
{
    page->more = page->room == 0;
    if (page->more)
        return false;
    page->room--;
    page->last = key;
    return true;
}

void page_finish(const struct page *page, struct request *request)
{
    json_add_text(request->reply, "next_page_token",
                  page->more ? arena_printf(&request->arena, "%jd", (intmax_t)page->last) : "");
}
