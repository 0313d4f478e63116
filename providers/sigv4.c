#include "providers/sigv4.h"

#include "base/digest.h"
#include "base/encode.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

/* A field or a query parameter; those of one name stay in `order`. */
struct pair {
    struct str name, value;
    size_t order;
};

void sigv4_strip(struct http_fields *fields)
{
    http_remove(fields, STR("authorization"));
    http_remove(fields, STR("x-amz-date"));
    http_remove(fields, STR("x-amz-security-token"));
    http_remove(fields, STR(SIGV4_PAYLOAD_FIELD));
}

static int compare_pairs(const void *first, const void *second)
{
    const struct pair *a = first, *b = second;
    int order = str_compare(a->name, b->name);
    if (!order && a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return order ? order : str_compare(a->value, b->value);
}

static bool is_s3(const struct sigv4 *how)
{
    return str_starts(how->service, STR("s3")) && !str_eq(how->service, STR("s3tables")) &&
           !str_eq(how->service, STR("s3vectors"));
}

static void respell(struct buf *out, struct str text)
{
    AUTO_BUF struct buf decoded = {.secret = true};
    percent_encode(out, percent_decode(&decoded, text) ? buf_str(&decoded) : text);
}

/* S3 escapes each segment once; all other services escape again what was sent. */
static void add_path(struct buf *out, const struct sigv4 *how, struct str path)
{
    for (struct str segment; str_consume(&path, STR("/")); path = str_skip(path, segment.len)) {
        segment = str_head(path, str_find(path, '/'));
        buf_add_char(out, '/');
        (is_s3(how) ? respell : percent_encode)(out, segment);
    }
}

static struct str query_part(struct arena *arena, struct str text)
{
    AUTO_BUF struct buf part = {.secret = true};
    struct str word;
    while (str_cut(text, '+', &word, &text)) {
        respell(&part, word);
        buf_add(&part, STR("%20"));
    }
    respell(&part, word);
    return arena_str(arena, buf_str(&part));
}

static void add_query(struct buf *out, struct arena *arena, struct str query)
{
    struct pair *pairs = NULL;
    size_t count = 0;
    for (struct str parameter, name, value; str_next(&query, '&', &parameter);) {
        str_cut(parameter, '=', &name, &value);
        if (parameter.len)
            *ARENA_PUSH(arena, pairs, count) =
                (struct pair){query_part(arena, name), query_part(arena, value), 0};
    }
    if (count)
        qsort(pairs, count, sizeof *pairs, compare_pairs);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s%s=%s", i ? "&" : "", pairs[i].name.ptr, pairs[i].value.ptr);
}

static void add_value(struct buf *out, struct str value)
{
    value = str_trim(value);
    for (size_t i = 0; i < value.len; i++)
        if (value.ptr[i] != ' ' && value.ptr[i] != '\t')
            buf_add_char(out, value.ptr[i]);
        else if (out->ptr[out->len - 1] != ' ')
            buf_add_char(out, ' ');
}

/* These are left out because what stands between here and AWS may change them. */
static bool is_signed(struct str name)
{
    return !http_list_has(STR("user-agent,expect,accept-encoding,x-amzn-trace-id,trailer"), name);
}

static size_t sorted_fields(struct arena *arena, const struct http_head *head, struct pair **out)
{
    struct pair *pairs = *out = arena_alloc(arena, head->fields.count + 1, sizeof *pairs);
    size_t count = 0;
    pairs[count++] = (struct pair){STR("host"), head->authority, 0};
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        if (is_signed(field->name))
            pairs[count++] =
                (struct pair){str_from(arena_lower(arena, field->name)), field->value, i};
    }
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    return count;
}

static void add_fields(struct buf *out, struct buf *names, struct arena *arena,
                       const struct http_head *head)
{
    struct pair *pairs;
    size_t count = sorted_fields(arena, head, &pairs);
    for (size_t i = 0; i < count; i++) {
        if (i && str_eq(pairs[i].name, pairs[i - 1].name)) {
            buf_add_char(out, ',');
        } else {
            buf_printf(out, "\n%s:", pairs[i].name.ptr);
            buf_printf(names, "%s%s", i ? ";" : "", pairs[i].name.ptr);
        }
        add_value(out, pairs[i].value);
    }
}

/* Appends the hash of the canonical request, and lists the fields that it covers in `names`. */
static void add_request_hash(struct buf *out, struct buf *names, const struct sigv4 *how,
                             struct arena *arena, const struct http_head *head)
{
    AUTO_BUF struct buf text = {.secret = true};
    struct str path, query;
    str_cut(head->target, '?', &path, &query);
    buf_printf(&text, "%.*s\n", STR_ARG(head->method));
    add_path(&text, how, path);
    buf_add_char(&text, '\n');
    add_query(&text, arena, query);
    add_fields(&text, names, arena, head);
    buf_printf(&text, "\n\n%s\n%.*s", buf_cstr(names), STR_ARG(how->payload));

    struct digest digest = digest_sha256(buf_str(&text));
    buf_add_hex(out, digest.bytes, sizeof digest);
}

/* Replaces the key with its HMAC of the text. */
static void chain(struct buf *key, struct str text)
{
    struct digest next = digest_hmac_sha256(buf_str(key), text);
    buf_clear(key);
    buf_add(key, digest_str(&next));
    explicit_bzero(&next, sizeof next);
}

static struct str authorization(const struct sigv4 *how, struct str stamp, struct arena *arena,
                                const struct http_head *head)
{
    const char *scope = arena_printf(arena, "%.8s/%.*s/%.*s/aws4_request", stamp.ptr,
                                     STR_ARG(how->region), STR_ARG(how->service));
    AUTO_BUF struct buf names = {0};
    AUTO_BUF struct buf text = {.secret = true};
    buf_printf(&text, ALGORITHM "\n%s\n%s\n", stamp.ptr, scope);
    add_request_hash(&text, &names, how, arena, head);

    AUTO_BUF struct buf key = {.secret = true};
    buf_add(&key, STR("AWS4"));
    buf_add(&key, how->secret_key);
    for (struct str rest = str_from(scope), part; str_next(&rest, '/', &part);)
        chain(&key, part);
    chain(&key, buf_str(&text));

    buf_clear(&text);
    buf_printf(&text, ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=",
               STR_ARG(how->access_key), scope, buf_cstr(&names));
    buf_add_hex(&text, key.ptr, key.len);
    return arena_str(arena, buf_str(&text));
}

bool sigv4_sign(const struct sigv4 *how, struct arena *arena, struct http_head *head,
                struct err *err)
{
    struct tm utc;
    char *stamp = arena_alloc(arena, sizeof "20000101T000000Z", 1);
    (void)strftime(stamp, sizeof "20000101T000000Z", "%Y%m%dT%H%M%SZ", gmtime_r(&how->time, &utc));
    struct http_fields *fields = &head->fields;
    bool stated = how->states_payload || is_s3(how) || str_has(how->payload, '-');
    bool added =
        http_add(fields, STR("X-Amz-Date"), str_from(stamp)) &&
        (!stated || http_add(fields, STR(SIGV4_PAYLOAD_FIELD), how->payload)) &&
        (!how->session_token.len ||
         http_add(fields, STR("X-Amz-Security-Token"), how->session_token)) &&
        http_add(fields, STR("Authorization"), authorization(how, str_from(stamp), arena, head));
    return added || fail(err, "the request has too many headers to be signed; send fewer");
}

/* Such as eu-west-1 or us-gov-east-1. */
static bool is_region(struct str text)
{
    size_t dashes = 0;
    for (size_t i = 0; i < text.len; i++) {
        dashes += text.ptr[i] == '-';
        if (text.ptr[i] != '-' && !ascii_is_alnum(text.ptr[i]))
            return false;
    }
    return dashes >= 2 && text.len > 2 && text.ptr[2] == '-' && !ascii_is_digit(text.ptr[1]) &&
           ascii_is_digit(text.ptr[text.len - 1]);
}

/* Only the labels next to the domain count, since a bucket can be named like a region. */
static struct str region_in_host(struct str host)
{
    struct str label, last = {0}, before_last = {0};
    while (str_next(&host, '.', &label) && !str_eq(label, STR("amazonaws")) &&
           !str_eq(host, STR("aws"))) {
        before_last = last;
        last = label;
    }
    if (str_consume(&last, STR("s3")))
        str_consume(&last, STR("-"));
    else if (!is_region(last))
        last = before_last;
    return is_region(last) ? last : STR("");
}

struct str sigv4_region(struct str host, struct str authorization)
{
    struct str region = region_in_host(host);
    if (region.len)
        return region;
    /* Credential=KEY/DATE/REGION/SERVICE/aws4_request */
    for (int i = 0; i < 3; i++)
        if (!str_next(&authorization, '/', &region))
            return STR("us-east-1");
    return region.len && http_token_length(region) == region.len ? region : STR("us-east-1");
}
