#include "policy/print.h"

#include "base/digest.h"
#include "base/json_yaml.h"
#include "policy/load.h"

#include <bearssl.h>

static struct json json_of(struct arena *arena, const struct schema_type *type, const void *object)
{
    struct json json = json_object(arena);
    schema_write(type, object, json);
    return json;
}

void policy_json(const struct policy *policy, struct json out)
{
    schema_write(&policy_type, policy, out);
}

struct str policy_yaml(const struct policy *policy, struct arena *arena)
{
    AUTO_ARENA struct arena scratch = {0};
    AUTO_BUF struct buf text = {0};
    json_write_yaml(&text, json_freeze(json_of(&scratch, &policy_type, policy)));
    return arena_str(arena, buf_str(&text));
}

static struct str compact(struct buf *text, const struct policy *policy)
{
    AUTO_ARENA struct arena scratch = {0};
    buf_clear(text);
    json_write(text, json_of(&scratch, &policy_type, policy));
    return buf_str(text);
}

struct policy_hash policy_hash(const struct policy *policy)
{
    AUTO_BUF struct buf text = {0};
    struct policy_hash hash;
    memcpy(hash.text, digest_hex(compact(&text, policy)).text, sizeof hash.text);
    return hash;
}

struct policy_hasher {
    br_sha256_context sha; /* of all that comes before the last rule */
    size_t opening;        /* the length of all that comes before the first */
};

/* The rules are followed by the middlewares and the overrides alone. */
static struct policy_hasher *start_hasher(const struct policy *policy)
{
    struct policy_hasher *hasher = NEW(struct policy_hasher);
    AUTO_BUF struct buf text = {0};
    struct policy start = *policy;
    start.middlewares.count = 0;
    start.overrides.at.line = 0;
    start.rules.count--;
    struct str all = compact(&text, &start);
    br_sha256_init(&hasher->sha);
    br_sha256_update(&hasher->sha, all.ptr, all.len - strlen("}}"));
    br_sha256_update(&hasher->sha, ",", 1);
    start.rules.count = 0;
    hasher->opening = compact(&text, &start).len - strlen("}") + strlen(",\"network_policies\":{");
    return hasher;
}

struct policy_hash policy_hash_variant(const struct policy *policy, struct policy_hasher **shared)
{
    if (policy->rules.count < 2)
        return policy_hash(policy);
    *shared = *shared ?: start_hasher(policy);
    struct policy end = *policy;
    end.rules.items += end.rules.count - 1;
    end.rules.count = 1;
    AUTO_BUF struct buf text = {0};
    struct str rest = str_skip(compact(&text, &end), (*shared)->opening);
    br_sha256_context sha = (*shared)->sha;
    struct digest digest;
    br_sha256_update(&sha, rest.ptr, rest.len);
    br_sha256_out(&sha, digest.bytes);
    buf_clear(&text);
    buf_add_hex(&text, digest.bytes, sizeof digest.bytes);
    struct policy_hash hash;
    memcpy(hash.text, buf_cstr(&text), sizeof hash.text);
    return hash;
}

bool policy_parts_equal(const struct schema_type *type, const void *a, const void *b)
{
    AUTO_ARENA struct arena scratch = {0};
    return yyjson_mut_equals(json_of(&scratch, type, a).value, json_of(&scratch, type, b).value);
}

bool policy_has_middleware(const struct policy *policy, const struct policy_middleware *wanted)
{
    FOR_EACH(m, policy->middlewares)
        if (policy_parts_equal(middleware_map_type.item, m, wanted))
            return true;
    return false;
}
