#include "drivers/image/registry.h"

#include "base/encode.h"
#include "base/json.h"
#include "drivers/image/login.h"
#include "net/url.h"
#include "policy/address.h"

#define HUB_HOST "registry-1.docker.io"
#define MANIFEST_TYPES \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, " \
    "application/vnd.docker.distribution.manifest.v2+json"

enum { MOST_REDIRECTS = 8 };

struct exchange {
    struct registry *registry;
    const char *url;
    struct str authorization, accept, form; /* each may be empty */
    struct registry_sink *sink;             /* for the body of a 200; may be NULL */
    struct err *err;

    bool answered, failed;
    unsigned status;
    struct str location, challenge, body;
};

static bool may_dial(const struct address *address, bool encrypted)
{
    enum address_class class = address_classify(address);
    return class == ADDRESS_LOOPBACK || (encrypted && class <= ADDRESS_PRIVATE);
}

static bool names_loopback(const char *origin)
{
    struct url url;
    struct address address;
    struct err ignored;
    return url_parse(str_from(origin), &url, &ignored) &&
           (str_eq(url.host, STR("localhost")) ||
            (address_parse(url.host, &address) && address_classify(&address) == ADDRESS_LOOPBACK));
}

bool registry_open(struct registry *out, const struct reference *reference, struct err *err)
{
    *out = (struct registry){.reference = reference};
    if (!loop_init(&out->loop, err))
        return false;
    bool hub = strcmp(reference->registry, REFERENCE_HUB) == 0;
    out->origin = arena_printf(&out->arena, "https://%s", hub ? HUB_HOST : reference->registry);
    out->may_be_plain = names_loopback(out->origin);
    out->client = http_client_new(&out->loop);
    return true;
}

void registry_close(struct registry *registry)
{
    if (!registry->client)
        return;
    loop_drain(&registry->loop);
    http_client_free(registry->client);
    loop_free(&registry->loop);
    arena_wipe(&registry->arena);
}

/* One request */

static bool on_piece(void *owner, struct str piece, struct err *err)
{
    struct exchange *x = owner;
    x->answered = true;
    return x->sink->take(x->sink, piece, err);
}

static void on_done(void *owner, const struct http_client_response *response, const char *error)
{
    struct exchange *x = owner;
    struct arena *arena = &x->registry->arena;
    loop_stop(&x->registry->loop);
    x->failed = !response;
    if (!response) {
        err_set(x->err, "%s", error);
        return;
    }
    x->answered = true;
    x->status = response->status;
    x->body = arena_str(arena, response->body);
    x->location = x->challenge = STR("");
    for (size_t i = 0; i < response->field_count; i++) {
        const struct http_field *field = &response->fields[i];
        if (str_eq_nocase(field->name, STR("location")))
            x->location = arena_str(arena, field->value);
        if (str_eq_nocase(field->name, STR("www-authenticate")) &&
            !str_eq_nocase(str_head(x->challenge, 6), STR("bearer")))
            x->challenge = arena_str(arena, field->value);
    }
}

static bool send_once(struct exchange *x)
{
    struct http_field fields[3];
    size_t count = 0;
    if (x->authorization.len)
        fields[count++] = (struct http_field){STR("Authorization"), x->authorization};
    if (x->accept.len)
        fields[count++] = (struct http_field){STR("Accept"), x->accept};
    if (x->form.len)
        fields[count++] =
            (struct http_field){STR("Content-Type"), STR("application/x-www-form-urlencoded")};
    loop_step(&x->registry->loop, 0); /* its clock stood still while a layer was unpacked */
    http_client_start(x->registry->client,
                      &(struct http_client_request){.method = x->form.len ? STR("POST") : STR(""),
                                                    .url = str_from(x->url),
                                                    .fields = fields,
                                                    .field_count = count,
                                                    .body = x->form,
                                                    .may_dial = may_dial,
                                                    .stream = x->sink ? on_piece : NULL},
                      on_done, x);
    loop_run(&x->registry->loop);
    return !x->failed;
}

static bool same_origin(const struct url *a, const struct url *b)
{
    return a->encrypted == b->encrypted && str_eq_nocase(a->host, b->host) && a->port == b->port;
}

/* Another server neither gets the credential, nor may ask for it. */
static bool send_following(struct exchange *x)
{
    bool at_home = true;
    for (unsigned redirects = 0; send_once(x); redirects++) {
        if (!at_home)
            x->challenge = STR("");
        if (x->status / 100 != 3 || !x->location.len || x->form.len)
            return true;
        if (redirects == MOST_REDIRECTS)
            return fail(x->err, "the registry redirects without end; tell its operator");
        struct url from, to;
        if (!url_parse(str_from(x->url), &from, x->err))
            return false;
        x->url = url_join(&x->registry->arena, &from, x->location);
        if (!url_parse(str_from(x->url), &to, x->err))
            return fail_prefix(x->err, "cannot follow the registry's redirect");
        if (from.encrypted && !to.encrypted)
            return fail(x->err, "the registry redirects from https to http; tell its operator");
        at_home = at_home && same_origin(&from, &to);
        if (!at_home)
            x->authorization = STR("");
    }
    return false;
}

static bool refused(struct exchange *x)
{
    struct registry *r = x->registry;
    const char *host = r->reference->registry, *said = "";
    yyjson_val *body;
    if (json_parse(&r->arena, x->body, &body, x->err))
        said = json_get_text(yyjson_arr_get_first(yyjson_obj_get(body, "errors")), "message");
    const char *answer = arena_printf(&r->arena, "%u%s%.200s", x->status, *said ? " " : "", said);
    if (x->status == 404)
        return fail(x->err, "%s does not have it (%s); check the name and tag", host, answer);
    if (x->status != 401 && x->status != 403)
        return fail(x->err, "%s answered %s; try again later", host, answer);
    return fail(x->err, "%s refuses %s (%s); check the name, or run 'docker login %s'", host,
                r->has_login ? "the saved login" : "it without a login", answer, host);
}

/* Logging in */

struct str registry_challenge_parameter(struct arena *arena, struct str challenge, struct str name)
{
    struct str rest = str_skip(challenge, http_token_length(challenge)), key;
    while (str_cut(rest, '=', &key, &rest)) {
        AUTO_BUF struct buf value = {0};
        rest = str_trim(rest);
        bool quoted = str_consume(&rest, STR("\""));
        for (; rest.len && rest.ptr[0] != (quoted ? '"' : ','); rest = str_skip(rest, 1)) {
            if (quoted && rest.len > 1 && rest.ptr[0] == '\\')
                rest = str_skip(rest, 1);
            buf_add_char(&value, rest.ptr[0]);
        }
        if (str_eq_nocase(str_trim(key), name))
            return arena_str(arena, str_trim(buf_str(&value)));
        rest = str_skip(rest, str_find(rest, ',') + 1);
    }
    return STR("");
}

static struct str basic_authorization(struct arena *arena, const struct login *login)
{
    AUTO_BUF struct buf value = {.secret = true};
    buf_add(&value, STR("Basic "));
    base64_encode(&value, login->basic);
    return login->basic.len ? arena_str(arena, buf_str(&value)) : STR("");
}

static void add_parameter(struct buf *query, const char *name, struct str value)
{
    if (!value.len)
        return;
    buf_printf(query, "%s%s=", query->len ? "&" : "", name);
    percent_encode(query, value);
}

static bool fetch_token(struct registry *r, struct str challenge, const struct login *login,
                        struct err *err)
{
    struct arena *arena = &r->arena;
    struct str realm = registry_challenge_parameter(arena, challenge, STR("realm"));
    struct url service;
    if (!url_parse(realm, &service, err))
        return fail_prefix(err, "the registry names no usable token service");
    if (!service.encrypted && str_starts(str_from(r->origin), STR("https")))
        return fail(err, "the registry's token service is plain http; tell its operator");

    AUTO_BUF struct buf query = {.secret = true};
    add_parameter(&query, "service",
                  registry_challenge_parameter(arena, challenge, STR("service")));
    add_parameter(&query, "scope",
                  str_from(arena_printf(arena, "repository:%s:pull", r->reference->repository)));
    struct exchange x = {.registry = r, .url = realm.ptr, .err = err};
    if (login->refresh_token.len) {
        buf_add(&query, STR("&grant_type=refresh_token&client_id=ultari"));
        add_parameter(&query, "refresh_token", login->refresh_token);
        x.form = buf_str(&query);
    } else {
        x.url =
            arena_printf(arena, "%s%c%s", x.url, service.query.len ? '&' : '?', buf_cstr(&query));
        x.authorization = basic_authorization(arena, login);
    }
    yyjson_val *grant;
    if (!send_following(&x) || (x.status != 200 && !refused(&x)))
        return false;
    if (!json_parse(arena, x.body, &grant, err))
        return fail_prefix(err, "the registry's token service");
    const char *token = json_get_text(grant, "token");
    token = *token ? token : json_get_text(grant, "access_token");
    r->authorization = str_from(arena_printf(arena, "Bearer %s", token));
    return *token || fail(err, "the registry's token service gave no token; tell its operator");
}

static bool log_in(struct registry *r, struct str challenge, struct err *err)
{
    struct login login;
    if (!login_find(&r->arena, r->reference->registry, &login, err))
        return false;
    r->has_login = login.basic.len || login.refresh_token.len;
    struct str scheme = str_head(challenge, http_token_length(challenge));
    if (str_eq_nocase(scheme, STR("bearer")))
        return fetch_token(r, challenge, &login, err);
    if (str_eq_nocase(scheme, STR("basic")))
        r->authorization = basic_authorization(&r->arena, &login);
    return true;
}

/* Fetching */

static bool send_to_registry(struct exchange *x, const char *path)
{
    struct registry *r = x->registry;
    x->url = arena_printf(&r->arena, "%s%s", r->origin, path);
    x->authorization = r->authorization;
    return send_following(x);
}

/* A registry on loopback seldom has TLS. If it has, and that failed, the first error tells more. */
static bool send_plainly(struct exchange *x, const char *path)
{
    struct registry *r = x->registry;
    struct err first = *x->err;
    r->origin = arena_printf(&r->arena, "http://%s", r->reference->registry);
    bool sent = send_to_registry(x, path);
    if (sent ? x->status != 400 : x->answered)
        return sent;
    *x->err = first;
    return false;
}

bool registry_get(struct registry *r, bool manifest, const char *version,
                  struct registry_sink *sink, struct err *err)
{
    const char *path = arena_printf(&r->arena, "/v2/%s/%s/%s", r->reference->repository,
                                    manifest ? "manifests" : "blobs", version);
    struct exchange x = {.registry = r, .sink = sink, .err = err};
    if (manifest)
        x.accept = STR(MANIFEST_TYPES);
    if (!send_to_registry(&x, path) && (x.answered || !r->may_be_plain || !send_plainly(&x, path)))
        return false;
    r->may_be_plain = false;
    /* At any request, since a token may expire during a long pull. */
    if (x.status == 401 && x.challenge.len &&
        (!log_in(r, x.challenge, err) || !send_to_registry(&x, path)))
        return false;
    return x.status == 200 || refused(&x);
}
