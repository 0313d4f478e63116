#include "gateway/chunks.h"

#include "base/encode.h"

/* For each sandbox. What a person has decided is always kept. */
enum { KEPT_HISTORY = 5000, KEPT_REJECTIONS = 1000, PRUNE_EVERY = 128 };

static const char *const stage_names[] = {"connection", "request",  "address",
                                          "executable", "proposal", "command"};

const char *chunk_stage_name(const struct chunk *chunk)
{
    return stage_names[chunk->stage];
}

const char *chunk_source(const struct chunk *chunk)
{
    return chunk->stage >= STAGE_PROPOSAL ? "agent_authored" : "mechanistic";
}

bool chunk_is_flagged(const struct chunk *chunk)
{
    return yyjson_arr_size(yyjson_obj_get(chunk->review, "findings")) ||
           yyjson_arr_size(yyjson_obj_get(chunk->review, "notes"));
}

/* Storing */

static void add_evidence(const struct chunk *chunk, struct json out)
{
    AUTO_BUF struct buf hex = {0};
    char address[ADDRESS_TEXT_SIZE];
    buf_add_hex(&hex, &chunk->denial.digest, sizeof chunk->denial.digest);
    json_add_text(out, "sha256", chunk->stage == DENIAL_EXECUTABLE ? buf_cstr(&hex) : NULL);
    json_add_text(out, "address",
                  chunk->stage == DENIAL_ADDRESS ? address_format(&chunk->denial.address, address)
                                                 : NULL);
}

static void write_facts(const struct chunk *chunk, struct arena *arena, struct buf *out)
{
    struct json facts = json_object(arena);
    json_add_int(facts, "stage", chunk->stage);
    json_add_str(facts, "host", chunk->denial.host);
    json_add_int(facts, "port", chunk->denial.port);
    json_add_str(facts, "method", chunk->denial.method);
    json_add_str(facts, "path", chunk->denial.path);
    json_add_str(facts, "rpc_method", chunk->denial.rpc_method);
    json_add_str(facts, "tool", chunk->denial.tool);
    json_add_int(facts, "revision", chunk->denial.revision);
    add_evidence(chunk, facts);
    json_add_text(facts, "rule_name", chunk->rule_name);
    json_add_text(facts, "summary", chunk->summary);
    json_add_str(facts, "rationale", chunk->rationale);
    json_write(out, facts);
}

static bool read_facts(yyjson_val *facts, struct chunk *chunk, struct err *err)
{
    struct msg_denial *denial = &chunk->denial;
    chunk->stage = (unsigned)json_get_int(facts, "stage");
    denial->kind = chunk->stage;
    denial->host = str_from(json_get_text(facts, "host"));
    denial->port = (uint16_t)json_get_int(facts, "port");
    denial->method = str_from(json_get_text(facts, "method"));
    denial->path = str_from(json_get_text(facts, "path"));
    denial->rpc_method = str_from(json_get_text(facts, "rpc_method"));
    denial->tool = str_from(json_get_text(facts, "tool"));
    denial->revision = (uint32_t)json_get_int(facts, "revision");
    chunk->rule_name = json_get_text(facts, "rule_name");
    chunk->summary = json_get_text(facts, "summary");
    chunk->rationale = json_str(yyjson_obj_get(facts, "rationale"));

    AUTO_BUF struct buf digest = {0};
    if (hex_decode(&digest, str_from(json_get_text(facts, "sha256"))) &&
        digest.len == sizeof denial->digest)
        memcpy(&denial->digest, digest.ptr, digest.len);
    bool sound = chunk->stage == DENIAL_ADDRESS
                     ? address_parse(str_from(json_get_text(facts, "address")), &denial->address)
                     : chunk->stage <= STAGE_COMMAND;
    return (sound && chunk->status < CHUNK_STATUSES) ||
           fail(err, "the store's chunk %s is damaged; delete its sandbox", chunk->id);
}

bool chunk_next(struct db_rows *rows, struct arena *arena, struct chunk *out, struct err *err)
{
    *out = (struct chunk){0};
    if (!db_next(rows))
        return db_finish(rows, err);
    *out = (struct chunk){
        .row = db_int(rows, 0),
        .id = arena_cstr(arena, db_str(rows, 1)),
        .sandbox_id = arena_cstr(arena, db_str(rows, 2)),
        .sandbox = arena_cstr(arena, db_str(rows, 3)),
        .key = arena_cstr(arena, db_str(rows, 4)),
        .site = arena_cstr(arena, db_str(rows, 5)),
        .denial.binary = arena_str(arena, db_str(rows, 6)),
        .created_ms = (uint64_t)db_int(rows, 8),
        .status = (enum chunk_status)db_int(rows, 9),
        .deciding = db_int(rows, 10),
        .judged = arena_cstr(arena, db_str(rows, 11)),
        .hits = (uint64_t)db_int(rows, 13),
        .seen_ms = (uint64_t)db_int(rows, 14),
        .decided_ms = (uint64_t)db_int(rows, 15),
        .decided_by = arena_cstr(arena, db_str(rows, 16)),
        .reason = arena_cstr(arena, db_str(rows, 17)),
        .policy_version = (uint64_t)db_int(rows, 18),
        .expires_at = (uint64_t)db_int(rows, 19),
        .rule = arena_str(arena, db_str(rows, 20)),
    };
    yyjson_val *facts;
    return json_parse(arena, db_str(rows, 7), &facts, err) && read_facts(facts, out, err) &&
           json_parse(arena, db_str(rows, 12), &out->review, err);
}

bool chunk_first(struct db_rows *rows, struct arena *arena, struct chunk *out, struct err *err)
{
    return chunk_next(rows, arena, out, err) && (!out->row || db_finish(rows, err));
}

bool chunk_find(struct db *db, struct arena *arena, const char *sandbox_id, struct str id,
                struct chunk *out, struct err *err)
{
    CHUNK_ROWS(rows, db, "id = ? AND sandbox = ?", id, sandbox_id);
    return chunk_first(&rows, arena, out, err);
}

bool chunk_require(struct request *request, const struct sandbox_record *sandbox, const char *id,
                   struct chunk *out)
{
    return chunk_find(request->gateway->db, &request->arena, sandbox->id, str_from(id), out,
                      &request->err) &&
           (out->row || refuse(request, 404, "there is no chunk '%.80s'; see 'ultari rule get %s'",
                               id, sandbox->name));
}

bool chunk_insert(struct db *db, struct arena *arena, struct chunk *chunk, struct err *err)
{
    AUTO_BUF struct buf facts = {0};
    write_facts(chunk, arena, &facts);
    chunk->id = random_id(arena);
    DB_TRANSACTION(change, db, DB_FLEETING);
    if (!db_run(
            db, err,
            "INSERT INTO chunks (id, sandbox, key, site, stage, binary, facts, created_ms, rule)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            chunk->id, chunk->sandbox_id, chunk->key, chunk->site, chunk->stage,
            chunk->denial.binary, buf_str(&facts), chunk->created_ms, chunk->rule))
        return false;
    chunk->row = db_last_row(db);
    return chunk_update(db, chunk, err) && chunk_remember(db, chunk, "created", err) &&
           db_commit(&change, err);
}

bool chunk_update(struct db *db, const struct chunk *chunk, struct err *err)
{
    AUTO_FREE char *review = yyjson_val_write(chunk->review, 0, NULL);
    DB_TRANSACTION(change, db, DB_FLEETING);
    return db_run(db, err,
                  "UPDATE chunks SET status = ?, deciding = ?, judged = ?, review = ?, hits = ?,"
                  " seen_ms = ?, decided_ms = ?, decided_by = ?, reason = ?, policy_version = ?,"
                  " expires_at = ? WHERE serial = ?",
                  chunk->status, chunk->deciding, chunk->judged, review, chunk->hits,
                  chunk->seen_ms, chunk->decided_ms, chunk->decided_by, chunk->reason,
                  chunk->policy_version, chunk->expires_at, chunk->row) &&
           (chunk->status != CHUNK_APPROVED ||
            db_run(db, err, "UPDATE chunks SET rule = ? WHERE serial = ?", chunk->rule,
                   chunk->row)) &&
           db_commit(&change, err);
}

static bool prune(struct db *db, const char *sandbox_id, struct err *err)
{
    return db_run(db, err,
                  "DELETE FROM chunk_history WHERE rowid IN (SELECT rowid FROM chunk_history"
                  " WHERE sandbox = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                  sandbox_id, KEPT_HISTORY) &&
           db_run(db, err,
                  "DELETE FROM chunks WHERE serial IN (SELECT serial FROM chunks WHERE sandbox = ?"
                  " AND status = ? AND decided_by != 'user' ORDER BY decided_ms DESC LIMIT -1 "
                  "OFFSET ?)",
                  sandbox_id, CHUNK_REJECTED, KEPT_REJECTIONS);
}

bool chunk_remember(struct db *db, const struct chunk *chunk, const char *event, struct err *err)
{
    AUTO_BUF struct buf detail = {0};
    buf_add(&detail, str_from(chunk->summary));
    if (str_choice("approved|rejected", str_from(event)) >= 0)
        buf_printf(&detail, "; by %s%s%s", chunk->decided_by,
                   str_from(chunk->reason).len ? ": " : "", chunk->reason ? chunk->reason : "");
    return db_run(db, err, "INSERT INTO chunk_history VALUES (?, ?, ?, ?, ?, ?)", chunk->sandbox_id,
                  clock_wall_ms(), event, chunk->id, chunk->rule_name, buf_str(&detail)) &&
           (db_last_row(db) % PRUNE_EVERY || prune(db, chunk->sandbox_id, err));
}

bool chunks_add_pins(struct db *db, struct arena *arena, const char *sandbox_id,
                     struct msg_configure *out, struct err *err)
{
    struct approved_pin *pins = NULL;
    CHUNK_ROWS(rows, db, "sandbox = ? AND status = ? AND stage = ?", sandbox_id, CHUNK_APPROVED,
               DENIAL_EXECUTABLE);
    for (struct chunk chunk; chunk_next(&rows, arena, &chunk, err);) {
        out->pins = pins;
        if (!chunk.row)
            return true;
        *ARENA_PUSH(arena, pins, out->pin_count) =
            (struct approved_pin){chunk.denial.binary, chunk.denial.digest};
    }
    return false;
}

/* Showing */

static double confidence(const struct chunk *chunk)
{
    uint16_t port = chunk->denial.port;
    if (chunk->stage >= STAGE_PROPOSAL)
        return 0.75;
    int percent = 50 + 10 * (chunk->hits >= 3) + 10 * (chunk->hits >= 10);
    percent +=
        15 * (port == 443 || port == 80 || port == 22) - 20 * (chunk->stage == DENIAL_ADDRESS);
    return percent / 100.0;
}

void chunk_describe(const struct chunk *chunk, struct arena *arena, struct json out)
{
    yyjson_val *rule;
    if (!json_parse(arena, chunk->rule, &rule, &(struct err){""}))
        rule = NULL;
    json_add_text(out, "id", chunk->id);
    json_add_text(out, "sandbox", chunk->sandbox);
    json_add_text(out, "status", chunk_status_name(chunk->status));
    json_add_text(out, "source", chunk_source(chunk));
    json_add_text(out, "stage", chunk_stage_name(chunk));
    json_add_text(out, "rule_name", chunk->rule_name);
    json_add_copy(out, "proposed_rule", chunk->stage == STAGE_COMMAND ? NULL : rule);
    if (chunk->stage == STAGE_COMMAND)
        json_add_copy(out, "request", rule);
    json_add_text(out, "summary", chunk->summary);
    json_add_str(out, "binary", chunk->denial.binary);
    json_add_str(out, "rationale", chunk->rationale);
    add_evidence(chunk, out);
    yyjson_obj_iter keys = yyjson_obj_iter_with(chunk->review);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));)
        json_add_copy(out, json_str(key).ptr, yyjson_obj_iter_get_val(key));
    json_add_int(out, "hit_count", (int64_t)chunk->hits);
    yyjson_mut_obj_add_real(out.doc, out.value, "confidence", confidence(chunk));
    json_add_time(out, "created_at", chunk->created_ms);
    json_add_time(out, "last_seen_at", chunk->seen_ms);
    json_add_time(out, "decided_at", chunk->decided_ms);
    json_add_str(out, "decided_by", str_from(chunk->decided_by));
    json_add_str(out, "rejection_reason", str_from(chunk->reason));
    json_add_int(out, "policy_version", (int64_t)chunk->policy_version);
    json_add_time(out, "expires_at", chunk->expires_at * 1000);
}
