#include "cli/launch/launch.h"

#include "base/file.h"
#include "base/msg_link.h"
#include "base/paths.h"
#include "base/unix_socket.h"
#include "cli/launch/driver.h"
#include "cli/launch/git_identity.h"
#include "cli/launch/settings.h"
#include "cli/launch/sibling.h"
#include "gateway/labels.h"
#include "policy/print.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOCK_WAIT_MS = 5000, LOCK_PAUSE_US = 1000 };

void launch_free(struct launch *launch)
{
    supervisor_release(&launch->supervisor);
    api_close(&launch->api);
    policy_release(launch->policy);
}

const char *launch_absolute(struct arena *arena, const char *path, struct err *err)
{
    char here[PATH_MAX];
    if (path[0] == '/')
        return arena_cstr(arena, str_from(path));
    if (getcwd(here, sizeof here))
        return arena_printf(arena, "%s%s%s", here, path[0] ? "/" : "", path);
    err_set(err, "the current directory is gone or out of reach; change to one that exists");
    return NULL;
}

/* Flags */

static bool read_env(struct launch *launch, struct args *args, struct err *err)
{
    const char **env = (const char **)args_values(args, "env");
    for (size_t i = 0; env[i]; i++) {
        struct err why;
        if (!sandbox_check_variable(env[i], &why))
            return fail(err, "--env %s", why.text);
        /* The supervisor keeps this command line, where every user of the machine can read it. */
        char *value = strchr(env[i], '=') + 1;
        env[i] = arena_cstr(&args->arena, str_from(env[i]));
        memset(value, '*', strlen(value));
    }
    launch->spec.env = env;
    return true;
}

static bool read_labels(struct launch *launch, struct args *args, struct err *err)
{
    struct json labels = json_add_object(launch->request, "labels");
    for (const char *const *label = args_values(args, "label"); *label; label++) {
        struct str key, value;
        if (!str_cut(str_from(*label), '=', &key, &value))
            return fail(err, "--label takes KEY=VALUE, not '%.80s'", *label);
        if (!label_check(key, value, err))
            return false;
        json_add_str(labels, arena_cstr(&args->arena, key), value);
    }
    return true;
}

static bool read_policy(struct launch *launch, struct args *args, struct err *err)
{
    const char *file;
    if (!launch_policy_base(args, launch->project, &launch->policy, &file, err))
        return false;
    launch->policy_given = file != NULL;
    if (!file)
        return true;
    launch->spec.policy_file = launch_absolute(&args->arena, file, err);
    return launch->spec.policy_file && policy_check_enforceable(launch->policy, err);
}

static bool meet_needs(struct launch *launch, struct policy_needs *needs, struct err *err)
{
    struct arena *arena = launch->api.arena;
    /* The later one counts. */
    for (const char *const *given = launch->spec.env; needs->env && *given; given++)
        policy_need(arena, &needs->env, *given);
    launch->spec.env = needs->env ?: launch->spec.env;
    launch->spec.home_files = needs->home_files;
    launch->spec.preset_files = needs->read_only_files;
    for (const char **file = needs->read_only_files; file && *file; file++)
        if (!(*file = launch_absolute(arena, *file, err)))
            return false;
    return true;
}

/* Last, since an image may have brought the policy that the flags add to. */
static bool finish_policy(struct launch *launch, struct args *args, struct err *err)
{
    struct policy_edit edit = policy_edit_begin(&args->arena, launch->policy);
    const struct policy *result;
    grant_mirror_settings(args, &edit);
    if (!launch_policy_edit(args, &edit, &result, err))
        return false;
    bool changed = result != NULL;
    if (changed) {
        policy_release(launch->policy);
        launch->policy = result;
    }
    if (!meet_needs(launch, &edit.needs, err) || !grant_paths(args, &launch->policy, &changed, err))
        return false;
    launch->policy_given |= changed;
    if (launch->policy_given)
        json_add_str(launch->request, "policy", policy_yaml(launch->policy, &args->arena));
    return true;
}

int launch_read_flags(struct launch *launch, struct args *args, struct err *err)
{
    launch->api.arena = &args->arena;
    launch->request = json_object(&args->arena);
    launch->trace_files = args_has(args, "trace-files");
    json_add_text(launch->request, "name", args_value(args, "name"));
    json_add_text(launch->request, "approval_mode", args_value(args, "approval-mode"));
    json_add_text(launch->request, "launcher", "client");
    launch->spec.host_env = sibling_host_env(&args->arena);
    launch->spec.toolchains = launch->toolchains;
    if (!read_env(launch, args, err) || !read_labels(launch, args, err))
        return EXIT_USAGE;
    return read_policy(launch, args, err) && launch_add_providers(launch, args, err) &&
                   launch_choose_driver(launch, args, err) && finish_policy(launch, args, err)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

/* The gateway */

bool launch_register(struct launch *launch, const struct sandbox_spec *spec, struct err *err)
{
    sandbox_spec_write(spec, launch->request);
    return api_send(&launch->api, "POST", "/v1/sandboxes", launch->request, err);
}

bool launch_receive(struct launch *launch, yyjson_val **ticket, struct err *err)
{
    *ticket = NULL;
    if (!api_receive(&launch->api, err))
        return false;
    if (launch->api.reply)
        return true;
    if (!api_next(&launch->api, err))
        return false;
    *ticket = launch->api.reply;
    return *ticket || fail(err, "the gateway sent no ticket; try again");
}

/* The supervisor */

bool launch_fork(struct launch *launch, bool watched, struct err *err)
{
    const struct sandbox_spec *spec = &launch->spec;
    const struct driver *driver = launch_open_driver(launch, err);
    if (!driver)
        return false;
    /* What is built ahead may be thrown away, and in a cluster that costs others too. */
    if (driver_is_remote(driver) && !launch->name)
        return true;
    struct supervisor_config config = {
        .driver = driver,
        .image = spec->image ? &launch->image : NULL,
        .settings = launch->settings,
        .policy = launch->policy,
        .policy_file = spec->policy_file,
        .image_file = spec->image && spec->image[0] == '/' ? spec->image : NULL,
        .preset_files = spec->preset_files,
        .home_files = spec->home_files,
        .workdir = spec->workdir,
        .home = launch->home,
        .toolchains = launch->toolchains,
        .review = launch->review,
        .env = spec->env,
        .limits = {spec->cpu_millis, spec->memory_bytes},
        .trace_files = launch->trace_files,
        .extras = launch->extras,
        .main = MAIN_OF_CLIENT,
        .needs_launcher = launch->needs_launcher,
        .command = spec->command,
        .tty = spec->tty,
        .restart = spec->restart_policy,
    };
    if (spec->workdir)
        config.git_config = git_identity_config(launch->api.arena, spec->workdir);
    if (!spec->transient) {
        const char *folder;
        if (!paths_sandbox(launch->api.arena, launch->name, &folder, err))
            return false;
        config.storage = arena_printf(launch->api.arena, "%s/" SANDBOX_FILES, folder);
        config.main = watched ? MAIN_WATCHED : MAIN_DETACHED;
    }
    if (watched)
        (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &config.size);
    return supervisor_fork(&config, &launch->supervisor, err);
}

/* The supervisor before may still be dying, and the gateway takes the lock to look at it. */
static bool lock_folder(int folder, const char *name, struct err *err)
{
    uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS;
    while (flock(folder, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock the folder of sandbox '%s'", name);
        if (clock_monotonic_ms() > deadline)
            return fail(err, "another supervisor still holds sandbox '%s'; try again", name);
        usleep(LOCK_PAUSE_US);
    }
    return true;
}

static bool admit(struct launch *launch, yyjson_val *ticket, struct err *err)
{
    AUTO_CLOSE int folder = paths_open_sandbox(launch->name, err);
    if (folder < 0 || !lock_folder(folder, launch->name, err))
        return false;
    AUTO_CLOSE int listener = unix_listen(folder, SANDBOX_SOCKET);
    if (listener < 0)
        return fail_errno(err, "cannot make the control socket of sandbox '%s'", launch->name);
    /* The next gateway may have looked for that socket already, and will not look again. */
    if (api_is_cut_off(&launch->api))
        return fail(err, "the gateway went away while sandbox '%s' was starting; try again",
                    launch->name);
    struct settings settings =
        launch_read_settings(launch->api.arena, yyjson_obj_get(ticket, "settings"));
    supervisor_admit(
        &launch->supervisor,
        &(struct admission){.id = json_get_text(ticket, "id"),
                            .name = launch->name,
                            .token = json_get_text(ticket, "token"),
                            .policy_text = json_str(yyjson_obj_get(ticket, "policy")),
                            .json_log = settings_on(&settings, SETTING_OCSF_JSON_ENABLED),
                            .folder = folder,
                            .listener = listener});
    return true;
}

/* The gateway gives a run on a remote driver an image, and takes its work directory away. */
static void follow_remote_run(struct launch *launch, yyjson_val *spec)
{
    if (!launch->spec.workdir || *json_get_text(spec, "workdir"))
        return;
    report("the %s driver does not share this folder, so the command starts in " SPEC_SANDBOX
           "; to bring files, use 'sandbox create --upload'",
           launch->spec.driver);
    launch->spec.image = arena_cstr(launch->api.arena, str_from(json_get_text(spec, "image")));
    launch->spec.workdir = launch->home = NULL;
}

static bool fork_for_ticket(struct launch *launch, yyjson_val *ticket, bool watched,
                            struct err *err)
{
    pid_t mistaken = launch->supervisor.pid;
    supervisor_release(&launch->supervisor);
    if (mistaken)
        waitpid(mistaken, NULL, 0);
    launch->settings = launch_read_settings(launch->api.arena, yyjson_obj_get(ticket, "settings"));
    if (!launch->spec.transient) {
        struct fields spec = {.arena = launch->api.arena, .object = yyjson_obj_get(ticket, "spec")};
        launch->spec = sandbox_spec_read(&spec);
        if (!fields_check(&spec, err))
            return false;
    }
    follow_remote_run(launch, yyjson_obj_get(ticket, "spec"));
    policy_release(launch->policy);
    launch->policy = NULL;
    return policy_parse_effective("the sandbox's policy",
                                  json_str(yyjson_obj_get(ticket, "policy")), &launch->policy,
                                  err) &&
           launch_fork(launch, watched, err);
}

static bool knows_setting(const struct launch *launch, yyjson_val *ticket, enum setting setting)
{
    return launch->settings.values[setting] ||
           !*json_get_text(yyjson_obj_get(ticket, "settings"), setting_kinds[setting].key);
}

bool launch_finish(struct launch *launch, yyjson_val *ticket, bool watched, struct err *err)
{
    launch->name = arena_cstr(launch->api.arena, str_from(json_get_text(ticket, "name")));
    /* A global policy replaces the file sections too, so a fence built ahead is the wrong one. */
    bool own_policy = strcmp(json_get_text(ticket, "policy_source"), "sandbox") == 0;
    if (!own_policy && launch->policy_given)
        report("a global policy is in force, and its network rules replace this sandbox's; see "
               "'ultari policy get --global --full'");
    /* So it is if no driver was named, and the default is not the one that it was built with. */
    const char *driver = json_get_text(yyjson_obj_get(ticket, "spec"), "driver");
    bool own_driver = launch->spec.driver || strcmp(driver, driver_bwrap.name) == 0;
    launch->spec.driver = arena_cstr(launch->api.arena, str_from(driver));
    /* And if it lacks the company's CAs, or has the usual addresses for names. */
    bool built = launch->supervisor.pid && own_policy && own_driver &&
                 knows_setting(launch, ticket, SETTING_UPSTREAM_CA_FILE) &&
                 knows_setting(launch, ticket, SETTING_DNS_ADDRESS_RANGE);
    if ((!built && !fork_for_ticket(launch, ticket, watched, err)) || !admit(launch, ticket, err))
        return false;
    api_close(&launch->api);
    return true;
}
