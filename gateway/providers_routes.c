/* /v1/providers (docs/api.md). */
#include "gateway/attachments.h"
#include "gateway/labels.h"
#include "gateway/refresh.h"

enum { LONGEST_NAME = 63 };

/* What a request sets. Both are objects by key, or NULL. */
struct values {
    yyjson_val *texts, *expiries;
};

/* Checking */

static bool check_name(struct str name, struct err *err)
{
    return (name.len && name.len <= LONGEST_NAME && ascii_is_alnum(name.ptr[0]) &&
            str_consists_of(name, "-_.")) ||
           fail(err,
                "'%.*s' is not a provider's name; use up to %d letters, digits and -_., and start "
                "with a letter or digit",
                STR_ARG(str_head(name, 80)), LONGEST_NAME);
}

static bool check_config(const struct provider *provider, struct err *err)
{
    if (yyjson_obj_size(provider->config) > PROVIDER_CONFIG_MAX)
        return fail(err, "a provider has at most %d config entries", PROVIDER_CONFIG_MAX);
    size_t i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(provider->config, i, count, key, value) {
        struct str name = json_str(key);
        if (!name.len || !str_consists_of(name, "-_"))
            return fail(err, "a config key takes only letters, digits, '-' and '_'");
        if (yyjson_obj_get(provider->config, name.ptr) != value)
            return fail(err, "the config key %s is given twice; keep one", name.ptr);
        if (profile_find_credential(&provider->profile, name))
            return fail(err, "%s is a credential, and config is not kept secret; use --credential",
                        name.ptr);
    }
    return true;
}

static bool check_value(const struct profile *profile, const char *key, struct str value,
                        struct err *err)
{
    if (!value.len)
        return fail(err, "the value of %s is empty; give one", key);
    if (value.len > PROVIDER_VALUE_BYTES_MAX)
        return fail(err, "the value of %s is longer than %d KiB", key,
                    PROVIDER_VALUE_BYTES_MAX >> 10);
    /* A script may want a key of several lines; a request's head cannot carry one. */
    return !strpbrk(value.ptr, "\r\n") || profile_has(profile, PROFILE_SIGN) ||
           profile_has(profile, PROFILE_REFRESH) ||
           fail(err, "the value of %s has several lines; give the key alone", key);
}

static bool check_complete(const struct provider *provider, struct err *err)
{
    FOR_EACH(credential, provider->profile.credentials) {
        const char *key = profile_credential_key(credential, STR(""));
        enum profile_strategy strategy = credential->refresh.strategy;
        if (credential->token_grant.kind != DOC_NULL)
            return fail(err,
                        "the credential '%s' of profile '%s' uses token_grant, which is not "
                        "supported; give it a 'refresh' section or function instead",
                        credential->name.ptr, provider->type);
        if (provider_value_for(provider, credential) || !credential->required ||
            refresh_supports(strategy))
            continue;
        if (strategy > STRATEGY_EXTERNAL)
            return fail(err,
                        "%s would be minted by the strategy %s, which is not supported; give it "
                        "with --credential %s",
                        key, profile_strategy_name(strategy), key);
        return fail(err, "profile '%s' requires %s; give --from-existing or --credential %s",
                    provider->type, key, key);
    }
    return true;
}

/* Storing */

static bool store_texts(struct request *request, const struct provider *provider, yyjson_val *texts,
                        bool aliases)
{
    struct err *err = &request->err;
    if (yyjson_obj_size(texts) > PROVIDER_VALUES_MAX)
        return refuse(request, 400, "a provider has at most %d credentials", PROVIDER_VALUES_MAX);
    size_t i, count;
    yyjson_val *given, *text;
    yyjson_obj_foreach(texts, i, count, given, text) {
        struct str value = arena_str(&request->arena, str_trim(json_str(text)));
        const char *key;
        if (!provider_key(provider, json_str(given).ptr, &key, err) ||
            !check_value(&provider->profile, key, value, err))
            return refuse_as(request, 400);
        if (yyjson_obj_get(texts, json_str(given).ptr) != text)
            return refuse(request, 400, "%s is given twice; keep one", key);
        if (!provider_store_value(request->gateway, provider, key, value, 0, aliases, err))
            return refuse_as(request, 409);
    }
    return true;
}

static bool store_expiries(struct request *request, const struct provider *provider,
                           yyjson_val *expiries)
{
    size_t i, count;
    yyjson_val *given, *time;
    yyjson_obj_foreach(expiries, i, count, given, time) {
        const char *key;
        if (!provider_key(provider, json_str(given).ptr, &key, &request->err) ||
            !provider_store_expiry(request->gateway->db, provider, key, json_str(time),
                                   &request->err))
            return refuse_as(request, 400);
    }
    return true;
}

static bool reload(struct request *request, struct provider *provider)
{
    return provider_load(request->gateway, &request->arena, provider->name, provider,
                         &request->err);
}

/* Inside the transaction. Aliases come first, so that a value given for one stands. */
static bool store(struct request *request, struct provider *provider, struct values values)
{
    struct err *err = &request->err;
    if (!provider_resolve(request->gateway, &request->arena, provider, err) ||
        !check_config(provider, err))
        return refuse_as(request, 400);
    return provider_store(request->gateway->db, provider, err) &&
           (!provider->values.count || store_texts(request, provider, values.texts, true)) &&
           store_texts(request, provider, values.texts, false) && reload(request, provider) &&
           store_expiries(request, provider, values.expiries);
}

static bool describe(struct request *request, const struct provider *provider)
{
    const struct provider_user *user;
    if (!attachments_users(request->gateway->db, &request->arena, provider->name, &user,
                           &request->err))
        return false;
    provider_describe(provider, request->reply);
    for (struct json names = json_add_array(request->reply, "sandboxes"); user->id; user++)
        json_add_text(names, NULL, user->name);
    return true;
}

static bool commit(struct request *request, struct db_transaction *change,
                   struct provider *provider)
{
    struct gateway *gateway = request->gateway;
    if (!attachments_check_users(gateway, provider->name, &request->err))
        return refuse_as(request, 409);
    if (!reload(request, provider) || !refresh_reschedule(gateway, provider, &request->err) ||
        !secrets_commit(change, &request->err))
        return false;
    refresh_review(gateway);
    attachments_announce(gateway, provider->name, "gateway updated a provider", NULL);
    return describe(request, provider);
}

static bool check_unused(struct request *request, const char *name, const char *so)
{
    const struct provider_user *user;
    return attachments_users(request->gateway->db, &request->arena, name, &user, &request->err) &&
           (!user->id ||
            refuse(request, 409,
                   "provider '%s' is attached to sandbox '%s'%s, so %s; first run 'ultari sandbox "
                   "provider detach %s %s'",
                   name, user->name, user[1].id ? " and others" : "", so, user->name, name));
}

/* Keeps the attachments, so that running an onboarding script again is a rotation. */
static bool make_way(struct request *request, const struct provider *provider, bool replace,
                     struct json reply)
{
    struct db *db = request->gateway->db;
    struct err *err = &request->err;
    struct provider old;
    if (!provider_find(db, &request->arena, provider->name, &old, err))
        return false;
    json_add_bool(reply, "replaced", old.name != NULL);
    if (!old.name)
        return true;
    if (!replace)
        return refuse(
            request, 409,
            "provider '%s' exists already; see 'ultari provider update', or add --replace",
            old.name);
    return (strcmp(old.type, provider->type) == 0 ||
            check_unused(request, old.name, "its type cannot change")) &&
           db_run(db, err, "DELETE FROM credentials WHERE provider = ?", old.name) &&
           db_run(db, err, "DELETE FROM refreshes WHERE provider = ?", old.name);
}

static struct values read_values(struct fields *body)
{
    return (struct values){.texts = fields_text_map(body, "credentials"),
                           .expiries = fields_text_map(body, "credential_expires_at")};
}

static struct provider read_record(struct fields *body)
{
    return (struct provider){.name = fields_required_text(body, "name"),
                             .type = fields_required_text(body, "type"),
                             .global_profile = fields_switch(body, "global_profile"),
                             .config = fields_text_map(body, "config"),
                             .labels = fields_text_map(body, "labels")};
}

/* Inside the transaction. */
static bool store_new(struct request *request, struct provider *provider, struct values values,
                      bool replace, struct json reply)
{
    struct err *err = &request->err;
    if (!check_name(str_from(provider->name), err) || !labels_check(provider->labels, err))
        return refuse_as(request, 400);
    return make_way(request, provider, replace, reply) && store(request, provider, values) &&
           (check_complete(provider, err) || refuse_as(request, 400)) &&
           refresh_begin(request->gateway, provider, err);
}

bool providers_stage(struct request *request, struct fields *record, struct provider *out)
{
    *out = read_record(record);
    struct values values = read_values(record);
    return (fields_check(record, &request->err) || refuse_as(request, 400)) &&
           store_new(request, out, values, true, json_object(&request->arena)) &&
           (attachments_check_users(request->gateway, out->name, &request->err) ||
            refuse_as(request, 409));
}

static bool create_provider(struct request *request)
{
    struct provider provider = read_record(&request->body);
    struct values values = read_values(&request->body);
    bool replace = fields_switch(&request->body, "replace");
    if (!request_check(request))
        return false;
    DB_TRANSACTION(change, request->gateway->db, DB_DURABLE);
    return store_new(request, &provider, values, replace, request->reply) &&
           commit(request, &change, &provider);
}

static bool update_provider(struct request *request)
{
    yyjson_val *config = fields_text_map(&request->body, "config");
    struct values values = read_values(&request->body);
    struct provider provider;
    /* The new config may be what mends its profile. */
    if (!request_check(request) || (!provider_of_request(request, &provider) && !provider.name))
        return false;
    provider.config = json_merge_texts(&request->arena, provider.config, config);
    DB_TRANSACTION(change, request->gateway->db, DB_DURABLE);
    return store(request, &provider, values) && commit(request, &change, &provider);
}

static bool delete_provider(struct request *request)
{
    struct db *db = request->gateway->db;
    const char *name = request_param(request, "provider");
    if (!request_check(request) || !check_unused(request, name, "it cannot be deleted"))
        return false;
    DB_TRANSACTION(change, db, DB_DURABLE);
    if (!db_run(db, &request->err, "DELETE FROM providers WHERE name = ?", name))
        return false;
    json_add_bool(request->reply, "deleted", db_changes(db));
    if (!secrets_commit(&change, &request->err))
        return false;
    refresh_review(request->gateway);
    return true;
}

/* Showing */

static bool get_provider(struct request *request)
{
    struct provider provider;
    if (!request_check(request) || (!provider_of_request(request, &provider) && !provider.name))
        return false;
    return describe(request, &provider);
}

static bool list_providers(struct request *request)
{
    struct page page = page_read(request, 100);
    struct str selector = str_from(fields_text(&request->query, "selector"));
    if (!request_check(request) ||
        !(labels_check_selector(selector, &request->err) || refuse_as(request, 400)))
        return false;
    struct json all = json_add_array(request->reply, "providers");
    for (struct provider provider = {.row = page.last};;) {
        AUTO_ARENA struct arena arena = {0};
        if (!provider_next(request->gateway->db, &arena, provider.row, &provider, &request->err))
            return false;
        if (provider.name && !labels_match(provider.labels, selector))
            continue;
        if (!provider.name || !page_admit(&page, provider.row))
            break;
        provider_describe(&provider, json_add_object(all, NULL));
    }
    page_finish(&page, request);
    return true;
}

const struct feature feature_providers = {
    .routes =
        (const struct route[]){
            {"POST", "/v1/providers", create_provider},
            {"GET", "/v1/providers", list_providers},
            {"GET", "/v1/providers/{provider}", get_provider},
            {"PATCH", "/v1/providers/{provider}", update_provider},
            {"DELETE", "/v1/providers/{provider}", delete_provider},
            {0},
        },
};
