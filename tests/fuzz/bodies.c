/* The readers of request bodies: GraphQL, JSON-RPC and git's push. */
#include "net/http1.h"
#include "proxy/inspect/git_push.h"
#include "proxy/inspect/graphql.h"
#include "proxy/inspect/rpc.h"
#include "tests/fuzz/fuzz.h"

#define NAME "1111111111111111111111111111111111111111"

typedef bool http_reader(struct arena *arena, const struct http_head *head,
                         const struct target *target, struct str body, struct contents *out,
                         struct err *err);

static struct err err;

static struct http_head head;
static struct target target;

/* An input is a whole request, or else the body of a plain POST. Returns the body. */
static struct str read_request(struct str input)
{
    static struct target_space space;
    struct str body = input;
    if (http1_read_request(&body, 0, &head, &err) == HTTP1_DONE &&
        target_parse(head.target, &space, &target, &err))
        return body;
    http_head_reset(&head);
    head.method = STR("POST");
    CHECK(http_add(&head.fields, STR("Content-Type"), STR("application/json")));
    target = (struct target){.query_is_text = true};
    return input;
}

static bool inspect(struct arena *arena, http_reader *read, struct str body, struct contents *out)
{
    *out = (struct contents){0};
    return read(arena, &head, &target, body, out, &err);
}

/* As the most lenient server reads them: the last that matches in any case. */

static yyjson_val *last_member(yyjson_val *object, const char *name)
{
    yyjson_val *key, *value, *found = NULL;
    size_t i, count;
    yyjson_obj_foreach(object, i, count, key, value)
        if (str_eq_nocase(str_from(yyjson_get_str(key)), str_from(name)))
            found = value;
    return found;
}

static struct str last_parameter(const char *name)
{
    struct str found = {0};
    for (struct str rest = target.parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        if (str_eq_nocase(key, str_from(name)))
            found = value;
    return found;
}

static void check_same_operation(const struct graphql_operation *a,
                                 const struct graphql_operation *b)
{
    CHECK_INT(a->type, b->type);
    CHECK_STR(a->name, b->name);
    CHECK_INT(a->fields.count, b->fields.count);
    for (size_t i = 0; i < a->fields.count; i++)
        CHECK_STR(a->fields.items[i], b->fields.items[i]);
}

static struct str between(struct arena *arena, const char *before, struct str text,
                          const char *after)
{
    AUTO_BUF struct buf whole = {0};
    buf_add(&whole, str_from(before));
    buf_add(&whole, text);
    buf_add(&whole, str_from(after));
    return arena_str(arena, buf_str(&whole));
}

static void check_was_seen(struct arena *arena, struct str query, struct str name,
                           const struct contents *seen, size_t *at)
{
    struct graphql_operation operation = {0};
    if (!query.len)
        return;
    while (*at < seen->count && seen->items[*at].kind != CONTENT_GRAPHQL)
        ++*at;
    CHECK(*at < seen->count && graphql_read(arena, query, name, &operation, &err));
    check_same_operation(&seen->items[(*at)++].operation, &operation);
}

static void check_no_document_is_missed(struct arena *arena, struct str body)
{
    struct contents seen;
    yyjson_val *root;
    size_t at = 0;
    if (!inspect(arena, graphql_read_http, body, &seen))
        return;
    CHECK(seen.count);
    check_was_seen(arena, last_parameter("query"), last_parameter("operationName"), &seen, &at);
    if (!body.len)
        return;
    CHECK(json_parse(arena, body, &root, &err));
    for (size_t i = 0; i < size_max(1, yyjson_arr_size(root)); i++) {
        yyjson_val *request = yyjson_arr_get(root, i) ?: root;
        check_was_seen(arena, json_str(last_member(request, "query")),
                       json_str(last_member(request, "operationName")), &seen, &at);
    }
}

#define POST "POST /a?b=c HTTP/1.1\r\nHost: a\r\nContent-Type: application/json; charset=utf-8\r\n"

static void seed_graphql_requests(void)
{
    fuzz_seed(STR("GET /?query=query+A%7Ba%7D&operationName=A&extensions={\"persistedQuery\":"
                  "{\"sha256Hash\":\"a\"}} HTTP/1.1\r\nHost: a\r\n\r\n"));
    fuzz_seed(STR(
        POST
        "Content-Encoding: identity\r\n\r\n[{\"query\":\"{a}\",\"id\":null},"
        "{\"doc_id\":\"b\"},{\"query\":\"query A{a} mutation B{b}\",\"operationName\":\"B\"}]"));
}

/* Comments change nothing, and no document hides an operation that follows it. */
FUZZ(graphql, "tests/unit/inspect_test.c tests/e2e/test_graphql.py", seed_graphql_requests)
{
    AUTO_ARENA struct arena arena = {0};
    struct graphql_operation operation = {0}, again = {0};
    struct contents contents;
    check_no_document_is_missed(&arena, read_request(input));
    if (!graphql_read(&arena, input, STR(""), &operation, &err))
        return;
    CHECK(operation.type);
    for (size_t i = 0; i < operation.fields.count; i++) {
        struct str field = operation.fields.items[i];
        CHECK(field.len && str_consists_of(field, "_") && str_contains(input, field));
        for (size_t j = 0; j < i; j++)
            CHECK(!str_eq(field, operation.fields.items[j]));
    }
    CHECK(
        graphql_read(&arena, between(&arena, "", input, "\n,# } {"), operation.name, &again, &err));
    check_same_operation(&again, &operation);
    CHECK(!graphql_read(&arena, between(&arena, "", input, "\nmutation M{m}"), STR(""), &again,
                        &err));

    AUTO_BUF struct buf body = {0};
    struct json request = json_object(&arena);
    json_add_str(request, "query", input);
    json_write(&body, request);
    CHECK(inspect(&arena, graphql_read_http, read_request(buf_str(&body)), &contents) &&
          contents.count == 1);
    check_same_operation(&contents.items[0].operation, &operation);
}

static void seed_calls(void)
{
    fuzz_seed(STR("[{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\","
                  "\"params\":{\"name\":\"a\"}},{\"jsonrpc\":\"2.0\",\"result\":{}}]"));
    fuzz_seed(STR(POST "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\n"
                       "Mcp-Name: =?base64?YQ==?=\r\n\r\n{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":"
                       "\"tools/call\",\"params\":{\"name\":\"a\",\"_meta\":{"
                       "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
                       "\"io.modelcontextprotocol/clientCapabilities\":{}}}}"));
    fuzz_seed(STR(POST
                  "MCP-Protocol-Version: 2025-06-18\r\nMcp-Name: u\r\n\r\n{\"jsonrpc\":\"2.0\","
                  "\"method\":\"resources/read\",\"params\":{\"uri\":\"u\"}}"));
    fuzz_seed(STR("GET / HTTP/1.1\r\nHost: a\r\n\r\n"));
}

FUZZ(rpc, "tests/e2e/test_mcp.py", seed_calls)
{
    AUTO_ARENA struct arena arena = {0};
    struct contents plain, mcp;
    input = read_request(input);
    bool is_mcp = inspect(&arena, mcp_read_http, input, &mcp);
    if (!inspect(&arena, rpc_read_http, input, &plain)) {
        CHECK(!is_mcp || !input.len);
        return;
    }
    CHECK(!last_parameter("method").len && !last_parameter("params").len);
    yyjson_val *root;
    CHECK(json_parse(&arena, input, &root, &err));
    CHECK_INT(plain.count, yyjson_is_arr(root) ? yyjson_arr_size(root) : 1);
    for (size_t i = 0; i < plain.count; i++) {
        yyjson_val *message = yyjson_is_arr(root) ? yyjson_arr_get(root, i) : root;
        struct str method = json_str(last_member(message, "method"));
        CHECK_STR(plain.items[i].rpc_method, method);
        const struct http_field *echo = http_find(&head.fields, STR("mcp-method"));
        if (is_mcp && echo && echo->value.len && !str_starts(echo->value, STR("=?")))
            CHECK_STR(echo->value, method);
        if (is_mcp && str_eq(method, STR("tools/call")))
            CHECK_STR(mcp.items[i].tool,
                      json_str(last_member(last_member(message, "params"), "name")));
    }
}

static void seed_pushes(void)
{
    fuzz_seed(
        STR("0034shallow " NAME "0074" NAME " " NAME " refs/heads/a\0 report-status a\n0000"));
    fuzz_seed(STR("000epush-cert\n0005\n005f" NAME " " NAME " refs/b/c\n0011-----BEGIN x\n"
                  "0012push-cert-end\n0000"));
}

/* Each packet before the flush that has the form of an update must have been seen as one. */
static size_t check_no_update_is_missed(struct str body, const struct contents *updates)
{
    size_t found = 0, at = 0;
    for (size_t len;; at += len) {
        char digits[5];
        CHECK(at + 4 <= body.len && str_to_cstr(str_head(str_skip(body, at), 4), digits, 5));
        if (!(len = strtoul(digits, NULL, 16)))
            break;
        struct str line = str_head(str_skip(body, at + 4), len - 4), old, new, ref;
        line = str_head(line, size_min(str_find(line, '\0'), str_find(line, '\n')));
        if (!str_cut(line, ' ', &old, &line) || !str_cut(line, ' ', &new, &ref) ||
            (old.len != 40 && old.len != 64) || strspn(old.ptr, "0123456789abcdefABCDEF") < old.len)
            continue;
        CHECK(found < updates->count);
        CHECK_STR(updates->items[found].ref, ref);
        CHECK_INT(updates->items[found++].deletes_ref, strspn(new.ptr, "0") == new.len);
    }
    CHECK_INT(found, updates->count);
    return at + 4;
}

FUZZ(git, "tests/unit/inspect_test.c", seed_pushes)
{
    AUTO_ARENA struct arena arena = {0};
    struct contents updates = {0};
    struct git_reply reply = {0};
    if (git_read_updates(&arena, input, &updates, &reply, &err) != GIT_READ)
        return;
    size_t end = check_no_update_is_missed(input, &updates);
    for (size_t len = end - 1; len; len /= 2)
        CHECK_INT(
            git_read_updates(&arena, str_head(input, len), &(struct contents){0}, &reply, &err),
            GIT_PARTIAL);
}
