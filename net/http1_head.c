#include "net/http1.h"

/* Connection options are few; the bound keeps their removal linear. */
enum { MAX_NAMED_FIELDS = 16, MAX_METHOD_LENGTH = 32 };

enum field_kind {
    FIELD_END_TO_END,
    FIELD_HOST,
    FIELD_LENGTH,
    FIELD_CODING,
    FIELD_CONNECTION,
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_DROPPED,
};

struct reader {
    struct str rest; /* ends with the empty line */
    bool is_response;
    bool bodiless;  /* a response that ends with its head, whatever its fields say */
    bool misframed; /* by those fields */
    bool overflowed;
    bool has_host, keep_alive, upgrading;
    struct str named[MAX_NAMED_FIELDS]; /* by Connection, as being for this hop only */
    size_t named_count;
    struct err *err;
};

static enum field_kind field_kind(struct str name)
{
    static const struct {
        struct str name;
        enum field_kind kind;
    } known[] = {
        {STR_INIT("host"), FIELD_HOST},
        {STR_INIT("content-length"), FIELD_LENGTH},
        {STR_INIT("transfer-encoding"), FIELD_CODING},
        {STR_INIT("connection"), FIELD_CONNECTION},
        {STR_INIT("upgrade"), FIELD_UPGRADE},
        {STR_INIT("te"), FIELD_TE},
        {STR_INIT("keep-alive"), FIELD_DROPPED},
        {STR_INIT("proxy-connection"), FIELD_CONNECTION},
        {STR_INIT("proxy-authorization"), FIELD_DROPPED},
        {STR_INIT("proxy-authenticate"), FIELD_DROPPED},
    };
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (known[i].name.len == name.len && str_eq_nocase(known[i].name, name))
            return known[i].kind;
    return FIELD_END_TO_END;
}

/* Points the reader at the lines up to the first empty one, however they end. */
static enum http1_status find_section(struct reader *reader, struct str in, size_t seen)
{
    struct str allowed = str_head(in, HTTP1_HEAD_MAX);
    struct str rest = str_skip(allowed, seen > 2 ? seen - 2 : 0);
    while (rest.len > 0) {
        rest = str_skip(rest, str_find(rest, '\n') + 1);
        size_t empty = str_starts(rest, STR("\r\n")) ? 2 : str_starts(rest, STR("\n"));
        if (empty > 0) {
            reader->rest = str_head(in, allowed.len - rest.len + empty);
            return HTTP1_DONE;
        }
    }
    if (in.len < HTTP1_HEAD_MAX)
        return HTTP1_PARTIAL;
    err_set(reader->err, "the headers take more than %d KiB", HTTP1_HEAD_MAX / 1024);
    return HTTP1_TOO_LARGE;
}

static bool next_line(struct reader *reader, struct str *line)
{
    str_cut(reader->rest, '\n', line, &reader->rest);
    if (str_ends(*line, STR("\r")))
        line->len--;
    else if (!reader->is_response)
        return fail(reader->err, "a line ends in a bare LF; end each with CR LF");
    return true;
}

/* The name is empty at the end of the section. */
static bool next_field(struct reader *reader, struct http_field *field)
{
    struct str line;
    if (!next_line(reader, &line))
        return false;
    field->name = str_head(line, http_token_length(line));
    if (line.len == 0)
        return true;
    struct str value = str_skip(line, field->name.len);
    /* Space before the colon is refused from a client, and forgiven a server (RFC 9112, 5.1). */
    while (reader->is_response && value.len > 0 && str_has(STR(" \t"), value.ptr[0]))
        value = str_skip(value, 1);
    if (field->name.len == 0 || !str_starts(value, STR(":")))
        return fail(reader->err, "a header is malformed; write 'Name: value' on one line");
    if (!http_is_text(value))
        return fail(reader->err, "a header holds a control character");
    field->value = str_trim(str_skip(value, 1));
    return true;
}

static bool keep_field(struct reader *reader, struct http_fields *fields, struct http_field field)
{
    reader->overflowed = fields->count == HTTP_MAX_FIELDS;
    if (reader->overflowed)
        return fail(reader->err, "there are more than %d headers", HTTP_MAX_FIELDS);
    fields->items[fields->count++] = field;
    return true;
}

static bool take_host(struct reader *reader, struct http_head *head, struct str value)
{
    if (reader->has_host)
        return fail(reader->err, "Host is repeated; send it once");
    reader->has_host = true;
    head->authority = value;
    return true;
}

static bool misframe(struct reader *reader, const char *fault)
{
    reader->misframed = true;
    return reader->bodiless || fail(reader->err, "%s", fault);
}

static bool take_length(struct reader *reader, struct http_head *head, struct str value)
{
    uint64_t length;
    if (!str_to_u64(value, INT64_MAX, &length))
        return misframe(reader, "Content-Length is not a plain number");
    if (head->has_length && (!reader->is_response || length != head->length))
        return misframe(reader, "Content-Length is repeated; send it once");
    head->has_length = true;
    head->length = length;
    return true;
}

static bool take_coding(struct reader *reader, struct http_head *head, struct str value)
{
    if (head->legacy)
        return misframe(reader, "HTTP/1.0 has no Transfer-Encoding");
    if (head->framing == HTTP_BODY_STREAMED || !str_eq_nocase(value, STR("chunked")))
        return misframe(reader, "Transfer-Encoding may only be 'chunked', once");
    head->framing = HTTP_BODY_STREAMED;
    return true;
}

static bool take_options(struct reader *reader, struct http_head *head, struct str options)
{
    for (struct str option; str_next(&options, ',', &option);) {
        option = str_trim(option);
        if (str_eq_nocase(option, STR("close")))
            head->close = true;
        else if (str_eq_nocase(option, STR("keep-alive")))
            reader->keep_alive = true;
        else if (str_eq_nocase(option, STR("upgrade")))
            reader->upgrading = true;
        else if (reader->named_count == MAX_NAMED_FIELDS)
            return fail(reader->err, "Connection names more than %d headers", MAX_NAMED_FIELDS);
        else
            reader->named[reader->named_count++] = option;
    }
    return true;
}

static bool take_field(struct reader *reader, struct http_head *head, struct http_field field)
{
    switch (field_kind(field.name)) {
    case FIELD_END_TO_END:
        return keep_field(reader, &head->fields, field);
    case FIELD_HOST:
        return reader->is_response ? keep_field(reader, &head->fields, field)
                                   : take_host(reader, head, field.value);
    case FIELD_LENGTH:
        return take_length(reader, head, field.value);
    case FIELD_CODING:
        return take_coding(reader, head, field.value);
    case FIELD_CONNECTION:
        return take_options(reader, head, field.value);
    case FIELD_UPGRADE:
        head->upgrade = field.value;
        break;
    case FIELD_TE:
        head->accepts_trailers |= http_list_has(field.value, STR("trailers"));
        break;
    case FIELD_DROPPED:
        break;
    }
    return true;
}

static bool read_fields(struct reader *reader, struct http_head *head)
{
    for (;;) {
        struct http_field field;
        if (!next_field(reader, &field))
            return false;
        if (field.name.len == 0)
            break;
        if (!take_field(reader, head, field))
            return false;
    }
    if (head->has_length && head->framing == HTTP_BODY_STREAMED &&
        !misframe(reader, "both Content-Length and Transfer-Encoding are set; send one"))
        return false;
    if (head->length > 0)
        head->framing = HTTP_BODY_SIZED;
    if (head->legacy && !reader->keep_alive)
        head->close = true;
    for (size_t i = 0; i < reader->named_count; i++)
        http_remove(&head->fields, reader->named[i]);
    return true;
}

static bool read_version(struct str text, struct http_head *head)
{
    head->legacy = str_eq(text, STR("HTTP/1.0"));
    return head->legacy || str_eq(text, STR("HTTP/1.1"));
}

static bool read_request(struct reader *reader, struct http_head *head)
{
    struct str line, version;
    if (!next_line(reader, &line))
        return false;
    str_cut(line, ' ', &head->method, &line);
    str_cut(line, ' ', &head->target, &version);
    if (head->method.len == 0 || head->method.len > MAX_METHOD_LENGTH ||
        http_token_length(head->method) != head->method.len || head->target.len == 0 ||
        !read_version(version, head))
        return fail(reader->err, "the request line is not 'METHOD TARGET HTTP/1.1'");
    if (!http_is_text(head->target) || str_has(head->target, '\t'))
        return fail(reader->err, "the request target holds a control character");
    if (!read_fields(reader, head))
        return false;
    if (!reader->upgrading || head->legacy)
        head->upgrade = STR("");
    return true;
}

static void settle_response(const struct reader *reader, struct http_head *head)
{
    if (head->status < 200 || head->status == 204 || reader->misframed)
        head->has_length = false;
    head->close |= reader->misframed;
    if (reader->bodiless) {
        head->framing = HTTP_BODY_NONE;
    } else if (head->framing == HTTP_BODY_NONE && !head->has_length) {
        head->framing = HTTP_BODY_UNTIL_CLOSE;
        head->close = true;
    }
    if (head->status != 101 && head->status != 426)
        head->upgrade = STR("");
}

static bool read_response(struct reader *reader, struct http_head *head)
{
    struct str line, version, code;
    uint64_t status;
    if (!next_line(reader, &line))
        return false;
    str_cut(line, ' ', &version, &line);
    str_cut(line, ' ', &code, &head->reason);
    if (!read_version(version, head) || code.len != 3 || !str_to_u64(code, 999, &status) ||
        status < 100 || !http_is_text(head->reason))
        return fail(reader->err, "the status line is not 'HTTP/1.1 CODE REASON'");
    head->status = (unsigned)status;
    reader->bodiless |= status < 200 || status == 204 || status == 304;
    if (!read_fields(reader, head))
        return false;
    /* RFC 6455 has a client refuse this, and one behind us would see only what we write. */
    if (status == 101 && !reader->upgrading && str_eq_nocase(head->upgrade, STR("websocket")))
        return fail(reader->err, "the switch to a WebSocket lacks 'Connection: Upgrade'");
    return true;
}

static enum http1_status read_head(struct reader *reader, struct str *in, size_t seen,
                                   struct http_head *head)
{
    enum http1_status status = find_section(reader, *in, seen);
    if (status != HTTP1_DONE)
        return status;
    size_t length = reader->rest.len;
    http_head_reset(head);
    if (!(reader->is_response ? read_response(reader, head) : read_request(reader, head)))
        return reader->overflowed ? HTTP1_TOO_LARGE : HTTP1_INVALID;
    *in = str_skip(*in, length);
    return HTTP1_DONE;
}

enum http1_status http1_read_request(struct str *in, size_t seen, struct http_head *head,
                                     struct err *err)
{
    /* Old clients follow a body with an empty line (RFC 9112, 2.2). */
    struct str rest = *in;
    if (str_consume(&rest, STR("\r\n")))
        seen -= size_min(seen, 2);
    else if (str_eq(rest, STR("\r")))
        return HTTP1_PARTIAL;
    if (rest.len > 0 && http_token_length(str_head(rest, 1)) == 0) {
        err_set(err, "this is not an HTTP/1.1 request");
        return HTTP1_INVALID;
    }
    struct reader reader = {.err = err};
    enum http1_status status = read_head(&reader, &rest, seen, head);
    if (status == HTTP1_DONE)
        *in = rest;
    return status;
}

enum http1_status http1_read_response(struct str *in, size_t seen, bool to_head,
                                      struct http_head *head, struct err *err)
{
    if (!str_starts(STR("HTTP/1."), str_head(*in, strlen("HTTP/1.")))) {
        err_set(err, "this is not an HTTP/1.1 response");
        return HTTP1_INVALID;
    }
    struct reader reader = {.is_response = true, .bodiless = to_head, .err = err};
    enum http1_status status = read_head(&reader, in, seen, head);
    if (status == HTTP1_DONE)
        settle_response(&reader, head);
    return status;
}

enum http1_status http1_read_trailers(struct str *in, size_t seen, struct http_fields *trailers,
                                      struct err *err)
{
    trailers->count = 0;
    if (str_consume(in, STR("\r\n")))
        return HTTP1_DONE;
    if (str_starts(*in, STR("\n"))) {
        err_set(err, "the last chunk ends in a bare LF; end it with CR LF");
        return HTTP1_INVALID;
    }
    struct reader reader = {.err = err};
    enum http1_status status = find_section(&reader, *in, seen);
    if (status != HTTP1_DONE)
        return status;
    size_t length = reader.rest.len;
    for (struct http_field field; next_field(&reader, &field);) {
        if (field.name.len == 0) {
            *in = str_skip(*in, length);
            return HTTP1_DONE;
        }
        if (field_kind(field.name) == FIELD_END_TO_END && !keep_field(&reader, trailers, field))
            return HTTP1_TOO_LARGE;
    }
    return HTTP1_INVALID;
}

enum http1_status http1_recognize(struct str in)
{
    struct str rest = in;
    /* As lenient as servers are, since what is not recognized may reach one unread. */
    while (rest.len > 0 && str_has(STR("\r\n \t"), rest.ptr[0]))
        rest = str_skip(rest, 1);
    size_t method = http_token_length(rest);
    if (method < rest.len && (method == 0 || !str_has(STR(" \t"), rest.ptr[method])))
        return HTTP1_INVALID;
    struct str line;
    if (str_cut(rest, '\n', &line, &rest))
        return str_contains(line, STR("HTTP/1.")) ? HTTP1_DONE : HTTP1_INVALID;
    if (in.len < HTTP1_HEAD_MAX)
        return HTTP1_PARTIAL;
    return method < line.len ? HTTP1_DONE : HTTP1_INVALID;
}
