#include "base/event.h"

#include "base/text.h"

enum { REASON_LIMIT = 256, MESSAGE_LIMIT = 120, TEXT_LIMIT = 1024, WORD_LIMIT = 4096 };

static const struct str class_names[] = {
    [EVENT_NET] = STR_INIT("NET:"),         [EVENT_HTTP] = STR_INIT("HTTP:"),
    [EVENT_CONFIG] = STR_INIT("CONFIG:"),   [EVENT_PROC] = STR_INIT("PROC:"),
    [EVENT_FINDING] = STR_INIT("FINDING:"), [EVENT_LIFECYCLE] = STR_INIT("LIFECYCLE:"),
};

static const struct str severity_tags[] = {
    [SEVERITY_INFO] = STR_INIT(" [INFO]"),     [SEVERITY_LOW] = STR_INIT(" [LOW]"),
    [SEVERITY_MEDIUM] = STR_INIT(" [MED]"),    [SEVERITY_HIGH] = STR_INIT(" [HIGH]"),
    [SEVERITY_CRITICAL] = STR_INIT(" [CRIT]"), [SEVERITY_FATAL] = STR_INIT(" [FATAL]"),
};

static const struct str action_words[] = {
    [ACTION_NONE] = STR_INIT(""),
    [ACTION_ALLOWED] = STR_INIT(" ALLOWED"),
    [ACTION_DENIED] = STR_INIT(" DENIED"),
    [ACTION_AUDIT] = STR_INIT(" AUDIT"),
};

/* With no blank or bracket of its own, a value cannot pose as the next field. */
static void add_word(struct buf *out, struct str prefix, struct str word)
{
    buf_add(out, prefix);
    text_escape_cut(out, word, " []\\", WORD_LIMIT);
}

static void add_bracket(struct buf *out, struct str opening, struct str text, size_t limit)
{
    if (!text.len)
        return;
    buf_add(out, opening);
    text_escape_cut(out, text, "[]", limit);
    buf_add_char(out, ']');
}

static void add_process(struct buf *out, const struct event *event)
{
    add_word(out, STR(" "), event->binary.len ? event->binary : STR("-"));
    buf_add_char(out, '(');
    buf_add_u64(out, event->pid);
    buf_add_char(out, ')');
}

static void add_path(struct buf *out, struct str path)
{
    while (path.len <= WORD_LIMIT &&
           str_starts(str_skip(path, str_find(path, '[')), STR(PLACEHOLDER_SHOWN))) {
        struct str before = str_head(path, str_find(path, '['));
        add_word(out, STR(""), before);
        buf_add(out, STR(PLACEHOLDER_SHOWN));
        path = str_skip(path, before.len + strlen(PLACEHOLDER_SHOWN));
    }
    add_word(out, STR(""), path);
}

void event_format_target(const struct event *event, struct buf *out)
{
    bool is_url = event->class == EVENT_HTTP && event->scheme.len;
    if (is_url) {
        add_word(out, STR(""), event->scheme);
        buf_add(out, STR("://"));
    }
    bool bracketed = event->port && str_has(event->host, ':');
    add_word(out, bracketed ? STR("[") : STR(""), event->host);
    if (bracketed)
        buf_add_char(out, ']');
    bool implied = is_url && event->port == (str_eq(event->scheme, STR("https")) ? 443 : 80);
    if (event->port && !implied) {
        buf_add_char(out, ':');
        buf_add_u64(out, event->port);
    }
    add_path(out, event->path);
}

static void add_traffic(struct buf *out, const struct event *event)
{
    if (event->class == EVENT_HTTP) {
        add_word(out, STR(" "), event->activity);
    } else if (event->binary.len || event->action != ACTION_NONE) {
        add_process(out, event);
        buf_add(out, event->host.len ? STR(" ->") : STR(""));
    }
    if (event->host.len) {
        buf_add_char(out, ' ');
        event_format_target(event, out);
    }
    if (event->engine.len) {
        add_word(out, STR(" [policy:"), event->policy.len ? event->policy : STR("-"));
        add_word(out, STR(" engine:"), event->engine);
        buf_add_char(out, ']');
    }
    add_bracket(out, STR(" [msg:"), event->message, MESSAGE_LIMIT);
}

static void add_fields(struct buf *out, const struct event *event)
{
    size_t start = out->len;
    for (size_t i = 0; i < EVENT_FIELDS && event->fields[i].key; i++) {
        if (!event->fields[i].value.len)
            continue;
        buf_add(out, out->len == start ? STR(" [") : STR(" "));
        buf_add(out, str_from(event->fields[i].key));
        add_word(out, STR(":"), event->fields[i].value);
    }
    if (out->len > start)
        buf_add_char(out, ']');
}

void event_format(const struct event *event, struct buf *out)
{
    add_word(out, class_names[event->class], event->activity);
    buf_add(out, severity_tags[event->severity]);
    buf_add(out, action_words[event->action]);
    switch (event->class) {
    case EVENT_NET:
    case EVENT_HTTP:
        add_traffic(out, event);
        break;
    case EVENT_PROC:
        add_process(out, event);
        if (event->exited)
            buf_printf(out, " [exit:%d]", event->exit_code);
        add_bracket(out, STR(" [msg:"), event->message, MESSAGE_LIMIT);
        break;
    case EVENT_FINDING:
        buf_add(out, STR(" \""));
        text_escape_cut(out, event->message, "\\\"", MESSAGE_LIMIT);
        add_word(out, STR("\" [type:"), event->type);
        buf_add_char(out, ']');
        break;
    case EVENT_CONFIG:
    case EVENT_LIFECYCLE:
        buf_add_char(out, ' ');
        text_escape_cut(out, event->message, "", TEXT_LIMIT);
        break;
    }
    add_fields(out, event);
    if (event->repeats)
        buf_printf(out, " [count:%ju]", (uintmax_t)event->repeats);
    add_bracket(out, STR(" [reason:"), event->reason, REASON_LIMIT);
}

bool event_read_verdict(struct str text, enum event_severity *severity, enum event_action *action)
{
    for (*severity = SEVERITY_INFO; !str_consume(&text, severity_tags[*severity]); ++*severity)
        if (*severity == SEVERITY_FATAL)
            return false;
    for (*action = ACTION_ALLOWED; *action <= ACTION_AUDIT; ++*action)
        if (str_starts(text, action_words[*action]))
            return true;
    *action = ACTION_NONE;
    return true;
}

struct event *event_copy(struct arena *arena, const struct event *event)
{
    struct event *copy = ARENA_NEW(arena, struct event);
    *copy = *event;
    struct str *texts[] = {&copy->activity, &copy->binary, &copy->host,   &copy->scheme,
                           &copy->path,     &copy->policy, &copy->engine, &copy->reason,
                           &copy->message,  &copy->type,   &copy->mode,   &copy->address};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = arena_str(arena, *texts[i]);
    for (size_t i = 0; i < EVENT_FIELDS; i++)
        copy->fields[i].value = arena_str(arena, copy->fields[i].value);
    struct str *ancestors = arena_alloc(arena, event->ancestor_count, sizeof *ancestors);
    for (size_t i = 0; i < event->ancestor_count; i++)
        ancestors[i] = arena_str(arena, event->ancestors[i]);
    copy->ancestors = ancestors;
    return copy;
}
