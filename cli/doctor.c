/* `ultari doctor check` builds a real fence and runs a command in it, so it fails exactly where
 * `run` would, and with the same words. */
#include "cli/commands.h"

#include "base/file.h"
#include "base/msg_process.h"
#include "base/paths.h"
#include "cli/launch/settings.h"
#include "cli/output.h"
#include "drivers/driver.h"
#include "drivers/wsl.h"
#include "policy/policy.h"

#include <stdio.h>
#include <unistd.h>

enum { PATIENCE_MS = 30000 };

struct trial {
    struct loop loop;
    struct timer patience;
    struct channel *warden;
    const struct driver *driver;
    struct sandbox *box;
    struct watch reports;
    const char *directory;
    bool passed;
    struct err *err; /* the first failure */
};

static void passed(const char *what, const char *detail)
{
    printf("%-12s ok  %s\n", what, detail);
    (void)fflush(stdout);
}

static void end_trial(struct trial *trial, const char *failure)
{
    if (!trial->passed && !trial->err->text[0])
        err_set(trial->err, "%s", failure);
    loop_stop(&trial->loop);
}

static void run_command(struct trial *trial)
{
    static const char *const with_shell[] = {"/bin/sh", "-c", ": >/tmp/trial", NULL};
    static const char *const with_no_shell[] = {SPEC_EXECUTABLE, "--version", NULL};
    struct msg_spawn spawn = {
        .job = 1,
        .argv = driver_is_remote(trial->driver) ? with_no_shell : with_shell,
        .directory = trial->directory,
    };
    for (size_t i = 0; i < STDIO_COUNT; i++) {
        spawn.stdio[i].kind = STDIO_NULL;
        spawn.stdio[i].fd = -1;
    }
    for (unsigned i = 0; i < RLIM_NLIMITS; i++)
        getrlimit((__typeof__(RLIMIT_CPU))i, &spawn.limits[i]);
    channel_send(trial->warden, MSG_PROCESS_SPAWN, msg_spawn_layout, &spawn);
}

static bool on_report(struct trial *trial, struct wire *w)
{
    struct msg_report report = {0};
    if (!wire_decode(w, msg_report_layout, &report))
        return false;
    fd_close(&report.pty);
    trial->passed = report.state == JOB_EXITED && report.code == 0;
    if (msg_report_is_final(&report))
        end_trial(trial, report.state == JOB_FAILED
                             ? report.text
                             : "/bin/sh fails in the sandbox; see why with 'ultari run -- sh'");
    return true;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct trial *trial = owner;
    struct msg_setup_failed failed = {0};
    if (type == MSG_PROCESS_REPORT)
        return on_report(trial, w);
    if (type == MSG_SETUP_READY) {
        passed("Sandbox", "namespaces, mounts and the warden");
        run_command(trial);
    } else if (type == MSG_SETUP_FAILED && wire_decode(w, msg_setup_failed_layout, &failed)) {
        end_trial(trial, failed.reason);
    }
    return true;
}

static void on_lost(void *owner)
{
    end_trial(owner, "the sandbox ended without a reason; look in the kernel's log");
}

static void on_timeout(struct timer *timer)
{
    end_trial(CONTAINER_OF(timer, struct trial, patience),
              "the sandbox does not answer; look for a hung network file system");
}

static void on_condition(void *context, const char *reason, const char *message, bool overdue)
{
    (void)context;
    if (overdue)
        output_line(stdout, "%-12s --  %s", reason, message);
    (void)fflush(stdout);
}

static void on_reports(struct watch *watch, uint32_t events)
{
    (void)events;
    struct trial *trial = CONTAINER_OF(watch, struct trial, reports);
    if (!trial->driver->collect(trial->box))
        loop_unwatch(&trial->loop, watch);
}

/* Of a fence that has been started; `spec` is NULL if it is planned elsewhere. */
static bool try_fence(const struct driver *driver, const struct spec *spec, struct sandbox box,
                      struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    struct trial trial = {.patience.fire = on_timeout,
                          .driver = driver,
                          .box = &box,
                          .reports.ready = on_reports,
                          .directory = spec ? spec->workdir : "/",
                          .err = err};
    if (!loop_init(&trial.loop, err))
        return false;
    if (loop_watch(&trial.loop, &trial.reports, box.reports, EPOLLIN) ||
        fail_errno(err, "cannot watch the sandbox"))
        trial.warden = channel_open(&trial.loop, box.channel, &handler, &trial, err);
    if (trial.warden) {
        if (spec)
            channel_send(trial.warden, MSG_SETUP, msg_setup_layout, &spec->setup);
        timer_start(&trial.loop, &trial.patience, PATIENCE_MS + driver->boot_ms);
        loop_run(&trial.loop);
    }
    bool stopped = driver->stop(&box, err);
    channel_free(trial.warden);
    loop_free(&trial.loop);
    return stopped && trial.passed;
}

/* With the current folder if it can be shared, since its file system matters when root runs. */
static bool plan_trial(struct arena *arena, struct spec_request request, struct spec *spec,
                       struct err *err)
{
    AUTO_POLICY const struct policy *policy = policy_default();
    AUTO_FREE char *here = getcwd(NULL, 0);
    request.policy = policy;
    request.workdir = here;
    struct err unshareable;
    if (spec_plan(&request, arena, spec, &unshareable))
        return true;
    request.workdir = NULL;
    return spec_plan(&request, arena, spec, err);
}

static bool try_here(struct arena *arena, const struct driver *driver, struct spec_request request,
                     struct err *err)
{
    struct spec spec;
    struct sandbox box = {0};
    return (!driver->prepare || driver->prepare(&request, arena, &box, err)) &&
           plan_trial(arena, request, &spec, err) && driver->start(&spec, &box, err) &&
           try_fence(driver, &spec, box, err);
}

static bool try_afar(const struct driver *driver, struct spec_request request, struct err *err)
{
    AUTO_POLICY const struct policy *policy = policy_default();
    struct sandbox box = {.on_condition = on_condition};
    const struct image image = {.id = driver->bare_image(&request.settings)};
    request.policy = policy;
    request.image = &image;
    return driver->dispatch(&request, &box, err) && try_fence(driver, NULL, box, err);
}

static bool check_state(struct arena *arena, struct err *err)
{
    const char *state;
    if (!paths_state(arena, &state, err) || !dir_create(state, 0700, err))
        return false;
    if (access(state, W_OK | X_OK) < 0)
        return fail(err, "cannot write to %s; set ULTARI_HOME to a folder of your own", state);
    passed("State", "its folder is writable");
    return true;
}

/* These are not needed, so nothing fails for want of them. */
static void show_others(const struct driver *checked, const struct settings *settings)
{
    for (const struct driver *const *driver = drivers; *driver; driver++) {
        struct err why;
        if (*driver == checked)
            continue;
        if ((*driver)->probe(settings, &why))
            passed((*driver)->name, "also available, with --driver");
        else
            output_line(stdout, "%-12s --  optional; %s", (*driver)->name, why.text);
    }
    (void)fflush(stdout);
}

/* The warden takes sockets from the workload, which Yama counts as tracing. */
static void show_yama(void)
{
    AUTO_BUF struct buf text = {0};
    uint64_t scope;
    if (file_read("/proc/sys/kernel/yama/ptrace_scope", BUFSIZ, &text, &(struct err){""}) &&
        str_to_u64(str_trim(buf_str(&text)), UINT8_MAX, &scope) && scope > 1)
        printf("%-12s --  no program in a sandbox on this kernel can connect, even to loopback; "
               "set kernel.yama.ptrace_scope to 1, or use --driver vm\n",
               "Yama");
}

static bool check_all(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    AUTO_API struct api api = {.arena = arena};
    struct settings settings;
    if (!check_state(arena, err) || !launch_fetch_settings(&api, &settings, err))
        return false;
    const char *name = args_value(args, "driver");
    const struct driver *driver =
        driver_find(name ? name : settings_text(&settings, SETTING_DEFAULT_DRIVER), err);
    if (!driver)
        return false;
    show_others(driver, &settings);
    /* A driver that needs it on this host says so itself. */
    struct err unusable;
    if (landlock_check(&unusable))
        passed("Landlock", arena_printf(arena, "ABI %d", landlock_abi()));
    show_yama();
    if (access(WSL_SOCKETS, F_OK) == 0)
        printf("%-12s --  a sandbox starts no Windows program; on a Windows drive, read-only and "
               "hidden names do not hold against Windows' own changes or other spellings, so keep "
               "projects on the Linux side\n",
               "WSL");
    if (!driver->probe(&settings, err))
        return false;
    passed("Driver", driver->name);

    const struct spec_request request = {.settings = settings};
    if (!(driver_is_remote(driver) ? try_afar(driver, request, err)
                                   : try_here(arena, driver, request, err)))
        return false;
    passed("Command", "ran under Landlock and seccomp");
    return true;
}

static int run(struct args *args, struct err *err)
{
    if (!check_all(args, err))
        return EXIT_FAILURE;
    puts("All checks passed.");
    return EXIT_SUCCESS;
}

const struct command command_doctor_check = {
    .name = "check",
    .summary = "Build a sandbox to see whether this host can",
    .flags =
        (const struct flag[]){
            {.name = "driver",
             .value = "NAME",
             .choices = DRIVER_NAMES,
             .help = "Check this driver (default: the setting default_driver)"},
            {0},
        },
    .example = "doctor check",
    .run = run,
};
