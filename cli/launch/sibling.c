#include "cli/launch/sibling.h"

#include "base/file.h"
#include "base/paths.h"
#include "cli/access/attach.h"
#include "cli/commands.h"
#include "cli/launch/launch.h"
#include "policy/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ORDER_MAX = 16 << 20, LIMIT_SECONDS = 3600 };

static void keep(struct arena *arena, const char ***list, const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    if (value)
        policy_need(arena, list, arena_printf(arena, "%s=%s", name, value));
}

const char *const *sibling_host_env(struct arena *arena)
{
    static const char *const names[] = {
        "PATH",           "LANG",           "XDG_CONFIG_HOME", "XDG_DATA_HOME",
        "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "GIT_CONFIG_GLOBAL",
        "SSL_CERT_FILE",  "SSL_CERT_DIR",
    };
    const char **list = NULL;
    policy_need(arena, &list, arena_printf(arena, "HOME=%s", paths_user_home() ?: ""));
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        keep(arena, &list, names[i]);
    for (const struct credential_place *place = credential_places; place->group; place++)
        keep(arena, &list, place->variable);
    for (const struct credential_place *place = startup_places; place->group; place++)
        keep(arena, &list, place->variable);
    return list;
}

static bool read_order(struct arena *arena, yyjson_val **order, struct sandbox_spec *spec,
                       struct err *err)
{
    AUTO_BUF struct buf text = {0};
    if (isatty(STDIN_FILENO) || !fd_read_all(STDIN_FILENO, ORDER_MAX, &text) ||
        !json_parse(arena, buf_str(&text), order, err))
        return fail(err, "this command is internal; use 'ultari rule approve'");
    struct fields fields = {.arena = arena, .object = yyjson_obj_get(*order, "spec")};
    *spec = sandbox_spec_read(&fields);
    if (!spec->workdir)
        fields_reject(&fields, "workdir", "is missing");
    return fields_check(&fields, err);
}

/* It ends with the gateway, which alone could pass its result on. */
static bool become_like_asker(const struct sandbox_spec *spec, struct err *err)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (const char *const *variable = spec->host_env; *variable; variable++)
        putenv((char *)*variable);
    umask(022);
    return (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
            chdir(spec->workdir) == 0) ||
           fail_errno(err, "cannot start in %s", spec->workdir);
}

/* Its home is empty, since the agent could have left settings in the project's. */
static int run_sibling(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    AUTO_LAUNCH struct launch launch = {.api.arena = arena, .request = json_object(arena)};
    yyjson_val *order, *ticket;
    if (!read_order(arena, &order, &launch.spec, err) || !become_like_asker(&launch.spec, err))
        return EXIT_FAILURE;
    launch.toolchains = launch.spec.toolchains;
    launch.spec.transient = true;
    launch.spec.tty = launch.spec.no_keep = false;
    launch.spec.restart_policy = RESTART_NEVER;
    launch.spec.host_env = NULL;
    json_add_text(launch.request, "launcher", "client");
    json_add_text(launch.request, "approval_mode", "manual");
    json_add_text(json_add_object(launch.request, "labels"), "sibling-of",
                  json_get_text(order, "asker"));
    json_add_copy(launch.request, "policy", yyjson_obj_get(order, "policy"));
    json_add_copy(launch.request, "providers", yyjson_obj_get(order, "providers"));
    if (!launch_register(&launch, &launch.spec, err) || !launch_receive(&launch, &ticket, err) ||
        !launch_finish(&launch, ticket, false, err))
        return EXIT_FAILURE;
    /* The gateway takes the end of our output for our exit, and the command may close its own. */
    (void)fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    int code = attach(
        fd_take(&launch.supervisor.client),
        &(struct attach_request){.argv = launch.spec.command, .timeout_seconds = LIMIT_SECONDS});
    waitpid(launch.supervisor.pid, NULL, 0);
    return code;
}

const struct command command_sandbox_sibling = {.name = "sibling", .run = run_sibling};
