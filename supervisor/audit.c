#include "supervisor/audit.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { SUMMARY_TEXT_LIMIT = 200 };

static void add_line(struct buf *out, const struct event *event)
{
    event_format_line(event, clock_wall_ms(), STR("sandbox"), out);
}

static void note_dropped(struct audit *audit, struct buf *out)
{
    char text[96];
    (void)snprintf(text, sizeof text,
                   "%" PRIu64 " events were dropped because the disk fell behind", audit->dropped);
    add_line(out, &(struct event){.class = EVENT_CONFIG,
                                  .activity = STR("DEGRADED"),
                                  .severity = SEVERITY_MEDIUM,
                                  .message = str_from(text)});
    audit->dropped = 0;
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
    text_escape_cut(out, event->reason.len ? event->reason : event->message, "",
                    SUMMARY_TEXT_LIMIT);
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
    struct buf *out = logfile_line(&audit->file);
    if (!out) {
        audit->dropped++;
        return;
    }
    if (audit->dropped)
        note_dropped(audit, out);
    add_line(out, event);
}

bool audit_open(struct audit *audit, struct loop *loop, int folder, struct err *err)
{
    *audit = (struct audit){.sink.emit = emit};
    return logfile_open(&audit->file, loop, folder, AUDIT_FILE, err);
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
    if (audit->dropped)
        note_dropped(audit, &audit->file.waiting);
    for (size_t i = 0; i < AUDIT_SUMMARY_ROWS; i++)
        buf_free(&audit->rows[i].text);
    return logfile_close(&audit->file, err);
}
