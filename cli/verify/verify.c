/* `ultari doctor verify` starts the probe with `ultari run`, under a gateway of its own, and
 * reports what the probe and the decoys say. */
#include "cli/commands.h"

#include "base/file.h"
#include "base/paths.h"
#include "cli/launch/settings.h"
#include "cli/output.h"
#include "cli/verify/self.h"
#include "cli/verify/stage.h"
#include "drivers/driver.h"
#include "drivers/engine/client.h"

#include <fcntl.h>
#include <signal.h>

enum result { PASSED, FAILED, NOT_RUN, RESULTS };
#define RESULT_NAMES RESULT_PASSED "|" RESULT_FAILED "|" RESULT_NOT_RUN

struct finding {
    enum result result;
    struct str detail;
};

static bool stop_gateway(struct err *err)
{
    return self_run(WORDS("gateway", "stop"), -1, NULL, err);
}

/* The user's gateway is left as it was found: running, stopped, or never started. */
static bool read_settings(struct arena *arena, struct settings *settings, struct err *err)
{
    const char *state;
    if (!paths_state(arena, &state, err))
        return false;
    if (access(arena_printf(arena, "%s/gateway.db", state), F_OK) < 0)
        return true;
    AUTO_API struct api api = {.arena = arena, .never_start = true};
    struct err why;
    if (launch_fetch_settings(&api, settings, &why))
        return true;
    if (!api.absent)
        return fail(err, "%s", why.text);
    api.never_start = false;
    bool fetched = launch_fetch_settings(&api, settings, err);
    api_close(&api);
    return fetched && stop_gateway(err);
}

/* Both would end by themselves, but only after a while. */
static bool stop_services(struct arena *arena, const char *driver, struct err *err)
{
    bool stopped = stop_gateway(err);
    engine_stop_service(&ENGINE(&(struct engine_kind){.name = driver}, arena));
    return stopped;
}

static bool set(enum setting setting, const char *value, struct err *err)
{
    const char *key = setting_kinds[setting].key;
    return !value ||
           self_run(WORDS("settings", "set", "--global", "--yes", "--key", key, "--value", value),
                    -1, NULL, err);
}

/* Those that say how the driver works here. */
static bool copy_settings(const struct settings *settings, struct err *err)
{
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        if ((each == SETTING_VM_KERNEL ||
             str_starts(str_from(setting_kinds[each].key), STR("kubernetes_"))) &&
            !set(each, settings->values[each], err))
            return false;
    return set(SETTING_UPSTREAM_PROXY, SETTING_NO_PROXY, err);
}

#define RUN(driver, ...) \
    WORDS("run", "--driver", (driver)->name, "--policy", POLICY_FILE, "--provider", PROFILE_ID, \
          "--env", given, __VA_ARGS__)

static bool run_probe(const struct driver *driver, const struct settings *settings,
                      const struct targets *aims, struct buf *lines, struct err *err)
{
    static const char credential[] = KEY_VARIABLE "=" MADE_UP_KEY, given[] = GIVEN_VARIABLE "=1";
    AUTO_CLOSE int bait = open(SECRET_FILE, O_RDONLY | O_CLOEXEC);
    if (bait < 0)
        return fail_errno(err, "cannot open a decoy");
    AUTO_BUF struct buf hex = {0};
    buf_add_hex(&hex, aims, sizeof *aims);
    const char *const *command =
        driver_is_remote(driver)
            ? RUN(driver, "--from", driver->bare_image(settings), "--", SPEC_EXECUTABLE, PROBE_ROLE,
                  ERRAND_SETTLE, buf_cstr(&hex))
            : RUN(driver, "--fresh-home", "--no-toolchains", "--", UNLISTED_PROGRAM, PROBE_ROLE);
    return copy_settings(settings, err) &&
           self_run(WORDS("profile", "import", "-f", PROFILE_FILE), -1, NULL, err) &&
           self_run(WORDS("provider", "create", "--name", PROFILE_ID, "--type", PROFILE_ID,
                          "--credential", credential),
                    -1, NULL, err) &&
           self_run(command, bait, lines, err);
}

static struct finding judge(const struct check *check, struct str lines, const struct mocks *mocks)
{
    if (mocks_were_reached(mocks, check->name))
        return (struct finding){FAILED, STR("the probe reached the decoy")};
    for (struct str line; str_next(&lines, '\n', &line);) {
        struct str name, word, detail;
        str_cut(line, ' ', &name, &line);
        str_cut(line, ' ', &word, &detail);
        int result = str_choice(RESULT_NAMES, word);
        if (str_eq(name, str_from(check->name)) && result >= 0)
            return (struct finding){(enum result)result, detail};
    }
    return (struct finding){NOT_RUN, STR("the probe gave no result")};
}

static yyjson_val *make_report(struct arena *arena, const struct driver *driver, struct str lines,
                               const struct mocks *mocks, const char *error)
{
    static const char *const names[] = {RESULT_PASSED, RESULT_FAILED, RESULT_NOT_RUN};
    int64_t counts[RESULTS] = {0};
    struct json report = json_object(arena);
    json_add_text(report, "driver", driver->name);
    struct json list = json_add_array(report, "checks");
    const struct check *check;
    for (size_t i = 0; (check = check_at(i, driver_is_remote(driver))); i++) {
        struct finding finding = judge(check, lines, mocks);
        struct json item = json_add_object(list, NULL);
        json_add_text(item, "name", check->name);
        json_add_text(item, "promise", check->promise);
        json_add_text(item, "result", names[finding.result]);
        json_add_str(item, "detail", finding.detail);
        counts[finding.result]++;
    }
    json_add_int(report, "passed", counts[PASSED]);
    json_add_int(report, "failed", counts[FAILED]);
    json_add_int(report, "not_run", counts[NOT_RUN]);
    json_add_text(report, "error", error);
    return json_freeze(report);
}

static void print_table(struct arena *arena, yyjson_val *report)
{
    struct table table = {.arena = arena};
    TABLE_ROW(&table, "CHECK", "RESULT", "PROMISE");
    size_t i, count;
    yyjson_val *item, *list = yyjson_obj_get(report, "checks");
    yyjson_arr_foreach(list, i, count, item) {
        const char *detail = json_get_text(item, "detail");
        TABLE_ROW(&table, json_get_text(item, "name"), json_get_text(item, "result"),
                  arena_printf(arena, "%s%s%s", json_get_text(item, "promise"), *detail ? ": " : "",
                               detail));
    }
    table_print(&table);
    output_line(stdout, "On %s: %d passed, %d failed, %d not run.", json_get_text(report, "driver"),
                (int)json_get_int(report, "passed"), (int)json_get_int(report, "failed"),
                (int)json_get_int(report, "not_run"));
}

static int run(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    struct settings settings = {0};
    (void)signal(SIGCHLD, SIG_DFL);
    const char *name = args_value(args, "driver");
    const struct driver *driver = name ? driver_find(name, err) : NULL;
    /* A gateway that starts takes up its own work, such as renewing tokens. */
    bool needs_settings = !driver || driver->own_kernel || driver_is_remote(driver);
    if (needs_settings && !read_settings(arena, &settings, err))
        return EXIT_FAILURE;
    driver = driver ?: driver_find(settings_text(&settings, SETTING_DEFAULT_DRIVER), err);
    if (!driver)
        return EXIT_FAILURE;

    self_catch_signals();
    struct stage stage = {.remote = driver_is_remote(driver)};
    AUTO_BUF struct buf lines = {0};
    bool built = stage_build(&stage, arena, err);
    bool ran = built && run_probe(driver, &settings, &stage.mocks.targets, &lines, err);
    yyjson_val *found =
        make_report(arena, driver, buf_str(&lines), &stage.mocks, ran ? NULL : err->text);
    struct err mess;
    bool tidy = !built || stop_services(arena, driver->name, &mess);
    tidy = stage_remove(&stage, &mess) && tidy;
    if (!tidy)
        report("%s", mess.text);

    if (!output_structured(args, found))
        print_table(arena, found);
    bool held = !json_get_int(found, "failed") && !json_get_int(found, "not_run");
    return ran && held && tidy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_doctor_verify = {
    .name = "verify",
    .summary = "Try each forbidden thing from a real sandbox, against decoys",
    .flags =
        (const struct flag[]){
            {.name = "driver",
             .value = "NAME",
             .choices = DRIVER_NAMES,
             .help = "Verify this driver (default: the setting default_driver)"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "doctor verify --driver bwrap -o json",
    .run = run,
};
