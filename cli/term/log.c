#include "cli/term/state.h"

#include <time.h>

static size_t kept(const struct term_log *log)
{
    return size_min(log->total, TERM_LOG_LINES);
}

static void keep(struct term_log *log, const struct logline *line)
{
    time_t seconds = (time_t)(line->time_ms / 1000);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    struct buf text = {0};
    buf_printf(&text, "%02d:%02d:%02d %.*s", local.tm_hour, local.tm_min, local.tm_sec,
               STR_ARG(line->message));
    struct log_entry *entry = &log->entries[log->total++ % TERM_LOG_LINES];
    free(entry->text);
    *entry = (struct log_entry){buf_cstr(&text), line->level};
    if (log->back)
        log->back = size_min(log->back + 1, kept(log) - 1);
}

static bool read_lines(struct term_log *log, struct err *err)
{
    struct logline line;
    for (enum log_source source; logreader_next(&log->reader, &line, &source);)
        keep(log, &line);
    return logreader_check(&log->reader, err);
}

static void on_change(struct watch *watch, uint32_t events)
{
    (void)events;
    struct term *term = CONTAINER_OF(watch, struct term, log.watch);
    struct err err;
    bool deleted = false;
    if (!logreader_refresh(&term->log.reader, &deleted, &err) || !read_lines(&term->log, &err))
        term_say(term, STYLE_BAD, "%s", err.text);
    else if (term->view == VIEW_LOG)
        term_redraw(term);
    if (deleted)
        log_close(term);
}

void log_open(struct term *term)
{
    static const struct log_query query = {.lines = TERM_LOG_LINES, .follow = true};
    struct term_log *log = &term->log;
    AUTO_ARENA struct arena arena = {0};
    const char *folder;
    struct err err;
    if (log->open ||
        !logreader_find(&arena, json_get_text(feed_sandbox(term), "name"), &folder, &err))
        return;
    log->open = true;
    log->watch.ready = on_change;
    if (!logreader_open(&log->reader, folder, &query, &err) || !read_lines(log, &err) ||
        !(loop_watch(&term->loop, &log->watch, log->reader.changes, EPOLLIN) ||
          fail_errno(&err, "cannot watch the log")))
        term_say(term, STYLE_BAD, "%s", err.text);
}

void log_close(struct term *term)
{
    struct term_log *log = &term->log;
    if (!log->open)
        return;
    loop_unwatch(&term->loop, &log->watch);
    logreader_close(&log->reader);
    for (size_t i = 0; i < kept(log); i++)
        free(log->entries[i].text);
    memset(log, 0, sizeof *log);
}

void log_move(struct term *term, ptrdiff_t steps)
{
    struct term_log *log = &term->log;
    log->back = step_within(log->back, -steps, size_max(kept(log), 1) - 1);
}

static void add_entry(struct sheet *sheet, const struct term_log *log, size_t number)
{
    static const enum style styles[] = {
        [LEVEL_INFO] = STYLE_PLAIN, [LEVEL_WARN] = STYLE_WARN, [LEVEL_ERROR] = STYLE_BAD};
    const struct log_entry *entry = &log->entries[number % TERM_LOG_LINES];
    sheet_add(sheet, styles[entry->level], str_from(entry->text));
}

void log_draw(struct term *term, size_t bottom)
{
    struct term_log *log = &term->log;
    struct screen *screen = &term->screen;
    size_t rows = bottom - screen->y - 1, oldest = log->total - kept(log);
    size_t end = log->total - log->back, first = end;

    /* Only what fills the rows is wrapped: back from the bottom one, then on if there is room. */
    struct sheet trial = draw_new_sheet(term, &screen->frame), sheet = trial;
    while (first > oldest && trial.count < rows)
        add_entry(&trial, log, --first);
    size_t hidden = trial.count - size_min(trial.count, rows);
    while (end < log->total && trial.count < rows)
        add_entry(&trial, log, end++);
    for (size_t number = first; number < end; number++)
        add_entry(&sheet, log, number);
    log->back = log->total - end;
    term->page_rows = size_max(end - first, 2) - 1;

    draw_rule(screen, log->back ? arena_printf(&screen->frame, "%zu newer; G follows", log->back)
                                : "following");
    if (!sheet.count)
        sheet_add(&sheet, STYLE_FAINT, STR("Nothing is logged yet."));
    screen_sheet(screen, &sheet, hidden, bottom);
}
