/* `ultari term` (docs/term.md), and what its files share.
 *
 *     term.c     the command, signals and frames
 *     feed.c     what the gateway knows, fetched when it says that something changed
 *     log.c      the chosen sandbox's log
 *     review.c   the chosen proposal, and whether a key may decide it
 *     draw.c     the screen
 *     input.c    what keys do
 *     act.c      requests and commands */
#pragma once

#include "base/logreader.h"
#include "base/loop.h"
#include "cli/term/keys.h"
#include "cli/term/screen.h"
#include "gateway/client.h"

enum {
    TERM_ID_SIZE = 128,
    TERM_LOG_LINES = 2000,
    /* How long something is on the screen before a key can decide it. What came unasked gets
     * longer than a held key waits before it repeats. */
    TERM_GLANCE_MS = 200,
    TERM_SURPRISE_MS = 750,
};

struct term_id {
    char text[TERM_ID_SIZE];
};

struct records {
    yyjson_val **items;
    size_t count;
};

struct feed {
    struct feed_stream {
        struct term *term;
        struct api api;
        struct watch watch;
    } streams[2];
    struct timer fetch, retry;
    uint64_t next_fetch, retry_ms;
    bool online;

    struct arena arena; /* holds the rest */
    struct records sandboxes;
    struct records pending; /* of every sandbox */
    yyjson_val *details;    /* of the chosen sandbox, with its policy; NULL until fetched */
    struct records chunks;  /* likewise */
};

struct term_log {
    struct logreader reader;
    struct watch watch;
    bool open;
    struct log_entry {
        char *text;
        enum log_level level;
    } entries[TERM_LOG_LINES]; /* a ring */
    size_t total;              /* ever added */
    size_t back;               /* entries below the bottom row; 0 follows */
};

struct review {
    struct term_id chosen; /* empty for none */
    bool lost;             /* it went away, so only a key chooses another */
    bool deciding;         /* if it goes now, that was our doing */
    size_t place;          /* where it last was in the list */
    bool by_key;           /* the choice that is not yet drawn was the user's */
    size_t top, scroll;    /* of the list, and of the text */

    /* What the last frame showed. */
    struct term_id shown, token;
    size_t lines_seen, lines_needed;
    uint64_t armed_at;
};

enum view { VIEW_RULES, VIEW_LOG, VIEW_POLICY };
enum question { ASK_NOTHING, ASK_REASON, ASK_NAME, ASK_DELETE, ASK_APPROVE_ALL };

/* What a question is about is fixed when it is asked. */
struct prompt {
    enum question question;
    uint64_t armed_at; /* for a yes */
    struct buf answer;
    struct arena arena;
    const char *title, *path;
    struct json body;
    bool has_chosen;    /* the chosen proposal is among those listed */
    struct sheet sheet; /* if it has lines, they replace the view */
};

/* One at a time. */
struct action {
    struct arena arena;
    struct api api;
    struct watch answer;
    const char *success;
    pid_t child;
    int child_errors;
};

struct term {
    struct loop loop;
    struct err *err;
    struct screen screen;
    struct watch signals, keys;
    struct timer frame, escape;
    uint64_t next_frame;
    struct buf typed;
    bool pasting, too_small;

    struct feed feed;
    struct term_id sandbox; /* its id; empty for none */
    size_t sandboxes_top, policy_scroll;
    size_t view_rows, page_rows; /* as last drawn: the view, and its part that scrolls */
    enum view view;
    bool in_view; /* the keys move in the view, not among the sandboxes */
    struct term_log log;
    struct review review;
    struct prompt prompt;
    struct action action;
    struct err notice;
    enum style notice_style;
};

static inline struct term_id term_id_of(yyjson_val *record, const char *member)
{
    struct term_id id = {0};
    return str_to_cstr(json_str(yyjson_obj_get(record, member)), id.text, sizeof id.text)
               ? id
               : (struct term_id){0};
}

static inline bool member_is(yyjson_val *record, const char *member, const char *text)
{
    return strcmp(json_get_text(record, member), text) == 0;
}

/* Moves by `steps` within 0 to `last`. */
static inline size_t step_within(size_t at, ptrdiff_t steps, size_t last)
{
    return size_min(steps < 0 ? at - size_min(at, (size_t)-steps) : at + (size_t)steps, last);
}

/* ---- term.c ---- */

void term_redraw(struct term *term);
/* Shows a line until the next key. */
#define term_say(term, style, ...) \
    (err_set(&(term)->notice, __VA_ARGS__), (term)->notice_style = (style), term_redraw(term))
/* Gives up the terminal, and takes it again. */
void term_pause(struct term *term);
void term_resume(struct term *term);
/* As Ctrl-Z would; returns once we are continued. */
void term_suspend(void);

/* ---- feed.c ---- */

/* The place of the record with that id, or `count`; and the record, or NULL. */
size_t records_place(struct records records, const struct term_id *id);
yyjson_val *records_find(struct records records, const struct term_id *id);

/* If it fails, or the gateway goes later, the feed waits for one to be started. */
MUST_USE bool feed_connect(struct term *term, bool start_gateway, struct err *err);
void feed_close(struct term *term);
void feed_refresh(struct term *term);
/* The chosen one, or NULL. */
yyjson_val *feed_sandbox(const struct term *term);
size_t feed_pending(const struct term *term, yyjson_val *sandbox);
void feed_move(struct term *term, ptrdiff_t steps);

/* ---- log.c ---- */

/* Follows the chosen sandbox's, unless it does so already. */
void log_open(struct term *term);
void log_close(struct term *term);
void log_move(struct term *term, ptrdiff_t steps);
void log_draw(struct term *term, size_t bottom);

/* ---- review.c ---- */

size_t review_flags(yyjson_val *chunk);
/* After the chunks have changed. */
void review_follow(struct term *term);
void review_move(struct term *term, ptrdiff_t steps);
/* The chosen chunk, if the screen has shown just that for long enough; else says why not. */
yyjson_val *review_target(struct term *term);
/* Call it after any input: what is typed in a rush decides nothing. */
void review_hold_off(struct term *term);
void review_draw(struct term *term, size_t bottom);

/* ---- draw.c ---- */

void draw_frame(struct term *term);
struct sheet draw_new_sheet(const struct term *term, struct arena *arena);
/* Moves *top as little as shows `place`, and returns the end of the rows to draw. */
size_t draw_window(size_t *top, size_t place, size_t count, size_t rows);
/* Ends a row with a rule that has the note, which may be empty, at its right. */
void draw_rule(struct screen *screen, const char *note);
/* A rule that tells the position, then the sheet from *scroll, which is kept in range. */
void draw_scrolled(struct term *term, const struct sheet *sheet, size_t *scroll, size_t bottom);

/* ---- input.c ---- */

void input_key(struct term *term, const struct key *key);
void prompt_close(struct term *term);

/* ---- act.c ---- */

bool act_is_busy(const struct term *term);
void act_request(struct term *term, const char *method, const char *path, struct json body,
                 const char *success);
/* An empty name leaves it to the gateway. */
void act_create(struct term *term, const char *name);
void act_reap(struct term *term);
void act_shell(struct term *term, const char *name);
void act_close(struct term *term);
