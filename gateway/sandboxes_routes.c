/* /v1/sandboxes (docs/api.md). */
#include "base/paths.h"
#include "drivers/driver.h"
#include "gateway/attachments.h"
#include "gateway/labels.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_folder.h"
#include "gateway/sandboxes_launch.h"
#include "gateway/sandboxes_link.h"
#include "gateway/settings.h"
#include "policy/policy.h"

/* As it is now, though its end may not have been noticed yet. */
static bool find_fresh(struct request *request, const char *name, struct sandbox_record *record)
{
    struct db *db = request->gateway->db;
    if (!sandbox_find(db, &request->arena, name, record, &request->err))
        return false;
    if (!record->id || sandbox_has_ended(record))
        return true;
    link_refresh(record->id);
    return sandbox_find(db, &request->arena, name, record, &request->err);
}

static bool find_target(struct request *request, struct sandbox_record *record)
{
    const char *name = request_param(request, "sandbox");
    return request_check(request) && find_fresh(request, name, record) &&
           (record->id || sandbox_require(request, name, record));
}

static bool describe(struct request *request, const struct sandbox_record *record, struct json out,
                     bool in_full)
{
    AUTO_ARENA struct arena scratch = {0};
    struct effective_policy policy;
    if (in_full
            ? !revisions_effective(request->gateway, &scratch, record->id, &policy, &request->err)
            : !revisions_base(request->gateway->db, &scratch, record->id, &policy, &request->err))
        return false;
    sandbox_describe(record, &scratch, out);
    json_add_int(out, "current_policy_version", (int64_t)policy.version);
    if (!in_full)
        return true;
    json_add_int(out, "pid", link_supervisor(record->id));
    json_add_text(out, "policy_source", policy.is_global ? "global" : "sandbox");
    json_add_int(out, "revision", (int64_t)policy.version);
    json_add_str(out, "policy", policy.text);
    return true;
}

static bool refuse_in_phase(struct request *request, const struct sandbox_record *record)
{
    return refuse(request, 409, "sandbox '%s' is in phase %s; wait until that is over",
                  record->name, sandbox_phase_name(record->status.phase));
}

/* Creating */

static bool check_new(struct request *request, const struct sandbox_record *record, struct str text,
                      const char *const *providers, const struct policy **policy)
{
    struct err *err = &request->err;
    const char *path;
    return ((!record->name || paths_sandbox(&request->arena, record->name, &path, err)) &&
            labels_check(record->labels, err) && policy_parse("policy", text, policy, err) &&
            policy_check_enforceable(*policy, err) &&
            attachments_check(request->gateway, providers, *policy, err) &&
            attachments_check_values(request->gateway, providers, err)) ||
           refuse_as(request, 400);
}

/* A run that has ended gives its name up. Another run goes on with its log. */
static bool free_name(struct request *request, const struct sandbox_record *record)
{
    const char *name = record->name;
    struct sandbox_record other;
    if (!find_fresh(request, name, &other))
        return false;
    if (other.id ? !sandbox_has_ended(&other) : folder_is_locked(name))
        return refuse(request, 409,
                      "sandbox '%s' already exists and is running; choose another --name", name);
    if (other.id && !other.spec.transient)
        return refuse(request, 409,
                      "sandbox '%s' already exists; choose another --name, or see "
                      "'ultari sandbox start' and 'ultari sandbox delete'",
                      name);
    if (!other.id && folder_has_files(name))
        return refuse(request, 409,
                      "%s/sandboxes/%s holds the files of a sandbox that the store does not know; "
                      "move that folder away, or choose another --name",
                      request->gateway->state, name);
    return !other.id || record->spec.transient ||
           sandbox_erase(request->gateway, &other, NULL, &request->err);
}

/* It has nothing of this host: neither system folders nor a work directory. */
static bool settle_remote(struct request *request, const struct driver *driver,
                          const struct settings *settings, struct sandbox_spec *spec)
{
    spec->image = spec->image ?: settings->values[driver->default_image];
    if (!spec->image)
        return refuse(request, 400,
                      "the %s driver needs an image; name one with --from, or in the setting %s",
                      driver->name, setting_kinds[driver->default_image].key);
    if (spec->reviewed || (spec->workdir && !spec->transient))
        return refuse(request, 400,
                      "the %s driver shares no folder of this machine; copy files with 'sandbox "
                      "create --upload' and 'sandbox download'",
                      driver->name);
    spec->workdir = NULL;
    return true;
}

/* The driver is stored, so a later change of the default moves no sandbox to another. */
static bool settle_driver(struct request *request, struct sandbox_spec *spec)
{
    const struct driver *driver = NULL;
    if (spec->driver && !(driver = driver_find(spec->driver, &request->err)))
        return false;
    if (driver && !driver_is_remote(driver))
        return true;
    struct settings settings;
    if (!settings_load(request->gateway->db, &request->arena, NULL, &settings, &request->err))
        return false;
    spec->driver = spec->driver ?: settings_text(&settings, SETTING_DEFAULT_DRIVER);
    driver = driver_find(spec->driver, &request->err);
    return driver && (!driver_is_remote(driver) || settle_remote(request, driver, &settings, spec));
}

static bool create_sandbox(struct request *request)
{
    struct fields *body = &request->body;
    struct sandbox_record record = {.name = fields_text(body, "name"),
                                    .labels = fields_text_map(body, "labels"),
                                    .spec = sandbox_spec_read(body)};
    const char *const *providers = fields_texts(body, "providers");
    const char *given = fields_text(body, "policy");
    struct str text = given ? str_from(given) : STR(SANDBOX_DEFAULT_POLICY);
    AUTO_POLICY const struct policy *policy = NULL;
    record.approval_mode = fields_text(body, "approval_mode");
    if (record.approval_mode && str_choice(APPROVAL_MODES, str_from(record.approval_mode)) < 0)
        fields_reject(body, "approval_mode", "must be one of " APPROVAL_MODES);
    enum launcher launcher = fields_choice(body, "launcher", LAUNCHERS);
    if (!record.spec.transient && !*record.spec.command && !yyjson_obj_get(body->object, "tty"))
        record.spec.tty = true;
    if (record.spec.transient && launcher != LAUNCHER_CLIENT)
        fields_reject(body, "transient", "is for a client that launches the sandbox itself");
    return request_check(request) && check_new(request, &record, text, providers, &policy) &&
           settle_driver(request, &record.spec) && (!record.name || free_name(request, &record)) &&
           sandbox_insert(request->gateway, &request->arena, &record, policy, providers,
                          &request->err) &&
           sandbox_launch(request, &record, launcher);
}

/* Showing */

static bool get_sandbox(struct request *request)
{
    struct sandbox_record record;
    return find_target(request, &record) && describe(request, &record, request->reply, true);
}

static bool list_sandboxes(struct request *request)
{
    struct page page = page_read(request, 100);
    struct str selector = str_from(fields_text(&request->query, "selector"));
    bool past_runs = fields_switch(&request->query, "all");
    if (!request_check(request) ||
        !(labels_check_selector(selector, &request->err) || refuse_as(request, 400)))
        return false;
    struct json all = json_add_array(request->reply, "sandboxes");
    for (struct sandbox_record record = {.row = page.last};;) {
        AUTO_ARENA struct arena arena = {0};
        if (!sandbox_next(request->gateway->db, &arena, record.row, past_runs, &record,
                          &request->err))
            return false;
        if (record.id && !labels_match(record.labels, selector))
            continue;
        if (!record.id || !page_admit(&page, record.row))
            break;
        if (!describe(request, &record, json_add_object(all, NULL), false))
            return false;
    }
    page_finish(&page, request);
    return true;
}

/* Starting, stopping and deleting */

static bool start_sandbox(struct request *request)
{
    enum launcher launcher = fields_choice(&request->body, "launcher", LAUNCHERS);
    struct sandbox_record record;
    if (!find_target(request, &record))
        return false;
    enum sandbox_phase phase = record.status.phase;
    if (phase == PHASE_READY && link_exists(record.id))
        return describe(request, &record, request->reply, false);
    if (phase == PHASE_STOPPING || phase == PHASE_DELETING)
        return refuse_in_phase(request, &record);
    if (link_exists(record.id)) {
        link_await(record.id, request, LINK_UNTIL_READY);
        return true;
    }
    if (record.spec.transient)
        return refuse(request, 409, "sandbox '%s' was one 'ultari run'; run that command again",
                      record.name);
    const char *const *providers;
    if (!attachments_providers(request->gateway->db, &request->arena, record.id, &providers,
                               &request->err) ||
        !attachments_check_values(request->gateway, providers, &request->err))
        return refuse_as(request, 409);
    return sandbox_begin_generation(request->gateway, &request->arena, &record, &request->err) &&
           sandbox_launch(request, &record, launcher);
}

static bool wind_down(struct request *request, struct sandbox_record *record,
                      enum sandbox_phase phase, enum link_goal goal)
{
    struct sandbox_status status = {.phase = phase, .restarts = record->status.restarts};
    if (!sandbox_set_status(request->gateway, record, status, &request->err))
        return false;
    link_await(record->id, request, goal);
    link_stop(record->id);
    return true;
}

static bool stop_sandbox(struct request *request)
{
    struct sandbox_record record;
    if (!find_target(request, &record))
        return false;
    if (record.status.phase == PHASE_DELETING)
        return refuse_in_phase(request, &record);
    if (link_exists(record.id))
        return wind_down(request, &record, PHASE_STOPPING, LINK_UNTIL_ENDED);
    struct sandbox_status stopped = record.status;
    stopped.phase = PHASE_STOPPED;
    return (record.status.phase == PHASE_STOPPED ||
            sandbox_set_status(request->gateway, &record, stopped, &request->err)) &&
           describe(request, &record, request->reply, false);
}

static bool delete_sandbox(struct request *request)
{
    struct sandbox_record record;
    if (!request_check(request) || !find_fresh(request, request_param(request, "sandbox"), &record))
        return false;
    json_add_bool(request->reply, "deleted", record.id != NULL);
    if (!record.id)
        return true;
    if (link_exists(record.id))
        return wind_down(request, &record, PHASE_DELETING, LINK_UNTIL_DELETED);
    return sandbox_erase(request->gateway, &record, request, &request->err);
}

static bool start(struct gateway *gateway, struct err *err)
{
    return folders_start(gateway, err) && links_start(gateway, err);
}

static void stop(struct gateway *gateway)
{
    (void)gateway;
    links_stop();
    folders_stop();
}

const struct feature feature_sandboxes = {
    .routes =
        (const struct route[]){
            {"POST", "/v1/sandboxes", create_sandbox},
            {"GET", "/v1/sandboxes", list_sandboxes},
            {"GET", "/v1/sandboxes/{sandbox}", get_sandbox},
            {"DELETE", "/v1/sandboxes/{sandbox}", delete_sandbox},
            {"POST", "/v1/sandboxes/{sandbox}/start", start_sandbox},
            {"POST", "/v1/sandboxes/{sandbox}/stop", stop_sandbox},
            {0},
        },
    .start = start,
    .stop = stop,
    .reconfigure = links_push,
};
