#include "policy/print.h"

#include "base/digest.h"
#include "base/json_yaml.h"
#include "policy/load.h"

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

struct policy_hash policy_hash(const struct policy *policy)
{
    AUTO_ARENA struct arena scratch = {0};
    AUTO_BUF struct buf text = {0};
    json_write(&text, json_of(&scratch, &policy_type, policy));
    struct policy_hash hash;
    memcpy(hash.text, digest_hex(buf_str(&text)).text, sizeof hash.text);
    return hash;
}

bool policy_parts_equal(const struct schema_type *type, const void *a, const void *b)
{
    AUTO_ARENA struct arena scratch = {0};
    return yyjson_mut_equals(json_of(&scratch, type, a).value, json_of(&scratch, type, b).value);
}
