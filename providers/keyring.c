#include "providers/keyring.h"

#include "base/loop.h"

enum { RETIRED_PER_PLACEHOLDER = 4, RETIRED_MAX = 64 };

#define WIRE_ARRAY(w, array, layout) \
    ((array).items = wire_array(w, (array).items, &(array).count, sizeof *(array).items, layout))

static void pair_layout(struct wire *w, void *item)
{
    struct profile_pair *pair = item;
    wire_str(w, &pair->key);
    wire_str(w, &pair->value);
}

static void provider_layout(struct wire *w, void *item)
{
    struct keyring_provider *provider = item;
    wire_str(w, &provider->name);
    WIRE_ARRAY(w, provider->env, pair_layout);
    WIRE_ARRAY(w, provider->files, pair_layout);
    wire_str(w, &provider->script);
    wire_str(w, &provider->script_file);
    wire_str(w, &provider->context);
    wire_bool(w, &provider->sign_body);
}

/* One that is left out matches anything, and one that is malformed nothing. */
static void pattern_layout(struct wire *w, struct policy_pattern *pattern,
                           enum glob_dialect dialect)
{
    wire_str(w, &pattern->text);
    if (w->out)
        return;
    struct err ignored;
    struct glob *glob = ARENA_NEW(&w->arena, struct glob);
    if (!pattern->text.len)
        pattern->glob = &glob_anything;
    else if (glob_compile(&w->arena, pattern->text, dialect, glob, &ignored))
        pattern->glob = glob;
}

static void binding_layout(struct wire *w, void *item)
{
    struct keyring_binding *binding = item;
    pattern_layout(w, &binding->host, GLOB_HOST);
    pattern_layout(w, &binding->path, GLOB_SELECTOR);
    wire_u16(w, &binding->port);
}

static void key_layout(struct wire *w, void *item)
{
    struct keyring_key *key = item;
    wire_u32(w, &key->provider);
    wire_str(w, &key->name);
    wire_str(w, &key->variable);
    wire_str(w, &key->placeholder);
    wire_str(w, &key->value);
    wire_u64(w, &key->expires_ms);
    key->auth_style = wire_enum(w, key->auth_style, AUTH_MASK_EVEN_PLAIN + 1);
    wire_str(w, &key->place);
    WIRE_ARRAY(w, key->bindings, binding_layout);
}

void keyring_layout(struct wire *w, void *message)
{
    struct keyring *keyring = message;
    WIRE_ARRAY(w, keyring->providers, provider_layout);
    WIRE_ARRAY(w, keyring->keys, key_layout);
    FOR_EACH(key, keyring->keys)
        w->failed |= key->provider >= keyring->providers.count;
}

/* What is decoded borrows from its input, so that goes into the keyring's arena first. */
static bool decode_into(struct keyring *keyring, struct str encoded, wire_layout *layout, void *out)
{
    struct str copy = arena_str(&keyring->arena, encoded);
    struct wire w = {.in = copy, .arena = keyring->arena};
    bool whole = wire_decode(&w, layout, out);
    keyring->arena = w.arena;
    return whole;
}

static bool has_binding(const struct keyring_key *key, const struct keyring_binding *wanted)
{
    FOR_EACH(binding, key->bindings)
        if (binding->port == wanted->port && str_eq(binding->host.text, wanted->host.text))
            return true;
    return false;
}

/* Is all that was known of `old` true of `key`? */
static bool stands_for(const struct keyring_key *key, const struct keyring_key *old)
{
    FOR_EACH(binding, old->bindings)
        if (!has_binding(key, binding))
            return false;
    return str_eq(key->value, old->value);
}

static bool is_worth_remembering(const struct keyring *keyring, const struct keyring_key *old)
{
    FOR_EACH(key, keyring->keys)
        if (stands_for(key, old))
            return false;
    size_t siblings = 0;
    FOR_EACH(key, keyring->retired)
        siblings += str_eq(key->placeholder, old->placeholder);
    return keyring_is_live(old) && siblings < RETIRED_PER_PLACEHOLDER &&
           keyring->retired.count < RETIRED_MAX;
}

static void retire(struct keyring *keyring, struct keyring_key old)
{
    if (!is_worth_remembering(keyring, &old))
        return;
    AUTO_BUF struct buf bytes = {.secret = true};
    key_layout(&(struct wire){.out = &bytes}, &old);
    struct keyring_key *copy = (struct keyring_key *)ARENA_PUSH(
        &keyring->arena, keyring->retired.items, keyring->retired.count);
    (void)decode_into(keyring, buf_str(&bytes), key_layout, copy);
}

bool keyring_decode(struct str encoded, const struct keyring *previous, struct keyring **out,
                    struct err *err)
{
    struct keyring *keyring = NEW(struct keyring);
    if (encoded.len && !decode_into(keyring, encoded, keyring_layout, keyring)) {
        keyring_free(keyring);
        return fail(err, "the gateway's credentials cannot be read; stop and start the sandbox");
    }
    if (previous) {
        keyring->generation = previous->generation + 1;
        FOR_EACH(key, previous->keys)
            retire(keyring, *key);
        FOR_EACH(key, previous->retired)
            retire(keyring, *key);
    }
    *out = keyring;
    return true;
}

static bool append(struct keyring *all, struct str encoded)
{
    struct keyring part = {0};
    if (encoded.len && !decode_into(all, encoded, keyring_layout, &part))
        return false;
    FOR_EACH(key, part.keys) {
        struct keyring_key *copy =
            (struct keyring_key *)ARENA_PUSH(&all->arena, all->keys.items, all->keys.count);
        *copy = *key;
        copy->provider += (uint32_t)all->providers.count;
    }
    FOR_EACH(provider, part.providers)
        *(struct keyring_provider *)ARENA_PUSH(&all->arena, all->providers.items,
                                               all->providers.count) = *provider;
    return true;
}

bool keyring_join(struct buf *out, struct str first, struct str second)
{
    struct keyring all = {0};
    bool sound = append(&all, first) && append(&all, second);
    if (sound)
        keyring_layout(&(struct wire){.out = out}, &all);
    arena_wipe(&all.arena);
    return sound;
}

void keyring_free(struct keyring *keyring)
{
    if (keyring)
        arena_wipe(&keyring->arena);
    free(keyring);
}

const struct keyring_key *keyring_find(const struct keyring *keyring, struct str placeholder)
{
    FOR_EACH(key, keyring->keys)
        if (str_eq(key->placeholder, placeholder))
            return key;
    return NULL;
}

static bool matches(const struct policy_pattern *pattern, struct str text)
{
    return pattern->glob && glob_match(pattern->glob, text);
}

enum keyring_reach keyring_reach(const struct keyring_key *key, const struct host *host,
                                 uint16_t port, struct str path)
{
    enum keyring_reach reach = KEY_UNBOUND;
    FOR_EACH(binding, key->bindings) {
        if ((binding->port && binding->port != port) || !matches(&binding->host, host_str(host)) ||
            (path.len && !matches(&binding->path, path)))
            continue;
        if (str_eq(binding->host.text, host_str(host)))
            return KEY_BOUND_BY_NAME;
        reach = KEY_BOUND_BY_WILDCARD;
    }
    return reach;
}

bool keyring_covers(const struct keyring *keyring, const struct host *host, uint16_t port)
{
    FOR_EACH(key, keyring->keys)
        if (keyring_reach(key, host, port, STR("")))
            return true;
    return false;
}

bool keyring_is_live(const struct keyring_key *key)
{
    return key->value.len && (!key->expires_ms || clock_wall_ms() < key->expires_ms);
}
