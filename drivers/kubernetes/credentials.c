#include "drivers/kubernetes/credentials.h"

#include "base/encode.h"
#include "base/file.h"

enum { FILE_MAX = 1 << 20, EXPIRY_MARGIN_MS = 10000 };

void credentials_free(struct credentials *credentials)
{
    plugin_cancel(credentials->run);
    arena_wipe(&credentials->reloaded);
    buf_free(&credentials->token);
    buf_free(&credentials->identity);
}

static bool adopt(struct credentials *self, const struct plugin_credential *given, struct err *err)
{
    self->token.secret = self->identity.secret = true;
    buf_clear(&self->token);
    buf_add(&self->token, str_trim(given->token));
    if (!http_is_text(buf_str(&self->token)))
        return fail(err, "the cluster's token has a line break or control character; remove it");
    struct str current = buf_str(&self->identity);
    if (str_consume(&current, given->certificate) && str_eq(current, given->key))
        return true;
    if (!tls_client_identify(self->tls, given->certificate, given->key, err))
        return false;
    buf_clear(&self->identity);
    buf_add(&self->identity, given->certificate);
    buf_add(&self->identity, given->key);
    return true;
}

static bool read_or(const char *path, struct str written, struct buf *out, struct err *err)
{
    if (path && file_read(path, FILE_MAX, out, err))
        return true;
    buf_clear(out);
    buf_add(out, written);
    return !path || written.len;
}

static bool read_written(struct credentials *self, struct err *err)
{
    const struct kubeconfig *config = &self->config;
    AUTO_BUF struct buf token = {.secret = true}, certificate = {0}, key = {.secret = true};
    if (read_or(config->token_file, str_from(config->token), &token, err) &&
        read_or(config->certificate_file, config->certificate, &certificate, err) &&
        read_or(config->key_file, config->key, &key, err) &&
        adopt(self,
              &(struct plugin_credential){buf_str(&token), buf_str(&certificate), buf_str(&key), 0},
              err))
        return true;
    struct err cause = *err;
    return !config->where.files[0] ? false
                                   : fail(err, "%s; check the user of the context '%s' in %s",
                                          cause.text, config->where.context, config->where.files);
}

static void on_plugin_done(void *owner, const struct plugin_credential *given, const char *error)
{
    struct credentials *self = owner;
    struct err err;
    self->run = NULL;
    self->generation++;
    if (given && !adopt(self, given, &err)) {
        err_prefix(&err, "from the credential plugin '%s'", self->config.plugin.command);
        error = err.text;
    }
    self->from_plugin = !error;
    self->expires_ms = given ? given->expires_ms : 0;
    while (self->waiters.first) {
        struct credentials_waiter *waiter =
            LIST_ITEM(self->waiters.first, struct credentials_waiter, link);
        list_remove(&self->waiters, &waiter->link);
        waiter->ready(waiter, error);
    }
}

void credentials_await(struct credentials *self, struct credentials_waiter *waiter)
{
    struct err err;
    if (!self->config.plugin.command) {
        waiter->ready(waiter, read_written(self, &err) ? NULL : err.text);
    } else if (self->from_plugin &&
               (!self->expires_ms || clock_wall_ms() + EXPIRY_MARGIN_MS < self->expires_ms)) {
        waiter->ready(waiter, NULL);
    } else {
        list_append(&self->waiters, &waiter->link);
        if (!self->run)
            self->run =
                plugin_start(self->loop, &self->config, PLUGIN_LIMIT_MS, on_plugin_done, self);
    }
}

void credentials_cancel(struct credentials *self, struct credentials_waiter *waiter)
{
    list_remove(&self->waiters, &waiter->link);
}

/* A sandbox can outlive many a sign-in. */
void credentials_rejected(struct credentials *self, unsigned generation)
{
    if (generation != self->generation || self->run)
        return;
    self->generation++;
    self->from_plugin = false;
    if (!self->where.server)
        self->where = self->config.where;
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct kubeconfig config;
    if (!kubeconfig_reload(&arena, &self->where, &config, &(struct err){""}))
        return;
    struct arena outdated = self->reloaded;
    self->config = config;
    self->reloaded = arena;
    arena = outdated;
}

struct field_list {
    struct arena *arena;
    struct http_field *items;
    size_t count;
};

static void add(struct field_list *list, const char *name, struct str value)
{
    *ARENA_PUSH(list->arena, list->items, list->count) = (struct http_field){str_from(name), value};
}

static void add_each(struct field_list *list, const char *name, yyjson_val *values)
{
    yyjson_arr_iter each = yyjson_arr_iter_with(values);
    for (yyjson_val *value; (value = yyjson_arr_iter_next(&each));)
        add(list, name, json_str(value));
}

void credentials_add_fields(const struct credentials *self, struct arena *arena,
                            struct http_field **fields, size_t *count)
{
    const struct kubeconfig *config = &self->config;
    struct field_list list = {arena, *fields, *count};
    if (self->token.len)
        add(&list, "Authorization",
            str_from(arena_printf(arena, "Bearer %.*s", STR_ARG(buf_str(&self->token)))));
    if (config->as_user)
        add(&list, "Impersonate-User", str_from(config->as_user));
    if (config->as_uid)
        add(&list, "Impersonate-Uid", str_from(config->as_uid));
    add_each(&list, "Impersonate-Group", config->as_groups);
    yyjson_obj_iter each = yyjson_obj_iter_with(config->as_extra);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&each));) {
        AUTO_BUF struct buf name = {0};
        buf_add(&name, STR("Impersonate-Extra-"));
        percent_encode(&name, json_str(key));
        add_each(&list, arena_cstr(arena, buf_str(&name)), yyjson_obj_iter_get_val(key));
    }
    *fields = list.items;
    *count = list.count;
}
