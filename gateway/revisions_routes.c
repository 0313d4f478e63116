/* The routes that show and change policies. */
#include "base/json_yaml.h"
#include "gateway/recent.h"
#include "gateway/revisions_wait.h"
#include "gateway/sandboxes.h"
#include "policy/preset.h"
#include "policy/update.h"

enum { WAIT_SECONDS_MAX = 86400, LOGGED_BYTES_MAX = 512 };
enum view { VIEW_NONE, VIEW_BASE, VIEW_FULL };

static void describe(const struct revision *revision, struct json out)
{
    json_add_int(out, "version", (int64_t)revision->version);
    json_add_text(out, "hash", revision->hash);
    json_add_text(out, "status", revision->status);
    json_add_text(out, "error", revision->error);
    json_add_time(out, "created_at", revision->created_ms);
}

static void add_scope(struct request *request)
{
    const char *name = request_param(request, "sandbox");
    json_add_text(request->reply, "scope", name ? "sandbox" : "global");
    if (name)
        json_add_text(request->reply, "sandbox", name);
}

static bool add_policy(struct request *request, struct str text)
{
    AUTO_POLICY const struct policy *policy = NULL;
    if (!recent_parse(text, &policy, &request->err))
        return false;
    policy_json(policy, json_add_object(request->reply, "policy"));
    return true;
}

static bool find(struct request *request, const char *id, uint64_t version, struct revision *out)
{
    if (!revisions_find(request->gateway->db, &request->arena, id, version, out, &request->err))
        return false;
    if (version && !out->version)
        return refuse(request, 404, "there is no policy version %ju; see 'ultari policy list'",
                      (uintmax_t)version);
    if (!version && !id && !revision_is(out, REVISION_LOADED))
        return refuse(request, 404,
                      "there is no global policy; set one with 'ultari policy set --global'");
    return true;
}

/* Turns a sandbox's latest revision into what the sandbox is to run under. */
static bool make_effective(struct request *request, const char *id, struct revision *revision,
                           bool *is_global)
{
    struct db *db = request->gateway->db;
    struct effective_policy effective;
    if (!revisions_effective(request->gateway, &request->arena, id, &effective, &request->err))
        return false;
    *is_global = effective.is_global;
    if (*is_global && (!find(request, NULL, effective.version, revision) ||
                       !revisions_as_seen_by(db, &request->arena, id, revision, &request->err)))
        return false;
    revision->text = effective.text;
    return true;
}

static bool get_policy(struct request *request)
{
    uint64_t version = fields_number(&request->query, "version", 0, INT64_MAX), active;
    enum view view = fields_choice(&request->query, "view", "none|base|full");
    const char *id;
    struct revision revision;
    if (!request_check(request) || !sandbox_of_request(request, &id) ||
        !find(request, id, version, &revision) ||
        !revisions_active(request->gateway->db, id, &active, &request->err))
        return false;
    bool is_global = !id;
    if (id && !version && view != VIEW_BASE && !make_effective(request, id, &revision, &is_global))
        return false;
    if (id && is_global && revision_is(&revision, REVISION_LOADED))
        active = revision.version;
    add_scope(request);
    describe(&revision, request->reply);
    json_add_int(request->reply, "active_version", (int64_t)active);
    json_add_text(request->reply, "policy_source", is_global ? "global" : "sandbox");
    return view == VIEW_NONE || add_policy(request, revision.text);
}

static bool list_revisions(struct request *request)
{
    struct page page = page_read(request, 20);
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    add_scope(request);
    struct json list = json_add_array(request->reply, "revisions");
    DB_ROWS(rows, request->gateway->db,
            "SELECT " REVISION_COLUMNS " FROM revisions WHERE sandbox IS ? AND version < ?"
            " ORDER BY version DESC",
            id, page.last ? page.last : INT64_MAX);
    while (db_next(&rows) && page_admit(&page, db_int(&rows, 0))) {
        struct revision revision = revisions_row(&rows, &request->arena);
        describe(&revision, json_add_object(list, NULL));
    }
    page_finish(&page, request);
    return db_finish(&rows, &request->err);
}

static bool submit(struct request *request, const char *id, struct revision_change *change)
{
    if (!revisions_change(request->gateway, &request->arena, id, change, &request->err))
        return refuse_as(request, change->refusal);
    add_scope(request);
    describe(&change->revision, request->reply);
    json_add_bool(request->reply, "unchanged", change->unchanged);
    struct json notes = json_add_array(request->reply, "notes");
    for (size_t i = 0; i < change->note_count; i++)
        json_add_text(notes, NULL, change->notes[i]);
    return !change->dry_run || add_policy(request, change->revision.text);
}

struct replacement {
    const struct policy *wanted, *first;
};

static bool apply_own(struct policy_edit *edit, const void *context, struct err *err)
{
    const struct replacement *replacement = context;
    return policy_edit_replace(edit, replacement->wanted, replacement->first, err);
}

/* As a file's text, or as the object that get_policy gives. */
static struct str read_policy_text(struct request *request)
{
    if (!yyjson_is_obj(yyjson_obj_get(request->body.object, "policy")))
        return str_from(fields_required_text(&request->body, "policy"));
    AUTO_BUF struct buf text = {0};
    json_write_yaml(&text, fields_any(&request->body, "policy"));
    return arena_str(&request->arena, buf_str(&text));
}

static bool set_policy(struct request *request)
{
    struct str text = read_policy_text(request);
    const char *id;
    AUTO_POLICY const struct policy *policy = NULL;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    if (!policy_parse("policy", text, &policy, &request->err))
        return refuse_as(request, 400);
    AUTO_POLICY const struct policy *first = NULL;
    if (id && !revisions_first(request->gateway->db, id, &first, &request->err))
        return false;
    struct revision_change change = {
        .apply = id ? apply_own : revisions_replace,
        .context = id ? (const void *)&(struct replacement){policy, first} : policy,
        .event = {.activity = STR("UPDATED"),
                  .message =
                      id ? STR("gateway set the policy") : STR("gateway set the global policy")},
    };
    return submit(request, id, &change);
}

static bool apply_update(struct policy_edit *edit, const void *update, struct err *err)
{
    return policy_edit_update(edit, update, err);
}

/* Reads one list of the body, and adds it to what the log will say. */
static const char *const *read_list(struct request *request, const char *member, const char *label,
                                    struct buf *summary)
{
    const char *const *list = fields_texts(&request->body, member);
    for (const char *const *item = list; *item && summary->len < LOGGED_BYTES_MAX; item++)
        buf_printf(summary, " %s %.*s", label, LOGGED_BYTES_MAX, *item);
    return list;
}

static const char *const *read_presets(struct request *request, struct buf *summary)
{
    const char *const *texts = fields_texts(&request->body, "add_presets");
    for (const char *const *text = texts; *text && summary->len < LOGGED_BYTES_MAX; text++) {
        struct preset preset;
        struct err reported_later;
        if (preset_parse(&request->arena, "preset", str_from(*text), &preset, &reported_later))
            buf_printf(summary, " add-preset %.*s", LOGGED_BYTES_MAX, preset.about.name.ptr);
    }
    return texts;
}

static bool update_policy(struct request *request)
{
    AUTO_BUF struct buf summary = {0};
    buf_add(&summary, STR("gateway merged incremental policy op:"));
    struct policy_update update = {0};
    update.add_endpoints = read_list(request, "add_endpoints", "add-endpoint", &summary);
    update.remove_endpoints = read_list(request, "remove_endpoints", "remove-endpoint", &summary);
    update.remove_rules = read_list(request, "remove_rules", "remove-rule", &summary);
    update.add_allows = read_list(request, "add_allows", "add-allow", &summary);
    update.add_denies = read_list(request, "add_denies", "add-deny", &summary);
    update.remove_presets = read_list(request, "remove_presets", "remove-preset", &summary);
    update.add_presets = read_presets(request, &summary);
    update.binaries = read_list(request, "binaries", "binary", &summary);
    update.any_binary = fields_switch(&request->body, "any_binary");
    update.rule_name = fields_text(&request->body, "rule_name");
    update.endpoint_path = fields_text(&request->body, "endpoint_path");
    if (update.any_binary)
        buf_add(&summary, STR(" any-binary"));
    struct revision_change change = {
        .apply = apply_update,
        .context = &update,
        .event = {.activity = STR("MERGED"), .message = buf_str(&summary)},
        .dry_run = fields_switch(&request->body, "dry_run"),
    };
    const char *id;
    return request_check(request) && sandbox_of_request(request, &id) &&
           submit(request, id, &change);
}

static bool delete_global(struct request *request)
{
    uint64_t version;
    if (!request_check(request) ||
        !revisions_lift_global(request->gateway, &version, &request->err))
        return false;
    json_add_bool(request->reply, "deleted", version != 0);
    return true;
}

struct waiting_request {
    struct revision_wait wait;
    struct request *request;
};

static void answer_wait(struct revision_wait *wait, enum wait_outcome outcome, const char *error)
{
    static const char *const names[] = {
        [WAIT_LOADED] = "loaded",       [WAIT_SUPERSEDED] = "superseded",
        [WAIT_FAILED] = "failed",       [WAIT_NOT_RUNNING] = "not_running",
        [WAIT_TIMED_OUT] = "timed_out",
    };
    struct request *request = CONTAINER_OF(wait, struct waiting_request, wait)->request;
    uint64_t active = 0;
    bool ok = revisions_active(request->gateway->db, wait->sandbox_id, &active, &request->err);
    json_add_text(request->reply, "outcome", names[outcome]);
    json_add_text(request->reply, "error", error);
    json_add_int(request->reply, "active_version", (int64_t)active);
    request_finish(request, ok);
}

static bool await_revision(struct request *request)
{
    uint64_t version = fields_number(&request->query, "version", 0, INT64_MAX);
    uint64_t seconds = fields_number(&request->query, "timeout", 60, WAIT_SECONDS_MAX);
    const char *id;
    struct revision revision;
    if (!request_check(request) || !sandbox_of_request(request, &id) ||
        !find(request, id, version, &revision))
        return false;
    struct waiting_request *waiting = ARENA_NEW(&request->arena, struct waiting_request);
    *waiting = (struct waiting_request){{id, revision.version, .done = answer_wait}, request};
    request_defer(request, revisions_cancel_wait, &waiting->wait);
    revisions_await(request->gateway, &waiting->wait, seconds * 1000);
    return true;
}

const struct feature feature_revisions = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/policy", get_policy},
            {"PUT", "/v1/policy", set_policy},
            {"DELETE", "/v1/policy", delete_global},
            {"GET", "/v1/policy/revisions", list_revisions},
            {"GET", "/v1/sandboxes/{sandbox}/policy", get_policy},
            {"PUT", "/v1/sandboxes/{sandbox}/policy", set_policy},
            {"PATCH", "/v1/sandboxes/{sandbox}/policy", update_policy},
            {"GET", "/v1/sandboxes/{sandbox}/policy/revisions", list_revisions},
            {"GET", "/v1/sandboxes/{sandbox}/policy/wait", await_revision},
            {0},
        },
    .configured = revisions_on_configured,
    .phase_changed = revisions_on_phase,
};
