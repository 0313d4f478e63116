#include "drivers/kubernetes/plugin.h"

#include "base/encode.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "base/times.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_SIZE = 16384, COMPLAINT_SHOWN = 500 };

struct outlet {
    struct plugin_run *run;
    struct watch watch;
    struct buf text;
};

struct plugin_run {
    struct loop *loop;
    const struct kube_plugin *plugin;
    plugin_done *done;
    void *owner;
    pid_t child;
    struct watch exit;
    struct outlet output, complaint;
    struct timer deadline;
    struct err err; /* for the deadline to report */
};

/* ---- What it is given, and what it gives ---- */

static const char *describe_request(struct arena *arena, const struct kubeconfig *config)
{
    struct json request = json_object(arena);
    json_add_text(request, "apiVersion", config->plugin.api_version);
    json_add_text(request, "kind", "ExecCredential");
    struct json spec = json_add_object(request, "spec");
    json_add_bool(spec, "interactive", false);
    if (config->plugin.wants_cluster) {
        struct json cluster = json_add_object(spec, "cluster");
        AUTO_BUF struct buf authority = {0};
        base64_encode(&authority, config->authority);
        json_add_text(cluster, "server", config->where.server);
        if (authority.len)
            json_add_str(cluster, "certificate-authority-data", buf_str(&authority));
        if (config->server_name)
            json_add_text(cluster, "tls-server-name", config->server_name);
        if (config->proxy_url)
            json_add_text(cluster, "proxy-url", config->proxy_url);
        json_add_copy(cluster, "config", config->plugin.cluster_extension);
    }
    return arena_printf(arena, "KUBERNETES_EXEC_INFO=%.*s",
                        STR_ARG(json_object_text(arena, json_freeze(request))));
}

static void set_variable(const char **env, const char *setting)
{
    size_t name_len = strcspn(setting, "=") + 1;
    while (*env && strncmp(*env, setting, name_len) != 0)
        env++;
    *env = setting;
}

static const char **build_env(struct arena *arena, const struct kubeconfig *config)
{
    size_t inherited = cstr_list_count((const char *const *)environ);
    const char **env =
        arena_alloc(arena, inherited + cstr_list_count(config->plugin.env) + 2, sizeof *env);
    for (size_t i = 0; i < inherited; i++)
        env[i] = environ[i];
    for (const char **each = config->plugin.env; *each; each++)
        set_variable(env, *each);
    set_variable(env, describe_request(arena, config));
    return env;
}

/* RFC 3339, which may have a fraction and an offset. */
static bool parse_moment(struct arena *arena, struct str text, uint64_t *ms)
{
    enum { WHOLE_SECONDS = sizeof "2000-01-01T00:00:00" - 1 };
    uint64_t seconds, hours = 0, minutes = 0;
    struct str zone = str_skip(text, WHOLE_SECONDS), left, right;
    if (str_consume(&zone, STR(".")))
        while (zone.len && ascii_is_digit(zone.ptr[0]))
            zone = str_skip(zone, 1);
    bool ahead = str_starts(zone, STR("+"));
    bool has_offset = (ahead || str_starts(zone, STR("-"))) &&
                      str_cut(str_skip(zone, 1), ':', &left, &right) &&
                      str_to_u64(left, 23, &hours) && str_to_u64(right, 59, &minutes);
    const char *utc = arena_printf(arena, "%.*sZ", STR_ARG(str_head(text, WHOLE_SECONDS)));
    if (!has_offset && !str_eq(zone, STR("Z")))
        return false;
    /* Go's zero time, which some plugins print for "never", is long past: so it is for kubectl. */
    bool ancient = str_compare(text, STR("1971")) < 0 && ascii_is_digit(utc[0]);
    if (!ancient && !timestamp_parse(utc, &seconds))
        return false;
    uint64_t offset = hours * 3600 + minutes * 60;
    *ms = ancient ? 1 : (ahead ? seconds - offset : seconds + offset) * 1000;
    return true;
}

bool plugin_parse(struct arena *arena, const char *api_version, struct str output,
                  struct plugin_credential *out, struct err *err)
{
    yyjson_val *answer;
    if (!json_parse(arena, output, &answer, err) ||
        strcmp(json_get_text(answer, "kind"), "ExecCredential") != 0)
        return fail(err, "did not print an ExecCredential in JSON");
    if (strcmp(json_get_text(answer, "apiVersion"), api_version) != 0)
        return fail(err, "did not answer in %s, the kubeconfig's apiVersion", api_version);
    yyjson_val *status = yyjson_obj_get(answer, "status");
    *out = (struct plugin_credential){
        .token = json_str(yyjson_obj_get(status, "token")),
        .certificate = json_str(yyjson_obj_get(status, "clientCertificateData")),
        .key = json_str(yyjson_obj_get(status, "clientKeyData")),
    };
    if (!out->certificate.len != !out->key.len || (!out->token.len && !out->key.len))
        return fail(err, "gave neither a token nor a certificate with its key");
    struct str expiry = json_str(yyjson_obj_get(status, "expirationTimestamp"));
    return !expiry.len || parse_moment(arena, expiry, &out->expires_ms) ||
           fail(err, "gave an expirationTimestamp that is not an RFC 3339 time");
}

/* ---- The process ---- */

static int reap(struct plugin_run *run)
{
    int status = -1;
    while (waitpid(run->child, &status, 0) < 0 && errno == EINTR)
        continue;
    run->child = 0;
    return status;
}

void plugin_cancel(struct plugin_run *run)
{
    if (!run)
        return;
    if (run->child) {
        kill(-run->child, SIGKILL);
        kill(run->child, SIGKILL);
        reap(run);
    }
    timer_stop(run->loop, &run->deadline);
    loop_close(run->loop, &run->exit);
    loop_close(run->loop, &run->output.watch);
    loop_close(run->loop, &run->complaint.watch);
    buf_free(&run->output.text);
    buf_free(&run->complaint.text);
    free(run);
}

/* `run->err` has what the plugin did. */
static void give_up(struct plugin_run *run)
{
    struct str said = str_trim(buf_str(&run->complaint.text));
    said = str_skip(said, said.len - size_min(said.len, COMPLAINT_SHOWN));
    struct err whole;
    err_set(&whole, "the credential plugin '%s' %s%s%.*s%s", run->plugin->command, run->err.text,
            said.len ? ": " : "", STR_ARG(said),
            run->exit.active ? "; see that 'kubectl get pods' works without asking anything" : "");
    run->done(run->owner, NULL, whole.text);
    plugin_cancel(run);
}

static void deadline_passed(struct timer *timer)
{
    give_up(CONTAINER_OF(timer, struct plugin_run, deadline));
}

/* False if there is too much. */
static bool drain(struct outlet *outlet)
{
    while (outlet->watch.active && outlet->text.len <= PLUGIN_OUTPUT_MAX) {
        ssize_t count = read(outlet->watch.fd, buf_reserve(&outlet->text, READ_SIZE), READ_SIZE);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count > 0)
            outlet->text.len += (size_t)count;
        else
            loop_close(outlet->run->loop, &outlet->watch);
    }
    return outlet->text.len <= PLUGIN_OUTPUT_MAX ||
           fail(&outlet->run->err, "printed more than %d MiB", PLUGIN_OUTPUT_MAX >> 20);
}

static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    struct outlet *outlet = CONTAINER_OF(watch, struct outlet, watch);
    if (!drain(outlet))
        give_up(outlet->run);
}

/* Not the end of its output, which an agent that it started may keep open. */
static void on_exit_of_plugin(struct watch *watch, uint32_t events)
{
    (void)events;
    struct plugin_run *run = CONTAINER_OF(watch, struct plugin_run, exit);
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct plugin_credential credential;
    int status = reap(run);
    if (!drain(&run->complaint) || !drain(&run->output) ||
        (status != 0 && !fail(&run->err, "failed")) ||
        !plugin_parse(&arena, run->plugin->api_version, buf_str(&run->output.text), &credential,
                      &run->err)) {
        give_up(run);
        return;
    }
    run->done(run->owner, &credential, NULL);
    plugin_cancel(run);
}

/* Gives the end to write to, or -1. */
static int open_outlet(struct plugin_run *run, struct outlet *outlet)
{
    int ends[2];
    *outlet = (struct outlet){run, .watch.ready = on_output, .text.secret = true};
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (!fd_set_nonblocking(ends[0]) || !loop_watch(run->loop, &outlet->watch, ends[0], EPOLLIN)) {
        fd_close(&ends[0]);
        fd_close(&ends[1]);
    }
    return ends[1];
}

/* In a session of its own, so that it asks nothing on a terminal and can be killed whole. */
static int spawn(struct plugin_run *run, const char **env, int output, int complaint)
{
    posix_spawnattr_t attr;
    subprocess_attributes(&attr, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = ENOMEM;
    if (!posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
        !posix_spawn_file_actions_adddup2(&actions, complaint, STDERR_FILENO) &&
        !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0))
        error = posix_spawnp(&run->child, run->plugin->command, &actions, &attr,
                             (char *const *)run->plugin->argv, (char *const *)env);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool launch(struct plugin_run *run, const struct kubeconfig *config)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    AUTO_CLOSE int output = open_outlet(run, &run->output);
    AUTO_CLOSE int complaint = open_outlet(run, &run->complaint);
    if (output < 0 || complaint < 0)
        return fail_errno(&run->err, "cannot be started");
    int error = spawn(run, build_env(&arena, config), output, complaint);
    const char *hint = run->plugin->install_hint;
    if (error)
        return fail(&run->err, "cannot be started: %s; %.*s", strerror(error),
                    STR_ARG(hint ? str_trim(str_from(hint)) : STR("install it, on PATH")));
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, run->child, 0);
    if (process < 0 || !loop_watch(run->loop, &run->exit, process, EPOLLIN))
        return fail_errno(&run->err, "cannot be waited for");
    fd_take(&process);
    return true;
}

struct plugin_run *plugin_start(struct loop *loop, const struct kubeconfig *config,
                                unsigned limit_ms, plugin_done *done, void *owner)
{
    struct plugin_run *run = NEW(struct plugin_run);
    run->loop = loop;
    run->plugin = &config->plugin;
    run->done = done;
    run->owner = owner;
    run->exit.ready = on_exit_of_plugin;
    run->deadline.fire = deadline_passed;
    err_set(&run->err, "did not finish in %u seconds", limit_ms / 1000);
    timer_start(loop, &run->deadline, launch(run, config) ? limit_ms : 0);
    return run;
}
