#include "supervisor/audit.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { SUMMARY_TEXT_LIMIT = 200 };

/* Warnings beyond this rate are marked as a flood. They are written like any other, but do not
 * outlast rotation, where they would take the place of earlier ones. */
enum { WARNING_BURST = 256 << 10, MS_PER_WARNING_BYTE = 16, FLOOD_COUNT_MS = 30000 };

static bool is_warning(const struct event *event)
{
    return event->severity >= SEVERITY_MEDIUM || event->action == ACTION_DENIED ||
           event->action == ACTION_AUDIT;
}

static bool is_flooded(struct audit *audit)
{
    uint64_t repaid = (audit->queue.loop->now - audit->debt_ms) / MS_PER_WARNING_BYTE;
    audit->debt_ms += repaid * MS_PER_WARNING_BYTE;
    audit->warning_debt -= size_min(repaid, audit->warning_debt);
    return audit->warning_debt > WARNING_BURST;
}

static void add_lines(struct audit *audit, const struct event *event, bool flood)
{
    bool warning = is_warning(event);
    struct log_stamp stamp = {.time_ms = clock_wall_ms(),
                              .source = LOG_SANDBOX,
                              .sandbox_id = audit->sandbox_id,
                              .sandbox_name = audit->sandbox_name,
                              .flood = flood};
    struct buf *out = logqueue_lines(&audit->queue, warning && !flood);
    size_t start = out[LOG_TEXT].len;
    logline_write(&out[LOG_TEXT], LOG_TEXT, event, &stamp);
    if (audit->json)
        logline_write(&out[LOG_JSON], LOG_JSON, event, &stamp);
    if (warning && !flood)
        audit->warning_debt += out[LOG_TEXT].len - start;
}

/* Writes the count, if there is one, and starts it again. */
static void note_count(struct audit *audit, uint64_t *count, const char *what)
{
    if (!*count)
        return;
    char text[96];
    (void)snprintf(text, sizeof text, "%" PRIu64 " %s", *count, what);
    add_lines(audit,
              &(struct event){.class = EVENT_CONFIG,
                              .activity = STR("DEGRADED"),
                              .severity = SEVERITY_MEDIUM,
                              .message = str_from(text)},
              false);
    *count = 0;
}

static void note_dropped(struct audit *audit)
{
    note_count(audit, &audit->dropped, "events were dropped because the disk fell behind");
}

static void note_flood(struct timer *timer)
{
    struct audit *audit = CONTAINER_OF(timer, struct audit, flood_count);
    note_count(audit, &audit->flooded, "warnings came in a flood");
}

static void write_event(struct event_sink *sink, const struct event *event)
{
    struct audit *audit = CONTAINER_OF(sink, struct audit, writer);
    if (!logqueue_has_room(&audit->queue, is_warning(event))) {
        audit->dropped += size_max(event->repeats, 1);
        return;
    }
    if (audit->dropped && logqueue_has_room(&audit->queue, false))
        note_dropped(audit);
    bool flood = is_warning(event) && is_flooded(audit);
    if (flood && !audit->flooded)
        timer_start(audit->queue.loop, &audit->flood_count, FLOOD_COUNT_MS);
    audit->flooded += flood ? size_max(event->repeats, 1) : 0;
    add_lines(audit, event, flood);
}

/* A request's reason begins by repeating the request: "L7_REQUEST deny GET host/path reason=". */
static struct str plain_reason(const struct event *event)
{
    struct str reason = event->reason.len ? event->reason : event->message, word;
    if (str_starts(reason, STR("L7_REQUEST ")))
        while (!str_consume(&reason, STR("reason=")) && str_cut(reason, ' ', &word, &reason))
            continue;
    return reason;
}

static void describe_denial(const struct event *event, struct buf *out)
{
    struct str who = event->class == EVENT_HTTP ? event->activity : event->binary;
    text_escape_cut(out, who.len ? who : STR("-"), "", SUMMARY_TEXT_LIMIT);
    if (event->host.len) {
        buf_add(out, event->class == EVENT_HTTP ? STR(" ") : STR(" -> "));
        struct event brief = *event;
        brief.path = str_head(event->path, SUMMARY_TEXT_LIMIT);
        event_format_target(&brief, out);
    }
    buf_add(out, STR(": "));
    text_escape_cut(out, plain_reason(event), "", SUMMARY_TEXT_LIMIT);
}

static void count_denial(struct audit *audit, const struct event *event)
{
    audit->denials++;
    AUTO_BUF struct buf text = {0};
    describe_denial(event, &text);
    for (size_t i = 0; i < AUDIT_SUMMARY_ROWS; i++) {
        struct audit_row *row = &audit->rows[i];
        if (!row->count)
            buf_add(&row->text, buf_str(&text));
        if (str_eq(buf_str(&row->text), buf_str(&text))) {
            row->count++;
            return;
        }
    }
}

static void emit(struct event_sink *sink, const struct event *event)
{
    struct audit *audit = CONTAINER_OF(sink, struct audit, sink);
    if (event->action == ACTION_DENIED)
        count_denial(audit, event);
    /* What went out, and what changed, always has a line of its own. */
    bool futile = event->action == ACTION_DENIED ||
                  (event->severity > SEVERITY_INFO && event->action == ACTION_NONE &&
                   event->class != EVENT_CONFIG);
    event_emit(futile ? &audit->repeats.sink : &audit->writer, event);
}

bool audit_open(struct audit *audit, struct loop *loop, int folder, struct err *err)
{
    *audit = (struct audit){
        .sink.emit = emit, .writer.emit = write_event, .flood_count.fire = note_flood};
    repeats_init(&audit->repeats, loop, &audit->writer);
    return logqueue_open(&audit->queue, loop, folder, err);
}

void audit_summary(const struct audit *audit, const char *sandbox, struct buf *out)
{
    if (!audit->denials)
        return;
    buf_printf(out, "denied %" PRIu64 " attempt%s; see 'ultari logs %s'\n", audit->denials,
               audit->denials == 1 ? "" : "s", sandbox);
    uint64_t unlisted = audit->denials;
    for (size_t i = 0; i < AUDIT_SUMMARY_ROWS && audit->rows[i].count; i++) {
        const struct audit_row *row = &audit->rows[i];
        buf_printf(out, "  %" PRIu64 "x %.*s\n", row->count, STR_ARG(buf_str(&row->text)));
        unlisted -= row->count;
    }
    if (unlisted)
        buf_printf(out, "  and %" PRIu64 " more\n", unlisted);
}

bool audit_close(struct audit *audit, struct err *err)
{
    repeats_flush(&audit->repeats);
    timer_stop(audit->queue.loop, &audit->flood_count);
    note_flood(&audit->flood_count);
    note_dropped(audit);
    for (size_t i = 0; i < AUDIT_SUMMARY_ROWS; i++)
        buf_free(&audit->rows[i].text);
    return logqueue_close(&audit->queue, err);
}
