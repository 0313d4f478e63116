#include "gateway/refresh.h"

#include "base/file.h"
#include "gateway/attachments.h"
#include "providers/mint.h"

#include <sys/timerfd.h>

enum {
    RETRY_MS = 60 * 1000,
    FIRST_RETRY_MS =
        5000, /* with no value left: after a suspend, the network may be a moment late */
    SAVE_AGAIN_MS = 1000,
    CLOCK_SLACK_MS = 10 * 1000, /* a smaller step back is only a correction */
    FIX_CONFIGURATION_MS = 3600 * 1000,
};

#define CHANGED_MEANWHILE "it was changed meanwhile"

/* One credential being minted. */
struct mint {
    struct list_link link;
    struct gateway *gateway;
    struct arena arena;
    const char *name, *key;
    struct str sealed; /* the material as stored, which tells this configuration from a later one */
    bool failed_before;
    uint64_t started_ms;
    struct provider provider;
    const struct profile_refresh *refresh;
    yyjson_val *material;
    struct http_client_call *call;
    struct profile_run *run;
    struct list waiters;
    struct minted unsaved; /* if it has material, the store has yet to take it */
    struct timer save_again;
};

struct waiter {
    struct list_link link;
    struct mint *mint;
    struct request *request;
};

static struct list mints;
static struct http_client *client;
/* On the wall clock, which goes on through a suspend as a token's life does. It also rings
 * when the clock is set. */
static struct watch alarm_clock;
static struct gateway *alarm_owner;

bool refresh_supports(enum profile_strategy strategy)
{
    return strategy == STRATEGY_OAUTH2_REFRESH_TOKEN ||
           strategy == STRATEGY_OAUTH2_CLIENT_CREDENTIALS || strategy == STRATEGY_SCRIPT;
}

/* The store */

static bool seal_material(struct gateway *gateway, struct arena *arena, const char *provider,
                          const char *key, yyjson_val *material, struct str *sealed,
                          struct err *err)
{
    return secret_seal(gateway, arena, (struct secret_name){SECRET_MATERIAL, provider, key},
                       json_object_text(arena, material), sealed, err);
}

static bool reserve(struct db *db, const char *provider, const char *key, struct err *err)
{
    return db_run(db, err, "INSERT OR IGNORE INTO credentials VALUES (?, ?, x'', 0)", provider,
                  key);
}

bool refresh_configure(struct gateway *gateway, const struct provider *provider, const char *key,
                       yyjson_val *material, struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct str sealed;
    return seal_material(gateway, &arena, provider->name, key, material, &sealed, err) &&
           reserve(gateway->db, provider->name, key, err) &&
           db_run(gateway->db, err,
                  "REPLACE INTO refreshes (provider, key, strategy, sealed, next_ms) "
                  "VALUES (?, ?, ?, ?, ?)",
                  provider->name, key,
                  profile_strategy_name(provider_credential(provider, key)->refresh.strategy),
                  db_blob(sealed), clock_wall_ms());
}

bool refresh_begin(struct gateway *gateway, const struct provider *provider, struct err *err)
{
    FOR_EACH(credential, provider->profile.credentials) {
        const struct provider_value *given = provider_value_for(provider, credential);
        const char *key = given ? given->key : profile_credential_key(credential, STR(""));
        struct err lack;
        bool runs = credential->refresh.strategy == STRATEGY_SCRIPT &&
                    mint_check_material(&credential->refresh, NULL, &lack);
        if (runs ? !refresh_configure(gateway, provider, key, NULL, err)
                 : credential->required && !reserve(gateway->db, provider->name, key, err))
            return false;
    }
    return true;
}

bool refresh_reschedule(struct gateway *gateway, const struct provider *provider, struct err *err)
{
    FOR_EACH(value, provider->values) {
        const struct profile_credential *credential = provider_credential(provider, value->key);
        if (!credential)
            continue;
        /* A function mints from the other values and the config, which may be what changed. */
        bool now = credential->refresh.strategy == STRATEGY_SCRIPT;
        int64_t due = (int64_t)value->expires_ms - (int64_t)credential->refresh.refresh_before.ms;
        if ((now || value->expires_ms) &&
            !db_run(gateway->db, err,
                    "UPDATE refreshes SET next_ms = min(next_ms, max(?, ?)) "
                    "WHERE provider = ? AND key = ?",
                    now ? 0 : due, clock_wall_ms(), provider->name, value->key))
            return false;
    }
    return true;
}

/* The end of a mint */

static bool lacks_value(const struct mint *mint)
{
    const struct provider_value *value = provider_value(&mint->provider, mint->key);
    return !value || !value->sealed.len ||
           (value->expires_ms && value->expires_ms <= clock_wall_ms());
}

/* A function mints from the provider's config and other values. */
static bool is_outdated(struct mint *mint)
{
    AUTO_ARENA struct arena arena = {0};
    struct provider now;
    struct err ignored;
    return mint->refresh && mint->refresh->strategy == STRATEGY_SCRIPT &&
           (!provider_find(mint->gateway->db, &arena, mint->name, &now, &ignored) ||
            now.resource_version != mint->provider.resource_version);
}

/* 0 for never. */
static uint64_t next_attempt(struct mint *mint, const struct minted *result)
{
    if (is_outdated(mint))
        return clock_wall_ms();
    switch (result->recovery) {
    case MINT_DONE:
        return mint->started_ms +
               mint_renewal_ms(mint->refresh, mint_lifetime_ms(mint->refresh, result->lifetime_ms));
    case MINT_RETRY:
        return clock_wall_ms() +
               (lacks_value(mint) && !mint->failed_before ? FIRST_RETRY_MS : RETRY_MS);
    case MINT_FIX_CONFIGURATION:
        return clock_wall_ms() + FIX_CONFIGURATION_MS;
    case MINT_REAUTHORIZE:
        break;
    }
    return 0;
}

/* One commit, so that a token is never in use unless the refresh token that came with it is kept.
 */
static bool record(struct mint *mint, const struct minted *result, struct err *err)
{
    static const char *const recoveries[] = {"", "retry", "fix_configuration", "reauthorize"};
    struct gateway *gateway = mint->gateway;
    bool done = result->recovery == MINT_DONE;
    struct str sealed = mint->sealed;
    uint64_t now = clock_wall_ms();
    AUTO_SECRET_ARENA struct arena arena = {0};
    DB_TRANSACTION(change, gateway->db, DB_DURABLE);
    if (result->material &&
        !seal_material(gateway, &arena, mint->name, mint->key,
                       json_merge_texts(&arena, mint->material, result->material), &sealed, err))
        return false;
    return (!done || provider_store_value(gateway, &mint->provider, mint->key, result->value,
                                          mint->started_ms +
                                              mint_lifetime_ms(mint->refresh, result->lifetime_ms),
                                          true, err)) &&
           db_run(
               gateway->db, err,
               "UPDATE refreshes SET sealed = ?, recovery = ?, code = ?, error = ?, next_ms = ?, "
               "last_ms = min(max(last_ms, ?), ?) WHERE provider = ? AND key = ?",
               db_blob(sealed), recoveries[result->recovery], done ? "" : result->code,
               done ? "" : result->error, next_attempt(mint, result), done ? now : 0, now,
               mint->name, mint->key) &&
           secrets_commit(&change, err);
}

static void forget_waiter(void *owner)
{
    struct waiter *waiter = owner;
    list_remove(&waiter->mint->waiters, &waiter->link);
}

/* `failure` is NULL if there is a new value. */
static void announce(struct mint *mint, const char *failure)
{
    attachments_announce(mint->gateway, mint->name,
                         failure ? "gateway could not refresh a key" : "gateway refreshed a key",
                         failure);
    LIST_EACH(waiter, &mint->waiters, struct waiter, link) {
        struct request *request = waiter->request;
        forget_waiter(waiter);
        request_finish(request, failure ? refuse(request, 502, "cannot refresh %s of '%s': %s",
                                                 mint->key, mint->name, failure)
                                        : refresh_describe(request, mint->name, mint->key));
    }
}

static void end(struct mint *mint, const char *failure)
{
    list_remove(&mints, &mint->link);
    http_client_cancel(mint->call);
    profile_call_cancel(mint->run);
    timer_stop(&mint->gateway->loop, &mint->save_again);
    announce(mint, failure);
    arena_wipe(&mint->arena);
    free(mint);
}

static void set_alarm(uint64_t wall_ms)
{
    struct itimerspec when = {
        .it_value = {(time_t)(wall_ms / 1000), (long)(wall_ms % 1000) * 1000000}};
    if (alarm_clock.active)
        timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL);
}

static void conclude(struct mint *mint, struct minted result);

static void on_save_again(struct timer *timer)
{
    struct mint *mint = CONTAINER_OF(timer, struct mint, save_again);
    conclude(mint, mint->unsaved);
}

/* The old material may be spent, so the new is kept until it is saved or the gateway stops. */
static void keep_unsaved(struct mint *mint, struct minted result, const char *failure)
{
    if (!mint->unsaved.material || mint->waiters.count)
        announce(mint, failure);
    if (!mint->unsaved.material) {
        /* A function's answer lasts only for its callback. */
        struct json copy = json_object(&mint->arena);
        json_add_copy(copy, "material", result.material);
        result.material = yyjson_obj_get(json_freeze(copy), "material");
        result.value = arena_str(&mint->arena, result.value);
        mint->unsaved = result;
    }
    mint->save_again.fire = on_save_again;
    timer_start(&mint->gateway->loop, &mint->save_again, SAVE_AGAIN_MS);
}

/* Is its material still what the store has? */
static bool check_current(const struct mint *mint, bool *current, struct err *err)
{
    return db_exists(mint->gateway->db, current, err, "SELECT 1 FROM refreshes WHERE sealed = ?",
                     db_blob(mint->sealed));
}

static void conclude(struct mint *mint, struct minted result)
{
    struct err err;
    bool current = true;
    bool recorded = check_current(mint, &current, &err) && current && record(mint, &result, &err);
    if (!current) {
        end(mint, CHANGED_MEANWHILE);
        set_alarm(clock_wall_ms());
        return;
    }
    if (!recorded && !mint->unsaved.material)
        report("cannot refresh %s of '%s': %s", mint->key, mint->name, err.text);
    if (!recorded && result.material && alarm_clock.active) {
        keep_unsaved(mint, result, err.text);
        return;
    }
    end(mint, recorded ? result.error : err.text);
    /* What could not be recorded is still due. */
    set_alarm(clock_wall_ms() + (recorded ? 0 : RETRY_MS));
}

static void on_oauth_answer(void *owner, const struct http_client_response *response,
                            const char *error)
{
    struct mint *mint = owner;
    mint->call = NULL;
    conclude(mint, response
                       ? oauth_read(&mint->arena, mint->refresh, response->status, response->body)
                       : (struct minted){MINT_RETRY, "unreachable", .error = error});
}

static void on_script_answer(void *owner, yyjson_val *value, const char *error)
{
    struct mint *mint = owner;
    mint->run = NULL;
    uint64_t seconds = size_min((uint64_t)json_get_int(value, "expires_in"), UINT32_MAX);
    conclude(mint, error ? (struct minted){MINT_RETRY, "script_failed", .error = error}
                         : (struct minted){.value = json_str(yyjson_obj_get(value, "value")),
                                           .lifetime_ms = seconds * 1000,
                                           .material = yyjson_obj_get(value, "material")});
}

/* The start of a mint */

static void ask_server(struct mint *mint)
{
    static const struct http_field fields[] = {
        {STR_INIT("Content-Type"), STR_INIT("application/x-www-form-urlencoded")},
        {STR_INIT("Accept"), STR_INIT("application/json")},
    };
    AUTO_BUF struct buf form = {.secret = true};
    oauth_form(&form, mint->refresh, mint->material);
    const struct http_client_request request = {
        .method = STR("POST"),
        .url = oauth_url(&mint->arena, mint->refresh, mint->material),
        .fields = fields,
        .field_count = ARRAY_LEN(fields),
        .body = buf_str(&form),
        .may_dial = profile_may_dial,
    };
    mint->call = http_client_start(client, &request, on_oauth_answer, mint);
}

struct profile_run *refresh_call(struct gateway *gateway, struct arena *arena,
                                 const struct provider *provider, enum profile_function function,
                                 struct json context, profile_done *done, void *owner,
                                 struct err *err)
{
    AUTO_CLOSE int host = -1;
    if (!provider_add_secrets(gateway, arena, provider, context, err) ||
        !script_host_start(&host, err))
        return NULL;
    const struct profile_call call = {&provider->profile, function, .context = context};
    return profile_call_start(&gateway->loop, host, client, &call, done, owner);
}

static bool ask_script(struct mint *mint, const struct profile_credential *credential,
                       struct err *err)
{
    const struct provider *provider = &mint->provider;
    struct json context = profile_context(&mint->arena, &provider->profile, provider->config);
    json_add_str(context, "credential", credential->name);
    json_add_copy(context, "material", mint->material);
    mint->run = refresh_call(mint->gateway, &mint->arena, provider, PROFILE_REFRESH, context,
                             on_script_answer, mint, err);
    return mint->run != NULL;
}

static bool ask(struct mint *mint, const char *strategy, struct err *err)
{
    struct str text;
    if (!provider_load(mint->gateway, &mint->arena, mint->name, &mint->provider, err) ||
        !secret_open(mint->gateway, &mint->arena,
                     (struct secret_name){SECRET_MATERIAL, mint->name, mint->key}, mint->sealed,
                     &text, err) ||
        !json_parse(&mint->arena, text, &mint->material, err))
        return false;
    const struct profile_credential *credential = provider_credential(&mint->provider, mint->key);
    if (!credential || strcmp(profile_strategy_name(credential->refresh.strategy), strategy) != 0)
        return fail(err, "its profile no longer refreshes it by %s; configure it again", strategy);
    mint->refresh = &credential->refresh;
    if (mint->refresh->strategy == STRATEGY_SCRIPT)
        return ask_script(mint, credential, err);
    ask_server(mint);
    return true;
}

static struct mint *under_way(const char *provider, const char *key)
{
    LIST_EACH(mint, &mints, struct mint, link)
        if (strcmp(mint->name, provider) == 0 && strcmp(mint->key, key) == 0)
            return mint;
    return NULL;
}

static struct mint *mint_new(struct gateway *gateway, const char *provider, const char *key)
{
    struct mint *mint = NEW(struct mint);
    *mint = (struct mint){.gateway = gateway, .started_ms = clock_wall_ms()};
    mint->name = arena_cstr(&mint->arena, str_from(provider));
    mint->key = arena_cstr(&mint->arena, str_from(key));
    list_append(&mints, &mint->link);
    return mint;
}

static void launch(struct mint *mint)
{
    struct err err;
    DB_ROWS(rows, mint->gateway->db,
            "SELECT sealed, strategy, recovery FROM refreshes WHERE provider = ? AND key = ?",
            mint->name, mint->key);
    if (!db_next(&rows)) {
        bool absent = db_finish(&rows, &err);
        end(mint, absent ? "it has no refresh; see 'ultari provider refresh configure'" : err.text);
        if (!absent)
            set_alarm(clock_wall_ms() + RETRY_MS);
        return;
    }
    mint->sealed = arena_str(&mint->arena, db_str(&rows, 0));
    mint->failed_before = db_str(&rows, 2).len;
    const char *strategy = arena_cstr(&mint->arena, db_str(&rows, 1));
    if (!db_finish(&rows, &err) || !ask(mint, strategy, &err))
        conclude(mint, (struct minted){MINT_RETRY, "not_attempted", .error = err.text});
}

void refresh_rotate(struct request *request, const char *provider, const char *key)
{
    struct mint *running = under_way(provider, key);
    struct waiter *waiter = ARENA_NEW(&request->arena, struct waiter);
    waiter->mint = running ? running : mint_new(request->gateway, provider, key);
    waiter->request = request;
    list_append(&waiter->mint->waiters, &waiter->link);
    request_defer(request, forget_waiter, waiter);
    if (!running)
        launch(waiter->mint);
}

/* Scheduling */

void refresh_review(struct gateway *gateway)
{
    struct err err;
    LIST_EACH(mint, &mints, struct mint, link) {
        /* In doubt it goes on, since it may bring the only copy of a token; conclude asks again. */
        bool current;
        if (check_current(mint, &current, &err) && !current)
            end(mint, CHANGED_MEANWHILE);
    }
    /* What was scheduled while the clock was ahead is due now: its token will not last as long. */
    uint64_t next_ms = 0, now = clock_wall_ms();
    DB_ROWS(
        rows, gateway->db,
        "SELECT provider, key, iif(last_ms > ? OR (recovery != '' AND next_ms > ?), 0, next_ms) "
        "AS due FROM refreshes WHERE next_ms > 0 ORDER BY due",
        now + CLOCK_SLACK_MS, now + CLOCK_SLACK_MS + FIX_CONFIGURATION_MS);
    while (!next_ms && db_next(&rows)) {
        if ((uint64_t)db_int(&rows, 2) > now)
            next_ms = (uint64_t)db_int(&rows, 2);
        else if (!under_way(db_text(&rows, 0), db_text(&rows, 1)))
            mint_new(gateway, db_text(&rows, 0), db_text(&rows, 1));
    }
    if (!db_finish(&rows, &err)) {
        report("cannot schedule refreshes: %s", err.text);
        next_ms = now + RETRY_MS;
    }
    set_alarm(next_ms);
    LIST_EACH(mint, &mints, struct mint, link)
        if (!mint->sealed.len)
            launch(mint);
}

static void on_alarm(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    refresh_review(alarm_owner);
}

bool refresh_holds_up(struct db *db, const char *sandbox_id)
{
    LIST_EACH(mint, &mints, struct mint, link) {
        bool attached;
        struct err ignored; /* in doubt it waits for the mint */
        if (lacks_value(mint) &&
            (!db_exists(db, &attached, &ignored,
                        "SELECT 1 FROM attachments WHERE sandbox = ? AND provider = ?", sandbox_id,
                        mint->name) ||
             attached))
            return true;
    }
    return false;
}

bool refresh_start(struct gateway *gateway, struct err *err)
{
    AUTO_CLOSE int fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    alarm_clock.ready = on_alarm;
    alarm_owner = gateway;
    if (fd < 0 || !loop_watch(&gateway->loop, &alarm_clock, fd, EPOLLIN))
        return fail_errno(err, "cannot make a timer");
    fd_take(&fd);
    client = http_client_new(&gateway->loop);
    refresh_review(gateway);
    return true;
}

/* An answer may hold the only copy of a rotated refresh token, so each is waited for. */
void refresh_stop(struct gateway *gateway)
{
    loop_close(&gateway->loop, &alarm_clock);
    while (mints.count)
        loop_step(&gateway->loop, -1);
    http_client_free(client);
}
