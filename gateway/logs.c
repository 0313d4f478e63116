#include "gateway/logs.h"

#include "base/file.h"
#include "base/logreader.h"
#include "base/paths.h"
#include "gateway/settings.h"

#include <fcntl.h>

enum { MOST_LINES = 10000 };

static void log_for(struct gateway *gateway, const struct event *event,
                    const struct log_stamp *stamp)
{
    AUTO_ARENA struct arena arena = {0};
    struct err err;
    const char *path;
    if (!paths_sandbox(&arena, stamp->sandbox_name, &path, &err))
        return;
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct settings settings;
    bool json = settings_load(gateway->db, &arena, stamp->sandbox_id, &settings, &err) &&
                settings_on(&settings, SETTING_OCSF_JSON_ENABLED);
    for (enum log_format format = 0; format <= (json ? LOG_JSON : LOG_TEXT); format++) {
        AUTO_BUF struct buf line = {0};
        logline_write(&line, format, event, stamp);
        (void)!logfile_append(folder, (struct log_id){LOG_GATEWAY, format}, buf_str(&line));
    }
}

void gateway_log(struct gateway *gateway, const char *sandbox_id, const struct event *event)
{
    struct log_stamp stamp = {.time_ms = clock_wall_ms(), .source = LOG_GATEWAY};
    DB_ROWS(rows, gateway->db, "SELECT id, name FROM sandboxes WHERE ?1 IS NULL OR id = ?1",
            sandbox_id);
    while (db_next(&rows)) {
        stamp.sandbox_id = db_text(&rows, 0);
        stamp.sandbox_name = db_text(&rows, 1);
        log_for(gateway, event, &stamp);
    }
    struct err err;
    if (!db_finish(&rows, &err))
        report("a line is missing from a sandbox's log: %s", err.text);
}

static void log_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                      const char *phase)
{
    if (!phase)
        return;
    bool failed = str_eq_nocase(str_from(phase), STR("error"));
    log_for(gateway,
            &(struct event){.class = EVENT_LIFECYCLE,
                            .activity = STR("UPDATE"),
                            .severity = failed ? SEVERITY_LOW : SEVERITY_INFO,
                            .message = STR("Sandbox phase changed"),
                            .fields = {{"phase", str_from(phase)}}},
            &(struct log_stamp){.time_ms = clock_wall_ms(),
                                .source = LOG_GATEWAY,
                                .sandbox_id = sandbox_id,
                                .sandbox_name = name});
}

/* ---- Reading ---- */

struct reading {
    struct request *request;
    struct logreader reader;
    struct watch watch;
};

static void describe(struct json entry, const struct logline *line, enum log_source source)
{
    static const char *const levels[] = {"info", "warn", "error"};
    json_add_int(entry, "time", (int64_t)line->time_ms);
    json_add_text(entry, "source", log_source_names[source]);
    json_add_text(entry, "level", levels[line->level]);
    json_add_str(entry, "line", line->text);
}

static void end_reading(void *owner)
{
    struct reading *reading = owner;
    loop_unwatch(&reading->request->gateway->loop, &reading->watch);
    logreader_close(&reading->reader);
}

static bool emit_lines(struct reading *reading)
{
    enum log_source source;
    for (struct logline line; logreader_next(&reading->reader, &line, &source);) {
        AUTO_ARENA struct arena arena = {0};
        struct json entry = json_object(&arena);
        describe(entry, &line, source);
        request_emit(reading->request, entry);
    }
    return logreader_check(&reading->reader, &reading->request->err);
}

static void on_change(struct watch *watch, uint32_t events)
{
    (void)events;
    struct reading *reading = CONTAINER_OF(watch, struct reading, watch);
    struct request *request = reading->request;
    bool deleted;
    bool ok = logreader_refresh(&reading->reader, &deleted, &request->err) && emit_lines(reading);
    if (!ok || deleted) {
        end_reading(reading);
        request_finish(request, ok);
    }
}

static bool follow(struct reading *reading)
{
    struct request *request = reading->request;
    if (!loop_watch(&request->gateway->loop, &reading->watch, reading->reader.changes, EPOLLIN))
        return fail_errno(&request->err, "cannot watch the log");
    request_stream(request, end_reading, reading);
    on_change(&reading->watch, 0);
    return true;
}

static bool list_lines(struct reading *reading)
{
    struct json lines = json_add_array(reading->request->reply, "lines");
    enum log_source source;
    for (struct logline line; logreader_next(&reading->reader, &line, &source);)
        describe(json_add_object(lines, NULL), &line, source);
    return logreader_check(&reading->reader, &reading->request->err);
}

static bool read_query(struct request *request, struct log_query *query)
{
    struct fields *fields = &request->query;
    *query =
        (struct log_query){.lines = fields_number(fields, "lines", LOG_DEFAULT_LINES, MOST_LINES)};
    query->format = fields_choice(fields, "format", "text|json");
    query->follow = fields_switch(fields, "tail");
    log_query_level(query, fields_choice(fields, "level", LOG_LEVEL_CHOICES));
    unsigned choice = fields_choice(fields, "source", LOG_SOURCE_CHOICES);
    for (enum log_source source = 0; source < LOG_SOURCES; source++)
        query->without[source] = choice && choice != source + 1;
    const char *since = fields_text(fields, "since");
    return request_check(request) &&
           (!since || log_query_since(query, since, &request->err) || refuse_as(request, 400));
}

static bool get_logs(struct request *request)
{
    struct log_query query;
    if (!read_query(request, &query))
        return false;
    const char *folder;
    if (!logreader_find(&request->arena, request_param(request, "sandbox"), &folder, &request->err))
        return refuse_as(request, 404);

    struct reading *reading = ARENA_NEW(&request->arena, struct reading);
    *reading = (struct reading){.request = request, .watch.ready = on_change};
    bool ok = logreader_open(&reading->reader, folder, &query, &request->err) &&
              (query.follow ? follow(reading) : list_lines(reading));
    if (!ok || !query.follow)
        end_reading(reading);
    return ok;
}

const struct feature feature_logs = {
    .routes = (const struct route[]){{"GET", "/v1/sandboxes/{sandbox}/logs", get_logs}, {0}},
    .phase_changed = log_phase,
};
