#include "supervisor/environment.h"

#include "base/msg_network.h"

#include <unistd.h>

#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"
/* A server that listens everywhere tells its user to open 0.0.0.0. */
#define INSIDE "localhost,127.0.0.1,::1,0.0.0.0"

static const char *const inherited_prefixes[] = {
    "TERM=",
    "COLORTERM=",
    "NO_COLOR=",
    "FORCE_COLOR=",
    "LANG=",
    "LANGUAGE=",
    "TZ=",
    "GIT_AUTHOR_NAME=",
    "GIT_AUTHOR_EMAIL=",
    "GIT_COMMITTER_NAME=",
    "GIT_COMMITTER_EMAIL=",
};

/* These name the host's files, so they mean nothing on an image. */
static const char *const host_prefixes[] = {"PATH=", "SHELL="};

/* LC_ is a prefix that people also use to carry their own values through ssh. */
static const char *const locale_categories[] = {
    "ALL=",      "ADDRESS=", "COLLATE=", "CTYPE=", "IDENTIFICATION=", "MEASUREMENT=", "MESSAGES=",
    "MONETARY=", "NAME=",    "NUMERIC=", "PAPER=", "TELEPHONE=",      "TIME=",
};

static const char *const fixed[] = {
    "OPENSHELL_SANDBOX=1",
    "HTTPS_PROXY=" CAPTURE_PROXY_URL,
    "https_proxy=" CAPTURE_PROXY_URL,
    "HTTP_PROXY=" CAPTURE_PROXY_URL,
    "http_proxy=" CAPTURE_PROXY_URL,
    "NO_PROXY=" INSIDE,
    "no_proxy=" INSIDE,
    "SSL_CERT_FILE=" CA_BUNDLE_FILE,
    "CURL_CA_BUNDLE=" CA_BUNDLE_FILE,
    "REQUESTS_CA_BUNDLE=" CA_BUNDLE_FILE,
    "GIT_SSL_CAINFO=" CA_BUNDLE_FILE,
    "AWS_CA_BUNDLE=" CA_BUNDLE_FILE,
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" CA_BUNDLE_FILE,
    "NODE_EXTRA_CA_CERTS=" CA_FILE,
    "DENO_CERT=" CA_FILE,
};

static bool starts_with_any(struct str text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (str_starts(text, str_from(prefixes[i])))
            return true;
    return false;
}

static bool is_inherited(bool on_image, struct str variable)
{
    if (starts_with_any(variable, host_prefixes, ARRAY_LEN(host_prefixes)))
        return !on_image;
    if (str_consume(&variable, STR("LC_")))
        return starts_with_any(variable, locale_categories, ARRAY_LEN(locale_categories));
    return starts_with_any(variable, inherited_prefixes, ARRAY_LEN(inherited_prefixes));
}

const char *const *environment_inherit(bool on_image, struct arena *arena)
{
    const char **list = NULL;
    size_t count = 0;
    for (char **each = environ; *each; each++)
        if (is_inherited(on_image, str_from(*each)))
            *ARENA_PUSH(arena, list, count) = arena_cstr(arena, str_from(*each));
    if (on_image || !getenv("PATH"))
        *ARENA_PUSH(arena, list, count) = "PATH=" USUAL_PATH;
    *ARENA_PUSH(arena, list, count) = NULL;
    return list;
}

const char *const *environment_for(const struct spec *spec, const char *const *inherited,
                                   const char *const *own, struct arena *arena)
{
    const char **list = NULL;
    size_t count = 0;
    for (; *inherited; inherited++)
        *ARENA_PUSH(arena, list, count) = *inherited;
    for (const char *const *each = spec->image_env; each && *each; each++)
        *ARENA_PUSH(arena, list, count) = *each;
    for (size_t i = 0; i < count; i++)
        if (str_starts(str_from(list[i]), STR("PATH=")))
            list[i] = arena_printf(arena, "%s:" SPEC_TOOLS, list[i]);
    for (size_t i = 0; i < spec->variable_count; i++)
        *ARENA_PUSH(arena, list, count) = spec->variables[i];
    for (size_t i = 0; i < spec->entry_count; i++)
        if (strcmp(spec->entries[i].path, GIT_CONFIG_FILE) == 0)
            *ARENA_PUSH(arena, list, count) = "GIT_CONFIG_SYSTEM=" GIT_CONFIG_FILE;
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        *ARENA_PUSH(arena, list, count) = fixed[i];
    if (spec->review) /* a layer on a subfolder is a file system of its own */
        *ARENA_PUSH(arena, list, count) = "GIT_DISCOVERY_ACROSS_FILESYSTEM=1";
    *ARENA_PUSH(arena, list, count) = arena_printf(arena, "HOME=%s", spec->home);
    *ARENA_PUSH(arena, list, count) = arena_printf(arena, "USER=%s", spec->user);
    *ARENA_PUSH(arena, list, count) = arena_printf(arena, "LOGNAME=%s", spec->user);
    for (; own && *own; own++)
        *ARENA_PUSH(arena, list, count) = *own;
    *ARENA_PUSH(arena, list, count) = NULL;
    return list;
}

const char *environment_search_path(const char *const *own)
{
    const char *path = getenv("PATH");
    for (; own && *own; own++)
        if (str_starts(str_from(*own), STR("PATH=")))
            path = *own + strlen("PATH=");
    return path ? path : USUAL_PATH;
}

void environment_wipe(void)
{
    for (char **each = environ; *each; each++)
        explicit_bzero(*each, strlen(*each));
    clearenv();
}
