#include "cli/srt/disguise.h"

#include "base/encode.h"
#include "base/random.h"
#include "policy/files.h"
#include "policy/srt/pattern.h"
#include "providers/placeholder.h"

#define PLAIN_SHAPE STR("fake_value_" PROFILE_TOKEN_MARK)
#define ANY_JWT STR("(eyJ[A-Za-z0-9_-]+\\.[A-Za-z0-9_-]+\\.[A-Za-z0-9_-]+)")
#define FAKE_HEADER STR("{\"alg\":\"HS256\",\"typ\":\"JWT\"}")
#define FAKE_CLAIMS STR("{\"sub\":\"fake_value\",\"exp\":9999999999}")

enum { KEYS_MAX = 256 };

static struct str add_key(const struct disguise *how, struct str value, struct str shape)
{
    struct keyring *keyring = how->keyring;
    char seed[32];
    AUTO_BUF struct buf placeholder = {0};
    random_fill(seed, sizeof seed);
    placeholder_make(&placeholder, (struct str){seed, sizeof seed}, STR("mask"), shape);
    struct keyring_key *key =
        (struct keyring_key *)ARENA_PUSH(&keyring->arena, keyring->keys.items, keyring->keys.count);
    *key = how->model;
    key->value = arena_str(&keyring->arena, value);
    return key->placeholder = arena_str(&keyring->arena, buf_str(&placeholder));
}

/* NULL unless it is JSON in base64. */
static yyjson_val *decode_part(struct arena *arena, struct str part)
{
    AUTO_BUF struct buf text = {.secret = true};
    yyjson_val *value;
    struct err ignored;
    return base64_decode(&text, part) && json_parse(arena, buf_str(&text), &value, &ignored) ? value
                                                                                             : NULL;
}

/* False if it has none of the listed claims as text. */
static bool mask_claims(const struct disguise *how, yyjson_val *claims, struct buf *out)
{
    struct json masked = json_object(&how->keyring->arena);
    bool found = false;
    yyjson_obj_iter members = yyjson_obj_iter_with(claims);
    for (yyjson_val *name; (name = yyjson_obj_iter_next(&members));) {
        yyjson_val *value = yyjson_obj_iter_get_val(name);
        bool listed = yyjson_is_str(value) && texts_have(how->entry->claims, json_str(name));
        if (listed)
            json_add_str(masked, json_str(name).ptr, add_key(how, json_str(value), PLAIN_SHAPE));
        else
            json_add_copy(masked, json_str(name).ptr, value);
        found |= listed;
    }
    json_write(out, masked);
    return found;
}

/* The mark stands for the signature, so that a client can still read the claims. Empty if the text
 * is no token. */
static struct str mask_token(const struct disguise *how, struct str token)
{
    struct arena *arena = &how->keyring->arena;
    struct str header, payload, signature;
    if (!str_cut(token, '.', &header, &payload) || !str_cut(payload, '.', &payload, &signature) ||
        str_has(signature, '.') || !yyjson_obj_get(decode_part(arena, header), "alg"))
        return STR("");
    AUTO_BUF struct buf shape = {0};
    AUTO_BUF struct buf masked = {0};
    yyjson_val *claims = decode_part(arena, payload);
    if (!claims)
        return STR("");
    bool keeps_claims = how->entry->claims.count && mask_claims(how, claims, &masked);
    if (keeps_claims)
        buf_add(&shape, header);
    else
        base64url_encode(&shape, FAKE_HEADER);
    buf_add_char(&shape, '.');
    base64url_encode(&shape, keeps_claims ? buf_str(&masked) : FAKE_CLAIMS);
    buf_add(&shape, STR("." PROFILE_TOKEN_MARK));
    return add_key(how, token, str_from(buf_cstr(&shape)));
}

static struct str mask_secret(const struct disguise *how, struct str secret)
{
    return how->entry->decode ? mask_token(how, secret) : add_key(how, secret, PLAIN_SHAPE);
}

/* Of the keys from `first` on, the longest whose value starts the text. */
static const struct keyring_key *key_at(const struct keyring *keyring, size_t first,
                                        struct str text)
{
    const struct keyring_key *best = NULL;
    for (const struct keyring_key *key = keyring->keys.items + first; first < keyring->keys.count;
         first++, key++)
        if (key->value.len && key->value.ptr[0] == text.ptr[0] && str_starts(text, key->value) &&
            (!best || key->value.len > best->value.len))
            best = key;
    return best;
}

struct span {
    struct str secret, stand_in;
};

struct spans {
    struct span *items;
    size_t count;
    size_t first_key;
};

static bool find_spans(const struct disguise *how, struct str text, struct spans *spans,
                       struct err *err)
{
    AUTO_PATTERN struct pattern pattern = {0};
    if (!pattern_prepare(&pattern, how->entry->extract.len ? how->entry->extract : ANY_JWT, err))
        return false;
    struct str secret;
    for (size_t offset = 0; pattern_next(&pattern, text, &offset, &secret);) {
        if (!secret.ptr)
            return fail(
                err,
                "'extract' matched without its first group; make the group part of every match");
        if (!secret.len)
            continue;
        const struct keyring_key *known = key_at(how->keyring, spans->first_key, secret);
        struct str stand_in =
            known && known->value.len == secret.len ? known->placeholder : mask_secret(how, secret);
        if (how->keyring->keys.count > KEYS_MAX)
            return fail(err, "there are more than %d secrets to mask; narrow 'extract', or deny it",
                        KEYS_MAX);
        if (stand_in.len)
            *ARENA_PUSH(&how->keyring->arena, spans->items, spans->count) =
                (struct span){secret, stand_in};
    }
    return true;
}

static void add_between(const struct disguise *how, const struct spans *spans, struct str text,
                        struct buf *out)
{
    while (how->entry->duplicates && text.len) {
        const struct keyring_key *key = key_at(how->keyring, spans->first_key, text);
        buf_add(out, key ? key->placeholder : str_head(text, 1));
        text = str_skip(text, key ? key->value.len : 1);
    }
    buf_add(out, text);
}

bool disguise_text(const struct disguise *how, struct str text, bool is_file, const char **out,
                   struct err *err)
{
    struct arena *arena = &how->keyring->arena;
    struct spans spans = {.first_key = how->keyring->keys.count};
    if (how->entry->decode ? is_file : how->entry->extract.len > 0) {
        if (!find_spans(how, text, &spans, err))
            return false;
    } else {
        /* A file's last line break is no part of its secret, and cannot go in a header. */
        struct span whole = {str_trim(text), STR("")};
        whole.stand_in = whole.secret.len ? mask_secret(how, whole.secret) : whole.secret;
        if (whole.stand_in.len)
            *ARENA_PUSH(arena, spans.items, spans.count) = whole;
    }
    AUTO_BUF struct buf masked = {.secret = true};
    size_t done = 0;
    FOR_EACH(span, spans) {
        size_t start = (size_t)(span->secret.ptr - text.ptr);
        add_between(how, &spans, str_skip(str_head(text, start), done), &masked);
        buf_add(&masked, span->stand_in);
        done = start + span->secret.len;
    }
    add_between(how, &spans, str_skip(text, done), &masked);
    *out = spans.count || !str_trim(text).len ? arena_cstr(arena, buf_str(&masked)) : NULL;
    return true;
}
