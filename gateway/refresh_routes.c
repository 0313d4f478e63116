/* /v1/providers/{provider}/refresh and /verify (docs/api.md). */
#include "gateway/attachments.h"
#include "gateway/refresh.h"
#include "providers/mint.h"

bool refresh_describe(struct request *request, const char *provider, const char *key)
{
    struct json all = json_add_array(request->reply, "credentials");
    DB_ROWS(rows, request->gateway->db,
            "SELECT key, strategy, recovery, code, error, last_ms, next_ms, expires_ms "
            "FROM refreshes JOIN credentials USING (provider, key) "
            "WHERE provider = ?1 AND (?2 IS NULL OR key = ?2) ORDER BY key",
            provider, key);
    while (db_next(&rows)) {
        struct json out = json_add_object(all, NULL);
        const char *status = db_int(&rows, 5) ? "refreshed" : "configured";
        json_add_text(out, "provider", provider);
        json_add_str(out, "credential_key", db_str(&rows, 0));
        json_add_str(out, "strategy", db_str(&rows, 1));
        json_add_text(out, "status", db_str(&rows, 2).len ? "error" : status);
        json_add_str(out, "recovery_action", db_str(&rows, 2));
        json_add_str(out, "failure_code", db_str(&rows, 3));
        json_add_str(out, "last_error", db_str(&rows, 4));
        json_add_time(out, "last_refresh_at", (uint64_t)db_int(&rows, 5));
        json_add_time(out, "next_refresh_at", (uint64_t)db_int(&rows, 6));
        json_add_time(out, "expires_at", (uint64_t)db_int(&rows, 7));
    }
    return db_finish(&rows, &request->err);
}

/* *key is NULL on the route that has none. */
static bool find_target(struct request *request, struct provider *provider, const char **key)
{
    const char *given = request_param(request, "key");
    *key = NULL;
    return request_check(request) && provider_of_request(request, provider) &&
           (!given || provider_key(provider, given, key, &request->err) || refuse_as(request, 400));
}

static bool get_status(struct request *request)
{
    struct provider provider;
    const char *key;
    return find_target(request, &provider, &key) && refresh_describe(request, provider.name, key);
}

static bool check_strategy(const struct provider *provider, const char *key, char *wanted,
                           struct err *err)
{
    enum profile_strategy declared = provider_credential(provider, key)->refresh.strategy;
    for (char *dash = wanted; (dash = strchr(dash, '-'));)
        *dash = '_';
    for (enum profile_strategy each = STRATEGY_STATIC; each <= STRATEGY_SCRIPT; each++) {
        bool is_meant =
            *wanted ? strcmp(wanted, profile_strategy_name(each)) == 0 : each == declared;
        if (!is_meant)
            continue;
        if (!refresh_supports(each))
            return fail(err,
                        "refreshing by the strategy %s is not supported; set values with 'ultari "
                        "provider update', or give the profile a Lua 'refresh' function",
                        profile_strategy_name(each));
        if (each == declared)
            return true;
    }
    if (!declared)
        return fail(err, "profile '%s' has no 'refresh' section for %s; add one", provider->type,
                    key);
    return fail(err, "profile '%s' refreshes %s by %s, not by '%.80s'; leave the strategy out",
                provider->type, key, profile_strategy_name(declared), wanted);
}

/* A value that is known to be good for a while is left until it is due. */
static bool keep_current(struct request *request, const struct provider *provider, const char *key,
                         const char *expiry)
{
    struct db *db = request->gateway->db;
    uint64_t margin_ms = provider_credential(provider, key)->refresh.refresh_before.ms;
    return (provider_store_expiry(db, provider, key, str_from(expiry), &request->err) ||
            refuse_as(request, 400)) &&
           db_run(db, &request->err,
                  "UPDATE refreshes SET next_ms = max(next_ms, (SELECT expires_ms - ?3 FROM "
                  "credentials WHERE provider = ?1 AND key = ?2)) WHERE provider = ?1 AND key = ?2",
                  provider->name, key, margin_ms);
}

static bool configure(struct request *request)
{
    struct gateway *gateway = request->gateway;
    struct err *err = &request->err;
    char *strategy = arena_cstr(&request->arena, str_from(fields_text(&request->body, "strategy")));
    yyjson_val *material = fields_text_map(&request->body, "material");
    const char *expiry = fields_text(&request->body, "expires_at"), *key;
    struct provider provider;
    if (!find_target(request, &provider, &key))
        return false;
    if (!check_strategy(&provider, key, strategy, err) ||
        !mint_check_material(&provider_credential(&provider, key)->refresh, material, err))
        return refuse_as(request, 400);
    DB_TRANSACTION(change, gateway->db, DB_DURABLE);
    if (!refresh_configure(gateway, &provider, key, material, err) ||
        !attachments_check_users(gateway, provider.name, err))
        return refuse_as(request, 409);
    if ((expiry && !keep_current(request, &provider, key, expiry)) || !secrets_commit(&change, err))
        return false;
    refresh_review(gateway);
    attachments_announce(gateway, provider.name, "gateway configured a refresh", NULL);
    return refresh_describe(request, provider.name, key);
}

static bool rotate(struct request *request)
{
    struct provider provider;
    const char *key;
    if (!find_target(request, &provider, &key))
        return false;
    bool configured;
    if (!db_exists(request->gateway->db, &configured, &request->err,
                   "SELECT 1 FROM refreshes WHERE provider = ? AND key = ?", provider.name, key))
        return false;
    if (!configured)
        return refuse(request, 404,
                      "%s of provider '%s' has no refresh; see 'ultari provider refresh configure'",
                      key, provider.name);
    refresh_rotate(request, provider.name, key);
    return true;
}

static bool delete_refresh(struct request *request)
{
    struct db *db = request->gateway->db;
    struct provider provider;
    const char *key;
    if (!find_target(request, &provider, &key))
        return false;
    DB_TRANSACTION(change, db, DB_DURABLE);
    if (!db_run(db, &request->err, "DELETE FROM refreshes WHERE provider = ? AND key = ?",
                provider.name, key))
        return false;
    json_add_bool(request->reply, "deleted", db_changes(db));
    if (!secrets_commit(&change, &request->err))
        return false;
    refresh_review(request->gateway);
    return true;
}

/* Verifying */

struct verification {
    struct request *request;
    struct provider provider;
    struct profile_run *run;
};

static void on_verified(void *owner, yyjson_val *value, const char *error)
{
    (void)value;
    struct request *request = ((struct verification *)owner)->request;
    json_add_bool(request->reply, "verified", !error);
    json_add_text(request->reply, "error", error);
    request_finish(request, true);
}

static void on_verifier_gone(void *owner)
{
    profile_call_cancel(((struct verification *)owner)->run);
}

static bool verify(struct request *request)
{
    struct verification *self = ARENA_NEW(&request->arena, struct verification);
    const struct profile *profile = &self->provider.profile;
    if (!request_check(request) || !provider_of_request(request, &self->provider))
        return false;
    if (!profile_has(profile, PROFILE_VERIFY))
        return refuse(request, 409, "profile '%s' has no 'verify' function; add one in Lua",
                      self->provider.type);
    self->request = request;
    self->run = refresh_call(request->gateway, &request->arena, &self->provider, PROFILE_VERIFY,
                             profile_context(&request->arena, profile, self->provider.config),
                             on_verified, self, &request->err);
    if (!self->run)
        return refuse_as(request, 409);
    request_defer(request, on_verifier_gone, self);
    return true;
}

const struct feature feature_refresh = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/providers/{provider}/refresh", get_status},
            {"GET", "/v1/providers/{provider}/refresh/{key}", get_status},
            {"PUT", "/v1/providers/{provider}/refresh/{key}", configure},
            {"DELETE", "/v1/providers/{provider}/refresh/{key}", delete_refresh},
            {"POST", "/v1/providers/{provider}/refresh/{key}/rotate", rotate},
            {"POST", "/v1/providers/{provider}/verify", verify},
            {0},
        },
    .start = refresh_start,
    .stop = refresh_stop,
};
