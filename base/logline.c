#include "base/logline.h"

#include "base/logcall.h"
#include "base/ocsf.h"

#define FRAME_END "] [OCSF ] [ocsf] "
#define FLOOD_MARK " flood=true"

const char *const log_source_names[] = {[LOG_GATEWAY] = "gateway", [LOG_SANDBOX] = "sandbox"};

static void write_text(struct buf *out, const struct event *event, const struct log_stamp *stamp)
{
    buf_add_char(out, '[');
    buf_add_u64(out, stamp->time_ms / 1000);
    buf_add_char(out, '.');
    for (uint64_t place = 100; place; place /= 10)
        buf_add_char(out, (char)('0' + stamp->time_ms / place % 10));
    buf_add(out, STR("] ["));
    buf_add(out, str_from(log_source_names[stamp->source]));
    buf_add(out, STR(FRAME_END));
    event_format(event, out);
    if (stamp->flood)
        buf_add(out, STR(FLOOD_MARK));
    logcall_write(out, event);
}

void logline_write(struct buf *out, enum log_format format, const struct event *event,
                   const struct log_stamp *stamp)
{
    if (format == LOG_JSON)
        ocsf_write(out, event, stamp);
    else
        write_text(out, event, stamp);
    buf_add_char(out, '\n');
}

static bool take_number(struct str *rest, char end, uint64_t *number)
{
    struct str digits;
    return str_cut(*rest, end, &digits, rest) && str_to_u64(digits, UINT64_MAX / 2000, number);
}

static enum log_level level_of(uint64_t severity, bool violation)
{
    if (severity >= SEVERITY_HIGH)
        return LEVEL_ERROR;
    return severity == SEVERITY_MEDIUM || violation ? LEVEL_WARN : LEVEL_INFO;
}

static bool read_text(struct str rest, struct logline *out)
{
    uint64_t seconds, ms;
    if (!take_number(&rest, '.', &seconds) || !take_number(&rest, ']', &ms))
        return false;
    out->time_ms = seconds * 1000 + ms;
    rest = str_skip(rest, str_find(rest, ']'));
    if (!str_consume(&rest, STR(FRAME_END)))
        return false;
    out->call = logcall_find(rest);
    rest.len -= out->call.len;
    out->text.len -= out->call.len;
    out->message = rest;
    rest = str_skip(rest, str_find(rest, ' '));
    enum event_severity severity;
    enum event_action action;
    if (!event_read_verdict(rest, &severity, &action))
        return false;
    out->level = level_of(severity, action == ACTION_DENIED || action == ACTION_AUDIT);
    out->flood = str_ends(rest, STR(FLOOD_MARK));
    return true;
}

static bool read_json(struct str rest, struct logline *out)
{
    uint64_t severity_id, disposition_id = OCSF_ALLOWED;
    if (!take_number(&rest, ',', &out->time_ms) || !str_consume(&rest, STR("\"severity_id\":")) ||
        !take_number(&rest, ',', &severity_id) || !str_ends(rest, STR("}")))
        return false;
    if (str_consume(&rest, STR("\"disposition_id\":")) && !take_number(&rest, ',', &disposition_id))
        return false;
    out->level = level_of(severity_id - 1, disposition_id != OCSF_ALLOWED);
    out->flood = str_ends(rest, STR("\"flood\":true}}"));
    return true;
}

bool logline_read(struct str text, struct logline *out)
{
    out->stored = out->text = text;
    out->call = STR("");
    if (str_consume(&text, STR("[")))
        return read_text(text, out);
    return str_consume(&text, STR("{\"time\":")) && read_json(text, out);
}
