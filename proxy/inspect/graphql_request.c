/* The ways in which a request names a GraphQL operation. */
#include "proxy/inspect/graphql.h"

#include "base/digest.h"

#define ID_KEYS "id|documentId|queryId|doc_id"
#define REQUEST_KEYS "query|operationName|extensions|" ID_KEYS

static yyjson_val *member_of(yyjson_val *object, struct str key)
{
    yyjson_val *value = yyjson_obj_getn(object, key.ptr, key.len);
    return yyjson_is_null(value) ? NULL : value;
}

static bool read_text(yyjson_val *object, struct str key, struct str *out, struct err *err)
{
    yyjson_val *value = member_of(object, key);
    *out = json_str(value);
    return !value || yyjson_is_str(value) ||
           fail(err, "'%.*s' is not a string; make it one", STR_ARG(key));
}

static bool read_hash(yyjson_val *object, struct str *hash, struct err *err)
{
    yyjson_val *extensions = member_of(object, STR("extensions"));
    yyjson_val *persisted = member_of(extensions, STR("persistedQuery"));
    if ((extensions && !strict_object(extensions, "persistedQuery", err)) ||
        (persisted && !strict_object(persisted, "sha256Hash", err)))
        return fail_prefix(err, "in 'extensions'");
    return read_text(persisted, STR("sha256Hash"), hash, err);
}

static void add_persisted(struct arena *arena, struct contents *out, struct str id)
{
    if (id.len)
        contents_add(arena, out, CONTENT_PERSISTED)->persisted_id = arena_str(arena, id);
}

bool graphql_read_object(struct arena *arena, yyjson_val *object, struct contents *out,
                         struct err *err)
{
    size_t before = out->count;
    struct str query, name, hash, id;
    if (!strict_object(object, REQUEST_KEYS, err) ||
        !read_text(object, STR("query"), &query, err) ||
        !read_text(object, STR("operationName"), &name, err) || !read_hash(object, &hash, err))
        return false;
    if (query.len && !graphql_read(arena, query, name,
                                   &contents_add(arena, out, CONTENT_GRAPHQL)->operation, err))
        return false;
    /* Beside its own document, a hash can stand for nothing else. */
    if (hash.len && !(query.len && str_eq(hash, str_from(digest_hex(query).text))))
        add_persisted(arena, out, hash);
    for (struct str keys = STR(ID_KEYS), key; str_next(&keys, '|', &key);) {
        if (!read_text(object, key, &id, err))
            return false;
        add_persisted(arena, out, id);
    }
    return out->count > before ||
           fail(err, "the request has neither 'query' nor a persisted query's id; add one");
}

/* Makes the object that a POST would have carried. */
static bool read_parameters(struct arena *scratch, const struct target *target, yyjson_val **out,
                            struct err *err)
{
    struct json object = json_object(scratch);
    for (struct str rest = target->parameters, key, value;
         target_next_parameter(&rest, &key, &value);) {
        const char *name = arena_cstr(scratch, key);
        struct str known = strict_lookalike(key, REQUEST_KEYS);
        yyjson_val *extensions;
        if (!known.len)
            continue;
        if (!str_eq(known, key) || yyjson_mut_obj_get(object.value, name))
            return fail(err, "the URL repeats or misspells '%.*s'; write it once", STR_ARG(known));
        if (!str_eq(key, STR("extensions")) || !value.len)
            json_add_str(object, name, value);
        else if (strict_json(scratch, value, &extensions, err))
            json_add_copy(object, name, extensions);
        else
            return fail_prefix(err, "in 'extensions'");
    }
    *out = json_freeze(object);
    return true;
}

bool graphql_read_http(struct arena *arena, const struct http_head *head,
                       const struct target *target, struct str body, struct contents *out,
                       struct err *err)
{
    AUTO_ARENA struct arena scratch = {0};
    yyjson_val *root, *member;
    if (str_eq(head->method, STR("GET"))) {
        if (body.len)
            return fail(err, "a GraphQL GET cannot have a body; use POST");
        return strict_query(target, err) && read_parameters(&scratch, target, &root, err) &&
               graphql_read_object(arena, root, out, err);
    }
    if (!strict_posted_json(&scratch, head, target, REQUEST_KEYS, body, &root, err))
        return false;
    if (!yyjson_is_arr(root))
        return graphql_read_object(arena, root, out, err);
    if (!strict_batch(root, STRICT_BATCH_MAX, err))
        return false;
    size_t index, count;
    yyjson_arr_foreach(root, index, count, member)
        if (!graphql_read_object(arena, member, out, err))
            return fail_prefix(err, "in member %zu of the batch", index + 1);
    return true;
}
