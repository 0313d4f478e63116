/* Under srt the workload inherits everything, but for credentials and the way to the network. */
#include "cli/srt/setup.h"

#include "base/map.h"
#include "base/msg_network.h"
#include "net/company.h"
#include "supervisor/environment.h"

#include <unistd.h>

#define PROXY_VARIABLES \
    "HTTP_PROXY|http_proxy|HTTPS_PROXY|https_proxy|ALL_PROXY|all_proxy|GRPC_PROXY|grpc_proxy|" \
    "DOCKER_HTTP_PROXY|DOCKER_HTTPS_PROXY"
#define PORT_VARIABLES \
    "CLOUDSDK_PROXY_PORT|CLAUDE_CODE_HOST_HTTP_PROXY_PORT|CLAUDE_CODE_HOST_SOCKS_PROXY_PORT"
#define TRUST_VARIABLES \
    "SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|CURL_CA_BUNDLE|REQUESTS_CA_BUNDLE|PIP_CERT|GIT_SSL_CAINFO|" \
    "AWS_CA_BUNDLE|CARGO_HTTP_CAINFO|DENO_CERT|CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE|NIX_SSL_CERT_" \
    "FILE"
#define NOT_PROXIED "localhost,127.0.0.1,::1,169.254.0.0/16,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
/* The first is set by the supervisor; the rest are about the host's tmux and the host's proxy. */
#define LEFT_OUT "PATH|TMUX|TMUX_PANE|CLOUDSDK_PROXY_USERNAME|CLOUDSDK_PROXY_PASSWORD"
/* What this process and the supervisor go on needing, beside company_variables. */
#define OURS "HOME|ULTARI_HOME|XDG_STATE_HOME|XDG_RUNTIME_DIR|SSL_CERT_FILE|SSL_CERT_DIR"

/* The first word on each name stands. */
struct variables {
    struct arena *arena;
    struct map settled;
    const char **list;
    size_t count;
};

/* With a NULL value, they are left out. */
static void set(struct variables *v, struct str names, const char *value)
{
    for (struct str name; str_next(&names, '|', &name);) {
        if (!map_get(&v->settled, name) && value)
            *ARENA_PUSH(v->arena, v->list, v->count) =
                arena_printf(v->arena, "%.*s=%s", STR_ARG(name), value);
        map_put(&v->settled, name, v);
    }
}

static void take(struct variables *v, struct str variable)
{
    struct str name, value;
    bool has_value = str_cut(variable, '=', &name, &value);
    if (!str_has(name, '|'))
        set(v, name, has_value ? arena_cstr(v->arena, value) : NULL);
}

static void set_network(struct variables *v, const struct srt_network *network)
{
    const char *address = &CAPTURE_PROXY_URL[strlen("http://")];
    set(v, STR(PROXY_VARIABLES), CAPTURE_PROXY_URL);
    set(v, STR("NO_PROXY|no_proxy"), NOT_PROXIED);
    set(v, STR("FTP_PROXY|ftp_proxy"), arena_printf(v->arena, "socks5h://%s", address));
    set(v, STR("RSYNC_PROXY"), address);
    set(v, STR("CLOUDSDK_PROXY_TYPE"), "http");
    set(v, STR("CLOUDSDK_PROXY_ADDRESS"), "localhost");
    set(v, STR(PORT_VARIABLES), arena_printf(v->arena, "%d", CAPTURE_PROXY_PORT));
    /* A shared connection's socket is the host's. */
    set(v, STR("GIT_SSH_COMMAND"), "ssh -o ControlMaster=no -o ControlPath=none");
    if (srt_reads_tls(network))
        set(v, STR(TRUST_VARIABLES), CA_BUNDLE_FILE);
}

static void set_safe_directories(struct variables *v, const struct srt_setup *setup)
{
    struct texts folders = setup->settings.git.safe_directories;
    uint64_t count = 0;
    if (!str_to_u64(str_from(getenv("GIT_CONFIG_COUNT")), UINT16_MAX, &count))
        count = 0;
    FOR_EACH(folder, folders) {
        set(v, str_from(arena_printf(v->arena, "GIT_CONFIG_KEY_%ju", (uintmax_t)count)),
            "safe.directory");
        set(v, str_from(arena_printf(v->arena, "GIT_CONFIG_VALUE_%ju", (uintmax_t)count++)),
            folder->ptr);
    }
    if (folders.count)
        set(v, STR("GIT_CONFIG_COUNT"), arena_printf(v->arena, "%ju", (uintmax_t)count));
}

/* The supervisor reads the lower-case ones first. */
static void choose_parent_proxy(const struct srt_parent_proxy *parent)
{
    if (parent->http.len)
        setenv("http_proxy", parent->http.ptr, true);
    if (parent->https.len)
        setenv("https_proxy", parent->https.ptr, true);
    if (parent->bypass.len)
        setenv("no_proxy", parent->bypass.ptr, true);
    const char *plain = getenv("http_proxy") ?: getenv("HTTP_PROXY");
    if (plain && !getenv("HTTPS_PROXY"))
        setenv("https_proxy", plain, false);
}

/* The supervisor passes a few of its own variables on. */
static void forget_credentials(const struct srt_setup *setup)
{
    FOR_EACH(variable, setup->replaced) {
        const char *name = arena_cstr(setup->arena, str_head(*variable, str_find(*variable, '=')));
        if (str_choice(OURS, str_from(name)) < 0 && !cstr_list_has(company_variables, name))
            unsetenv(name);
    }
}

const char *const *srt_environment(const struct srt_setup *setup, const char *temporary)
{
    struct variables v = {.arena = setup->arena};
    set(&v, STR("SANDBOX_RUNTIME"), "1");
    set(&v, STR("TMPDIR"), temporary);
    /* The sandbox's own, so that one run's server is not in another's way. */
    set(&v, STR("TMUX_TMPDIR"), "/dev/shm");
    set_network(&v, &setup->settings.network);
    set_safe_directories(&v, setup);
    FOR_EACH(variable, setup->replaced)
        if (!str_has(*variable, '='))
            take(&v, *variable);
    FOR_EACH(variable, setup->replaced)
        take(&v, *variable);
    set(&v, STR(LEFT_OUT), NULL);
    for (char **each = environ; *each; each++)
        take(&v, str_from(*each));
    *ARENA_PUSH(v.arena, v.list, v.count) = NULL;
    map_free(&v.settled);
    forget_credentials(setup);
    choose_parent_proxy(&setup->settings.network.parent);
    return v.list;
}
