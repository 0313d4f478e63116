#include "gateway/sandboxes.h"

#include "base/random.h"
#include "gateway/attachments.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_folder.h"
#include "gateway/settings.h"

enum { KEPT_RUNS = 100 };

#define SELECT_RECORD \
    "SELECT rowid, id, name, created_ms, resource_version, labels, spec, generation, token, " \
    "phase, reason, message, exit_code, restarts FROM sandboxes "

const char *sandbox_phase_name(enum sandbox_phase phase)
{
    static const char *const names[] = {"Provisioning", "Starting", "Ready",     "Stopping",
                                        "Deleting",     "Stopped",  "Completed", "Error"};
    return phase < ARRAY_LEN(names) ? names[phase] : "Unknown";
}

/* Reading */

bool sandbox_require(struct request *request, const char *name, struct sandbox_record *out)
{
    return sandbox_find(request->gateway->db, &request->arena, name, out, &request->err) &&
           (out->id ||
            refuse(request, 404, "sandbox '%.80s' not found; see 'ultari sandbox list'", name));
}

bool sandbox_of_request(struct request *request, const char **id)
{
    const char *name = request_param(request, "sandbox");
    struct sandbox_record record = {0};
    bool found = !name || sandbox_require(request, name, &record);
    *id = record.id;
    return found;
}

static const char *copy_column(struct db_rows *rows, struct arena *arena, int column)
{
    return db_text(rows, column) ? arena_cstr(arena, db_str(rows, column)) : NULL;
}

static bool read_record(struct db_rows *rows, struct arena *arena, struct sandbox_record *out,
                        struct err *err)
{
    *out = (struct sandbox_record){0};
    if (!db_next(rows))
        return db_finish(rows, err);
    *out = (struct sandbox_record){
        .row = db_int(rows, 0),
        .id = copy_column(rows, arena, 1),
        .name = copy_column(rows, arena, 2),
        .created_ms = (uint64_t)db_int(rows, 3),
        .resource_version = (uint64_t)db_int(rows, 4),
        .generation = (uint64_t)db_int(rows, 7),
        .token = copy_column(rows, arena, 8),
        .status = {.phase = (enum sandbox_phase)db_int(rows, 9),
                   .reason = copy_column(rows, arena, 10),
                   .message = copy_column(rows, arena, 11),
                   .exited = db_int(rows, 12) >= 0,
                   .exit_code = (uint8_t)db_int(rows, 12),
                   .restarts = (uint32_t)db_int(rows, 13)},
    };
    struct fields spec = {.arena = arena};
    if (!json_parse(arena, db_str(rows, 5), &out->labels, err) ||
        !json_parse(arena, db_str(rows, 6), &spec.object, err))
        return fail_prefix(err, "the record of sandbox '%s' is damaged", out->name);
    out->spec = sandbox_spec_read(&spec);
    return db_finish(rows, err);
}

bool sandbox_find(struct db *db, struct arena *arena, const char *name, struct sandbox_record *out,
                  struct err *err)
{
    DB_ROWS(rows, db, SELECT_RECORD "WHERE name = ?", name);
    return read_record(&rows, arena, out, err);
}

bool sandbox_load(struct db *db, struct arena *arena, const char *id, struct sandbox_record *out,
                  struct err *err)
{
    DB_ROWS(rows, db, SELECT_RECORD "WHERE id = ?", id);
    return read_record(&rows, arena, out, err);
}

bool sandbox_next(struct db *db, struct arena *arena, int64_t row, bool past_runs,
                  struct sandbox_record *out, struct err *err)
{
    DB_ROWS(rows, db,
            SELECT_RECORD "WHERE rowid > ? AND (? OR past_run_ms IS NULL) ORDER BY rowid LIMIT 1",
            row, past_runs);
    return read_record(&rows, arena, out, err);
}

bool sandbox_stale_run(struct db *db, struct arena *arena, struct sandbox_record *out,
                       struct err *err)
{
    DB_ROWS(rows, db,
            SELECT_RECORD "WHERE past_run_ms IS NOT NULL ORDER BY past_run_ms DESC LIMIT ?, 1",
            KEPT_RUNS);
    return read_record(&rows, arena, out, err);
}

/* Writing */

static uint64_t random_number(void)
{
    uint64_t number;
    random_fill(&number, sizeof number);
    return number;
}

const char *random_id(struct arena *arena)
{
    uintmax_t high = random_number(), low = random_number();
    return arena_printf(arena, "%08jx-%04jx-4%03jx-%04jx-%012jx", high >> 32, high >> 16 & 0xffff,
                        high & 0xfff, 0x8000 | low >> 50, low & 0xffffffffffff);
}

static const char *random_name(struct arena *arena, bool transient, bool crowded)
{
    static const char *const traits[] = {"amber", "brisk", "calm",  "deft",  "early", "fair",
                                         "glad",  "hardy", "keen",  "lucid", "mild",  "neat",
                                         "plain", "quiet", "sunny", "tidy"};
    static const char *const trees[] = {"alder",  "aspen", "birch",  "cedar", "elm",   "fir",
                                        "ginkgo", "hazel", "holly",  "larch", "maple", "oak",
                                        "pine",   "rowan", "willow", "yew"};
    uint64_t number = random_number();
    if (transient)
        return arena_printf(arena, "run-%08x", (unsigned)number);
    return arena_printf(arena, "%s-%s%s", traits[number % ARRAY_LEN(traits)],
                        trees[(number >> 8) % ARRAY_LEN(trees)],
                        crowded ? arena_printf(arena, "-%06x", (unsigned)(number >> 40)) : "");
}

static bool choose_name(struct db *db, struct arena *arena, struct sandbox_record *record,
                        struct err *err)
{
    for (unsigned tries = 0; !record->name; tries++) {
        const char *name = random_name(arena, record->spec.transient, tries > 3);
        struct sandbox_record other;
        if (!sandbox_find(db, arena, name, &other, err))
            return false;
        record->name = other.id ? NULL : name;
    }
    return true;
}

static void announce(struct gateway *gateway, const struct sandbox_record *record, bool gone)
{
    const char *phase = gone ? NULL : sandbox_phase_name(record->status.phase);
    for (const struct feature *const *feature = gateway_features; *feature; feature++)
        if ((*feature)->phase_changed)
            (*feature)->phase_changed(gateway, record->id, record->name, phase);
}

/* A power cut ends a run anyway. */
static enum db_durability durability(const struct sandbox_record *record)
{
    return record->spec.transient ? DB_FLEETING : DB_DURABLE;
}

bool sandbox_insert(struct gateway *gateway, struct arena *arena, struct sandbox_record *record,
                    const struct policy *policy, const char *const *providers, struct err *err)
{
    struct db *db = gateway->db;
    struct json spec = json_object(arena);
    sandbox_spec_write(&record->spec, spec);
    AUTO_BUF struct buf spec_text = {0};
    json_write(&spec_text, spec);

    const char *id = random_id(arena);
    DB_TRANSACTION(change, db, durability(record));
    if (!choose_name(db, arena, record, err) ||
        !db_run(db, err, "DELETE FROM sandboxes WHERE name = ? AND past_run_ms IS NOT NULL",
                record->name) ||
        !db_run(db, err,
                "INSERT INTO sandboxes (id, name, created_ms, labels, spec, token, phase) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                id, record->name, clock_wall_ms(), json_object_text(arena, record->labels),
                buf_str(&spec_text), random_id(arena), PHASE_PROVISIONING) ||
        (record->approval_mode &&
         !settings_insert(db, id, SETTING_PROPOSAL_APPROVAL_MODE, record->approval_mode, err)) ||
        !revisions_begin(db, id, policy, err) || !attachments_add(db, id, providers, err) ||
        !sandbox_load(db, arena, id, record, err) || !db_commit(&change, err))
        return false;
    /* Its log begins now. A failure is the launch's to report, which tries again. */
    struct err ignored;
    (void)!folder_create(record, &ignored);
    announce(gateway, record, false);
    return true;
}

bool sandbox_set_status(struct gateway *gateway, struct sandbox_record *record,
                        struct sandbox_status status, struct err *err)
{
    bool past_run = record->spec.transient && status.phase >= PHASE_STOPPED;
    DB_TRANSACTION(change, gateway->db, durability(record));
    if (!db_run(gateway->db, err,
                "UPDATE sandboxes SET resource_version = resource_version + 1, generation = ?, "
                "token = ?, phase = ?, reason = ?, message = ?, exit_code = ?, restarts = ?, "
                "past_run_ms = nullif(?, 0) WHERE id = ?",
                record->generation, record->token, status.phase, status.reason, status.message,
                status.exited ? status.exit_code : -1, status.restarts,
                past_run ? clock_wall_ms() : 0, record->id) ||
        !db_commit(&change, err))
        return false;
    bool changed = status.phase != record->status.phase;
    record->status = status;
    record->resource_version++;
    if (changed)
        announce(gateway, record, false);
    return true;
}

bool sandbox_begin_generation(struct gateway *gateway, struct arena *arena,
                              struct sandbox_record *record, struct err *err)
{
    record->generation++;
    record->token = random_id(arena);
    return sandbox_set_status(gateway, record, (struct sandbox_status){.phase = PHASE_STARTING},
                              err);
}

bool sandbox_forget(struct gateway *gateway, const struct sandbox_record *record, struct err *err)
{
    DB_TRANSACTION(change, gateway->db, durability(record));
    if (!db_run(gateway->db, err, "DELETE FROM sandboxes WHERE id = ?", record->id) ||
        !db_commit(&change, err))
        return false;
    announce(gateway, record, true);
    return true;
}

/* Showing */

void sandbox_describe(const struct sandbox_record *record, struct arena *arena, struct json out)
{
    const struct sandbox_status *status = &record->status;
    json_add_text(out, "id", record->id);
    json_add_text(out, "name", record->name);
    json_add_text(out, "workspace", "default");
    json_add_copy(out, "labels", record->labels);
    json_add_object(out, "annotations");
    json_add_int(out, "resource_version", (int64_t)record->resource_version);
    json_add_time(out, "created_at", record->created_ms);
    json_add_text(out, "phase", sandbox_phase_name(status->phase));
    json_add_text(out, "reason", status->reason);
    json_add_text(out, "message", status->message);
    if (status->exited)
        json_add_int(out, "exit_code", status->exit_code);
    else
        json_add_text(out, "exit_code", NULL);
    json_add_int(out, "restarts", status->restarts);
    json_add_int(out, "generation", (int64_t)record->generation);

    struct sandbox_spec shown = record->spec;
    const char **names = arena_alloc(arena, cstr_list_count(shown.env) + 1, sizeof *names);
    for (size_t i = 0; shown.env[i]; i++)
        names[i] = arena_cstr(arena, (struct str){shown.env[i], strcspn(shown.env[i], "=")});
    shown.env = names;
    sandbox_spec_write(&shown, out);
}
