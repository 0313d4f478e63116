#include "gateway/revisions.h"

#include "gateway/attachments.h"
#include "gateway/logs.h"
#include "gateway/recent.h"

struct revision revisions_row(struct db_rows *rows, struct arena *arena)
{
    return (struct revision){
        .version = (uint64_t)db_int(rows, 0),
        .hash = arena_cstr(arena, db_str(rows, 1)),
        .status = arena_cstr(arena, db_str(rows, 2)),
        .error = arena_cstr(arena, db_str(rows, 3)),
        .created_ms = (uint64_t)db_int(rows, 4),
    };
}

bool revisions_find(struct db *db, struct arena *arena, const char *sandbox_id, uint64_t version,
                    struct revision *out, struct err *err)
{
    *out = (struct revision){0};
    DB_ROWS(rows, db,
            "SELECT " REVISION_COLUMNS ", policy, adds_paths FROM revisions WHERE sandbox IS ?"
            " AND version BETWEEN ? AND ? ORDER BY version DESC LIMIT 1",
            sandbox_id, version, version ? version : INT64_MAX);
    if (db_next(&rows)) {
        *out = revisions_row(&rows, arena);
        out->text = arena_str(arena, db_str(&rows, 5));
        out->adds_paths = db_int(&rows, 6);
    }
    return db_finish(&rows, err);
}

bool revisions_active(struct db *db, const char *sandbox_id, uint64_t *version, struct err *err)
{
    DB_ROWS(rows, db, "SELECT version FROM revisions WHERE sandbox IS ? AND status = ?", sandbox_id,
            REVISION_LOADED);
    *version = db_next(&rows) ? (uint64_t)db_int(&rows, 0) : 0;
    return db_finish(&rows, err);
}

static struct revision revision_of(struct arena *arena, const struct policy *policy,
                                   uint64_t version, const char *status)
{
    return (struct revision){
        .version = version,
        .hash = arena_cstr(arena, str_from(policy_hash(policy).text)),
        .status = status,
        .error = "",
        .created_ms = clock_wall_ms(),
        .text = policy_yaml(policy, arena),
    };
}

static bool insert(struct db *db, const char *sandbox_id, const struct revision *r, struct err *err)
{
    return db_run(db, err, "INSERT INTO revisions VALUES (?, ?, ?, ?, '', ?, ?, ?)", sandbox_id,
                  r->version, r->hash, r->status, r->created_ms, r->adds_paths, r->text);
}

static bool supersede(struct db *db, const char *sandbox_id, const char *status, struct err *err)
{
    return db_run(db, err, "UPDATE revisions SET status = ? WHERE sandbox IS ? AND status = ?",
                  REVISION_SUPERSEDED, sandbox_id, status);
}

bool revisions_begin(struct db *db, const char *sandbox_id, const struct policy *policy,
                     struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct revision first = revision_of(&arena, policy, 1, REVISION_PENDING);
    return insert(db, sandbox_id, &first, err);
}

bool revisions_first(struct db *db, const char *sandbox_id, const struct policy **out,
                     struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct revision first;
    return revisions_find(db, &arena, sandbox_id, 1, &first, err) &&
           recent_parse(first.text, out, err);
}

static bool drop_added_paths(struct db *db, struct arena *arena, const char *sandbox_id,
                             struct str *text, struct err *err)
{
    AUTO_POLICY const struct policy *first = NULL;
    AUTO_POLICY const struct policy *own = NULL;
    if (!revisions_first(db, sandbox_id, &first, err) || !recent_parse(*text, &own, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, own);
    edit.draft.filesystem = first->filesystem;
    *text = policy_yaml(&edit.draft, arena);
    return true;
}

/* The global policy, with those of the sandbox's static sections that it leaves out. */
static bool overlay(struct arena *arena, struct str global_text, struct str *text, struct err *err)
{
    AUTO_POLICY const struct policy *global = NULL;
    AUTO_POLICY const struct policy *own = NULL;
    if (!recent_parse(global_text, &global, err) || !recent_parse(*text, &own, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, global);
    policy_edit_inherit_static(&edit, own);
    *text = policy_yaml(&edit.draft, arena);
    return true;
}

bool revisions_base(struct db *db, struct arena *arena, const char *sandbox_id,
                    struct effective_policy *out, struct err *err)
{
    struct revision own, global;
    if (!revisions_find(db, arena, sandbox_id, 0, &own, err) ||
        !revisions_find(db, arena, NULL, 0, &global, err))
        return false;
    if (!own.version)
        return fail(err, "the sandbox has no policy");
    if (own.adds_paths && !drop_added_paths(db, arena, sandbox_id, &own.text, err))
        return false;
    bool is_global = revision_is(&global, REVISION_LOADED);
    const struct revision *ruling = is_global ? &global : &own;
    *out = (struct effective_policy){own.text, ruling->version, is_global, ruling->hash};
    return !is_global || overlay(arena, global.text, &out->text, err);
}

bool revisions_effective(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                         struct effective_policy *out, struct err *err)
{
    return revisions_base(gateway->db, arena, sandbox_id, out, err) &&
           (out->is_global || attachments_add_rules(gateway, arena, sandbox_id, &out->text, err));
}

/* Providers keep their bindings under a global policy, which is never refused on their account. */
static bool check_providers(struct gateway *gateway, const char *sandbox_id,
                            const struct policy *policy, struct err *err)
{
    if (sandbox_id)
        return attachments_check_sandbox(gateway, sandbox_id, policy, err);
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (endpoint->credential_binding.at.line)
                return fail(err,
                            "rule '%s' has a credential_binding, which a global policy cannot "
                            "have; put it in a sandbox's own",
                            rule->key.ptr);
    return true;
}

static bool make_revision(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                          const struct revision *latest, struct revision_change *change,
                          struct err *err)
{
    AUTO_POLICY const struct policy *base = latest->version ? NULL : policy_default();
    AUTO_POLICY const struct policy *result = NULL;
    if (!base && !recent_parse(latest->text, &base, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, base);
    if (!change->apply(&edit, change->context, err) || !policy_edit_finish(&edit, &result, err) ||
        !policy_check_enforceable(result, err) ||
        !check_providers(gateway, sandbox_id, result, err)) {
        change->refusal = 400;
        return false;
    }
    change->revision = revision_of(arena, result, latest->version + 1,
                                   sandbox_id ? REVISION_PENDING : REVISION_LOADED);
    if (!change->dry_run)
        recent_add(change->revision.text, result);
    change->revision.adds_paths = latest->adds_paths || edit.adds_paths;
    change->notes = edit.notes;
    change->note_count = edit.note_count;
    return true;
}

bool revisions_replace(struct policy_edit *edit, const void *policy, struct err *err)
{
    (void)err;
    *edit = policy_edit_begin(edit->arena, policy);
    return true;
}

void revisions_log(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                   const struct revision_change *change)
{
    struct event event = change->event;
    size_t used = 0;
    while (used < EVENT_FIELDS - 2 && event.fields[used].key)
        used++;
    const char *version = arena_printf(arena, "v%ju", (uintmax_t)change->revision.version);
    event.class = EVENT_CONFIG;
    event.fields[used] = (struct event_field){"version", str_from(version)};
    event.fields[used + 1] =
        (struct event_field){"hash", str_head(str_from(change->revision.hash), POLICY_HASH_SHOWN)};
    gateway_log(gateway, sandbox_id, &event);
}

static bool store(struct db *db, const char *sandbox_id, const struct revision_change *change,
                  struct err *err)
{
    const struct revision *r = &change->revision;
    DB_TRANSACTION(transaction, db, DB_DURABLE);
    return supersede(db, sandbox_id, r->status, err) && insert(db, sandbox_id, r, err) &&
           (!change->save_with || change->save_with(db, change, err)) &&
           db_commit(&transaction, err);
}

bool revisions_change(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                      struct revision_change *change, struct err *err)
{
    struct revision latest;
    uint64_t global;
    change->refusal = 500;
    if (!revisions_active(gateway->db, NULL, &global, err) ||
        !revisions_find(gateway->db, arena, sandbox_id, 0, &latest, err))
        return false;
    if (sandbox_id && global) {
        change->refusal = 409;
        return fail(err, "a global policy is in force, so no sandbox's own can change; lift it "
                         "with 'ultari policy delete --global'");
    }
    if (!make_revision(gateway, arena, sandbox_id, &latest, change, err))
        return false;
    /* Sending a failed or lifted policy again is trying again. */
    bool stands =
        latest.version && (sandbox_id ? !revision_is(&latest, REVISION_FAILED) : global != 0);
    change->unchanged = stands && strcmp(latest.hash, change->revision.hash) == 0;
    if (change->unchanged)
        change->revision = latest;
    if (change->unchanged || change->dry_run)
        return true;
    if (!store(gateway->db, sandbox_id, change, err))
        return false;
    revisions_log(gateway, arena, sandbox_id, change);
    gateway_reconfigure(gateway, sandbox_id);
    return true;
}

bool revisions_lift_global(struct gateway *gateway, uint64_t *version, struct err *err)
{
    if (!revisions_active(gateway->db, NULL, version, err))
        return false;
    if (!*version)
        return true;
    if (!supersede(gateway->db, NULL, REVISION_LOADED, err))
        return false;
    gateway_log(gateway, NULL,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = STR("DISABLED"),
                                .message = STR("gateway deleted the global policy")});
    gateway_reconfigure(gateway, NULL);
    return true;
}

static bool set_status(struct db *db, const char *sandbox_id, uint64_t version, const char *status,
                       const char *error, struct err *err)
{
    return db_run(db, err,
                  "UPDATE revisions SET status = ?1, error = ?2"
                  " WHERE sandbox = ?3 AND version = ?4 AND (status != ?1 OR error != ?2)",
                  status, error, sandbox_id, version);
}

bool revisions_record(struct db *db, const char *sandbox_id, const struct msg_configured *answer,
                      struct err *err)
{
    /* A gateway that loses this hears it again when it reattaches. */
    DB_TRANSACTION(transaction, db, DB_FLEETING);
    uint64_t version = answer->policy_version, before;
    if (!revisions_active(db, sandbox_id, &before, err))
        return false;
    if (before != answer->active_version &&
        (!supersede(db, sandbox_id, REVISION_LOADED, err) ||
         !set_status(db, sandbox_id, answer->active_version, REVISION_LOADED, "", err)))
        return false;
    bool ok = answer->policy_is_global
                  ? db_run(db, err, "REPLACE INTO global_loads VALUES (?, ?, ?)", sandbox_id,
                           version, answer->error)
                  : !answer->error[0] ||
                        set_status(db, sandbox_id, version, REVISION_FAILED, answer->error, err);
    return ok && db_commit(&transaction, err);
}

bool revisions_as_seen_by(struct db *db, struct arena *arena, const char *sandbox_id,
                          struct revision *global, struct err *err)
{
    DB_ROWS(rows, db, "SELECT error FROM global_loads WHERE sandbox = ? AND version = ?",
            sandbox_id, global->version);
    global->status = REVISION_PENDING;
    if (db_next(&rows)) {
        global->error = arena_cstr(arena, db_str(&rows, 0));
        global->status = global->error[0] ? REVISION_FAILED : REVISION_LOADED;
    }
    return db_finish(&rows, err);
}
