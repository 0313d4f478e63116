#include "drivers/image/login.h"

#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "drivers/image/config.h"
#include "drivers/image/reference.h"

#include <errno.h>

#define HUB_SERVER "https://index.docker.io/v1/"

/* A key may be a URL. */
static yyjson_val *find_entry(yyjson_val *entries, const char *registry)
{
    yyjson_val *key, *value;
    size_t i, count;
    yyjson_obj_foreach(entries, i, count, key, value) {
        struct str host = json_str(key);
        if (str_consume(&host, STR("https://")) || str_consume(&host, STR("http://")))
            host = str_head(host, str_find(host, '/'));
        if (str_eq(host, STR("index." REFERENCE_HUB)))
            host = STR(REFERENCE_HUB);
        if (str_eq_nocase(host, str_from(registry)))
            return value;
    }
    return NULL;
}

static struct str join(struct arena *arena, const char *user, const char *password)
{
    return *password ? str_from(arena_printf(arena, "%s:%s", user, password)) : STR("");
}

/* A helper also fails when it merely has nothing, and then the pull goes on without a login. */
static void ask_helper(struct arena *arena, const char *helper, const char *registry,
                       struct login *out)
{
    char *argv[] = {arena_printf(arena, "docker-credential-%s", helper), "get", NULL};
    const char *server = strcmp(registry, REFERENCE_HUB) == 0 ? HUB_SERVER : registry;
    AUTO_BUF struct buf said = {.secret = true};
    yyjson_val *answer;
    struct err ignored;
    if (!str_consists_of(str_from(helper), "-_.") ||
        !subprocess_run(argv, str_from(server), IMAGE_TEXT_MAX, &said) ||
        !json_parse(arena, buf_str(&said), &answer, &ignored))
        return;
    const char *user = json_get_text(answer, "Username"), *secret = json_get_text(answer, "Secret");
    if (strcmp(user, "<token>") == 0)
        out->refresh_token = str_from(secret);
    else
        out->basic = join(arena, user, secret);
}

static bool has_login(const struct login *login)
{
    return login->basic.len || login->refresh_token.len;
}

static bool read_logins(struct arena *arena, const char *path, const char *registry,
                        struct login *out, struct err *err)
{
    AUTO_BUF struct buf text = {.secret = true}, pair = {.secret = true};
    yyjson_val *config;
    if (!file_read(path, IMAGE_TEXT_MAX, &text, err))
        return errno == ENOENT || errno == ENOTDIR;
    if (!str_trim(buf_str(&text)).len)
        return true;
    if (!json_parse(arena, buf_str(&text), &config, err))
        return fail_prefix(err, "cannot read the logins in %s", path);

    const char *helper =
        yyjson_get_str(find_entry(yyjson_obj_get(config, "credHelpers"), registry));
    helper = helper ? helper : json_get_text(config, "credsStore");
    if (*helper)
        ask_helper(arena, helper, registry, out);
    if (has_login(out))
        return true;
    yyjson_val *entry = find_entry(yyjson_obj_get(config, "auths"), registry);
    if (!base64_decode(&pair, str_trim(str_from(json_get_text(entry, "auth")))))
        return fail(err, "the login for %s in %s is not base64; log in again", registry, path);
    out->refresh_token = str_from(json_get_text(entry, "identitytoken"));
    out->basic =
        pair.len ? arena_str(arena, buf_str(&pair))
                 : join(arena, json_get_text(entry, "username"), json_get_text(entry, "password"));
    return true;
}

static const char *beneath(struct arena *arena, const char *folder, const char *rest)
{
    return folder && *folder ? arena_printf(arena, "%s%s", folder, rest) : NULL;
}

bool login_find(struct arena *arena, const char *registry, struct login *out, struct err *err)
{
    const char *docker = beneath(arena, getenv("DOCKER_CONFIG"), "/config.json");
    const char *const files[] = {
        beneath(arena, getenv("REGISTRY_AUTH_FILE"), ""),
        docker ? docker : beneath(arena, paths_user_home(), "/.docker/config.json"),
        beneath(arena, getenv("XDG_RUNTIME_DIR"), "/containers/auth.json"),
    };
    *out = (struct login){0};
    for (size_t i = 0; i < ARRAY_LEN(files) && !has_login(out); i++)
        if (files[i] && !read_logins(arena, files[i], registry, out, err))
            return false;
    return true;
}
