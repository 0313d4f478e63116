#include "supervisor/state.h"

#include "base/file.h"

static const char *const *list_variables(struct keyring *keyring)
{
    struct arena *arena = &keyring->arena;
    const char **list = NULL;
    size_t count = 0;
    FOR_EACH(provider, keyring->providers)
        FOR_EACH(pair, provider->env) {
            const char *variable = arena_printf(arena, "%s=%s", pair->key.ptr, pair->value.ptr);
            *ARENA_PUSH(arena, list, count) = variable;
        }
    *ARENA_PUSH(arena, list, count) = NULL;
    return list;
}

static void send_files(struct supervisor *s)
{
    AUTO_ARENA struct arena arena = {0};
    struct msg_files message = {0};
    FOR_EACH(provider, s->keys.keyring->providers)
        FOR_EACH(pair, provider->files)
            *ARENA_PUSH(&arena, message.files, message.count) =
                (struct setup_file){pair->key.ptr, pair->value};
    struct buf encoded = {0};
    if (message.count)
        msg_files_layout(&(struct wire){.out = &encoded}, &message);
    if (!str_eq(buf_str(&encoded), buf_str(&s->keys.files)))
        channel_send(s->network.warden, MSG_SETUP_FILES, msg_files_layout, &message);
    buf_free(&s->keys.files);
    s->keys.files = encoded;
}

void keys_replace(struct supervisor *s, const struct msg_configure *pushed)
{
    struct keys *keys = &s->keys;
    struct keyring *old = keys->keyring;
    int old_host = old ? keys->script_host : -1;
    struct err err;
    AUTO_BUF struct buf both = {.secret = true};
    struct str own = s->config->extras.keyring;
    bool joined = own.len && keyring_join(&both, pushed->keyring, own);
    if (!keyring_decode(joined ? buf_str(&both) : pushed->keyring, old, &keys->keyring, &err)) {
        supervisor_abandon(s, err.text);
        return;
    }
    keys->script_host = pushed->script_host;
    if (s->network.proxy)
        proxy_set_keys(s->network.proxy, keys->keyring, keys->script_host);
    send_files(s);
    jobs_set_provided(s->jobs, list_variables(keys->keyring));
    keyring_free(old);
    fd_close(&old_host);
}
