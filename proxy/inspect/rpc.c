#include "proxy/inspect/rpc.h"

#include "base/encode.h"
#include "policy/match.h"

#define MESSAGE_KEYS "jsonrpc|id|method|params|result|error"
#define META "io.modelcontextprotocol/"

enum { MCP_BATCH_MAX = 64 };

struct reader {
    struct arena *arena;
    const struct http_head *head;
    bool is_mcp;
    enum mcp_revision revision;
    struct contents *out;
    struct err *err;
};

/* A server may trim a name, or stop at a NUL, and so reach one that a deny rule lists. */
static bool read_name(struct reader *r, yyjson_val *object, const char *key, struct str *out)
{
    struct str name = json_str(yyjson_obj_get(object, key));
    if (!name.len || !http_is_text(name) || str_trim(name).len != name.len)
        return fail(r->err, "'%s' must be text with no control character and no blank at its ends",
                    key);
    *out = arena_str(r->arena, name);
    return true;
}

/* A header that repeats part of the body, for those who route by it. */
static bool check_echo(struct reader *r, const char *header, struct str wanted, bool required)
{
    struct str value;
    if (!strict_header(r->head, header, &value, r->err))
        return false;
    AUTO_BUF struct buf decoded = {0};
    struct str inner = value;
    if (str_consume(&inner, STR("=?base64?")) && str_ends(inner, STR("?=")) &&
        base64_decode(&decoded, str_head(inner, inner.len - strlen("?="))))
        value = buf_str(&decoded);
    return (!value.len && !required) || str_eq(value, wanted) ||
           fail(r->err, "the header %s does not say what the body does; make them equal", header);
}

static bool check_meta(struct reader *r, yyjson_val *params)
{
    yyjson_val *meta = yyjson_obj_get(params, "_meta");
    return (yyjson_equals_str(yyjson_obj_get(meta, META "protocolVersion"),
                              mcp_revisions[r->revision]) &&
            yyjson_is_obj(yyjson_obj_get(meta, META "clientCapabilities"))) ||
           fail(r->err,
                "MCP %s needs that version and the client's capabilities in "
                "'params._meta'; add them",
                mcp_revisions[r->revision]);
}

static bool read_mcp_call(struct reader *r, yyjson_val *message, struct request_content *call)
{
    yyjson_val *params = yyjson_obj_get(message, "params");
    if (params && !strict_object(params, "name|uri|_meta", r->err))
        return fail_prefix(r->err, "in 'params'");
    if (str_eq(call->rpc_method, STR(MCP_TOOLS_CALL)) && !read_name(r, params, "name", &call->tool))
        return false;
    bool stateless = r->revision >= MCP_2026_07_28 && yyjson_obj_get(message, "id");
    int named = str_choice("resources/read|prompts/get|" MCP_TOOLS_CALL, call->rpc_method);
    struct str name = json_str(yyjson_obj_get(params, named == 0 ? "uri" : "name"));
    return (!stateless || check_meta(r, params)) &&
           check_echo(r, "Mcp-Method", call->rpc_method, stateless) &&
           (named < 0 || check_echo(r, "Mcp-Name", name, stateless));
}

static bool read_message(struct reader *r, yyjson_val *message)
{
    if (!strict_object(message, MESSAGE_KEYS, r->err))
        return false;
    if (!yyjson_equals_str(yyjson_obj_get(message, "jsonrpc"), "2.0"))
        return fail(r->err, "the message is not JSON-RPC 2.0; add \"jsonrpc\": \"2.0\"");
    bool calls = yyjson_obj_get(message, "method");
    if (calls + !!yyjson_obj_get(message, "result") + !!yyjson_obj_get(message, "error") != 1)
        return fail(r->err, "a message has one of 'method', 'result' and 'error'; keep one");
    struct request_content *content =
        contents_add(r->arena, r->out, calls ? CONTENT_CALL : CONTENT_RESPONSE);
    content->revision = r->revision;
    if (!calls)
        return !r->is_mcp || check_echo(r, "Mcp-Method", STR(""), false);
    return read_name(r, message, "method", &content->rpc_method) &&
           (!r->is_mcp || read_mcp_call(r, message, content));
}

static bool read_posted(struct reader *r, const struct target *target, struct str body)
{
    AUTO_ARENA struct arena scratch = {0};
    yyjson_val *root, *member;
    if (!strict_posted_json(&scratch, r->head, target, "method|params", body, &root, r->err))
        return false;
    if (!yyjson_is_arr(root))
        return read_message(r, root);
    if (r->is_mcp && r->revision != MCP_2025_03_26)
        return fail(r->err, "MCP %s has no batches; send one message at a time",
                    mcp_revisions[r->revision]);
    if (!strict_batch(root, r->is_mcp ? MCP_BATCH_MAX : STRICT_BATCH_MAX, r->err))
        return false;
    size_t index, count;
    yyjson_arr_foreach(root, index, count, member) {
        if (r->is_mcp && yyjson_equals_str(yyjson_obj_get(member, "method"), MCP_INITIALIZE))
            return fail(r->err, "'initialize' cannot be in a batch; send it alone");
        if (!read_message(r, member))
            return fail_prefix(r->err, "in member %zu of the batch", index + 1);
    }
    return true;
}

bool rpc_read_http(struct arena *arena, const struct http_head *head, const struct target *target,
                   struct str body, struct contents *out, struct err *err)
{
    return read_posted(&(struct reader){arena, head, .out = out, .err = err}, target, body);
}

bool mcp_read_revision(const struct http_head *head, enum mcp_revision *out, struct err *err)
{
    struct str value;
    if (!strict_header(head, "MCP-Protocol-Version", &value, err))
        return false;
    for (*out = MCP_2025_03_26; *out < MCP_REVISIONS; ++*out)
        if (!value.len || str_eq(value, str_from(mcp_revisions[*out])))
            return true;
    return fail(err, "MCP revision '%.*s' is unknown; use one from %s to %s",
                STR_ARG(str_head(value, 32)), mcp_revisions[0], mcp_revisions[MCP_REVISIONS - 1]);
}

bool mcp_read_http(struct arena *arena, const struct http_head *head, const struct target *target,
                   struct str body, struct contents *out, struct err *err)
{
    struct reader reader = {arena, head, true, .out = out, .err = err};
    if (!mcp_read_revision(head, &reader.revision, err))
        return false;
    if (!str_eq(head->method, STR("GET")))
        return read_posted(&reader, target, body);
    contents_add(arena, out, CONTENT_OTHER)->revision = reader.revision;
    return !body.len || fail(err, "an MCP GET cannot have a body; use POST");
}
