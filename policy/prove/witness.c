#include "policy/prove/witness.h"

#include "policy/load.h"
#include "policy/match.h"

static bool request_passes(const struct witness *w, const struct gates *gates,
                           const struct gate_call *call, enum policy_protocol *selected)
{
    AUTO_FREE struct target_space *space = mem_resize(NULL, 1, sizeof *space);
    AUTO_BUF struct buf text = {0};
    buf_add(&text, w->path);
    buf_add(&text, w->query);
    struct target target;
    struct err err;
    if (!target_parse(buf_str(&text), space, &target, &err))
        return false;
    struct request_verdict verdict = gate_content(gates, call, w->method, &target, &w->content);
    if (selected && verdict.selected)
        *selected = verdict.selected->protocol;
    return verdict.pass;
}

bool witness_passes(const struct witness *w, const struct gates *gates,
                    enum policy_protocol *selected)
{
    struct gate_call call = {w->chain.items, w->chain.count, &w->host, w->port};
    struct connect_verdict verdict = gate_connect(gates, &call);
    if (verdict.reason != CONNECT_ALLOWED || w->depth == WITNESS_CALL)
        return verdict.reason == CONNECT_ALLOWED;
    if (gate_address(&call, &verdict, &w->address, w->own_address).reason != REACH_ALLOWED)
        return false;
    if (w->depth == WITNESS_RAW)
        return verdict.mode == GATE_RAW;
    if (w->depth == WITNESS_CONNECTION || verdict.mode != GATE_INSPECT)
        return true;
    return w->depth == WITNESS_REQUEST && request_passes(w, gates, &call, selected);
}

static void add_or_null(struct json out, const char *key, struct str text)
{
    if (text.len)
        json_add_str(out, key, text);
    else
        json_add_text(out, key, NULL);
}

static void add_list(struct json out, const char *key, const struct str *items, size_t count)
{
    struct json list = json_add_array(out, key);
    for (size_t i = 0; i < count; i++)
        json_add_str(list, NULL, items[i]);
}

static void add_content(const struct witness *w, struct json out)
{
    static const char *const kinds[] = {"other", "graphql", "persisted_query", "call", "response"};
    const struct request_content *content = &w->content;
    if (content->carrier != CARRIER_HTTP)
        json_add_text(out, "websocket", content->carrier == CARRIER_TEXT ? "text" : "upgrade");
    if (content->kind != CONTENT_OTHER)
        json_add_text(out, "content", kinds[content->kind]);
    if (content->kind == CONTENT_GRAPHQL) {
        json_add_text(out, "operation_type", operation_type.words[content->operation.type]);
        add_or_null(out, "operation_name", content->operation.name);
        add_list(out, "fields", content->operation.fields.items, content->operation.fields.count);
    }
    if (content->kind == CONTENT_PERSISTED)
        json_add_str(out, "persisted_id", content->persisted_id);
    if (content->kind == CONTENT_CALL)
        json_add_str(out, "rpc_method", content->rpc_method);
    if (content->kind == CONTENT_CALL && str_eq(content->rpc_method, STR(MCP_TOOLS_CALL)))
        json_add_str(out, "tool", content->tool);
    if (w->protocol == PROTOCOL_MCP || content->revision)
        json_add_text(out, "mcp_version", mcp_revisions[content->revision]);
    if (content->ref.len && match_is_push(w->method, w->path))
        json_add_str(out, content->deletes_ref ? "deleted_ref" : "ref", content->ref);
    if (content->size)
        json_add_int(out, "body_bytes", (int64_t)content->size);
}

/* What only some witnesses have. */
static void add_details(const struct witness *w, struct json out)
{
    if (w->chain.count > 2)
        add_list(out, "other_ancestors", w->chain.items + 2, w->chain.count - 2);
    if (w->own_address)
        json_add_bool(out, "own_address", true);
    if (w->depth == WITNESS_UNINSPECTED || w->depth == WITNESS_RAW)
        json_add_text(out, "traffic", w->depth == WITNESS_RAW ? "raw" : "uninspected");
    if (w->parameters.count) {
        struct json parameters = json_add_object(out, "query_params");
        FOR_EACH(parameter, w->parameters)
            add_list(parameters, parameter->key.len ? parameter->key.ptr : "",
                     parameter->values.items, parameter->values.count);
    } else if (w->query.len) {
        json_add_str(out, "unreadable_query", w->query);
    }
    add_content(w, out);
}

void witness_json(const struct witness *w, struct json out)
{
    char address[ADDRESS_TEXT_SIZE];
    json_add_str(out, "binary", w->chain.items[0]);
    add_or_null(out, "ancestor_binary", w->chain.count > 1 ? w->chain.items[1] : STR(""));
    json_add_bool(out, "binary_identity_required", true);
    json_add_text(out, "host", w->host.name);
    json_add_text(out, "destination_ip", address_format(&w->address, address));
    json_add_bool(out, "trusted_gateway", w->door);
    json_add_int(out, "port", w->port);
    json_add_text(out, "protocol",
                  w->depth == WITNESS_REQUEST ? policy_protocol_name(w->protocol) : "l4");
    add_or_null(out, "method", w->method);
    add_or_null(out, "path", w->path);
    add_details(w, out);
}

void witness_authority(const struct witness *w, struct buf *out)
{
    buf_printf(out, str_has(host_str(&w->host), ':') ? "[%s]:%u" : "%s:%u", w->host.name, w->port);
}

void witness_request(const struct witness *w, struct buf *out)
{
    buf_add(out, w->depth == WITNESS_REQUEST ? w->method : STR("CONNECT"));
    buf_add_char(out, ' ');
    witness_authority(w, out);
    buf_add(out, w->path);
    buf_add(out, w->query);
    AUTO_ARENA struct arena arena = {0};
    struct json content = json_object(&arena);
    add_content(w, content);
    if (yyjson_mut_obj_size(content.value)) {
        buf_add_char(out, ' ');
        json_write(out, content);
    }
}
