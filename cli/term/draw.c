#include "cli/term/state.h"

enum {
    MIN_WIDTH = 40,
    MIN_HEIGHT = 10,
    MARGINS = 2,
    FOOTER_ROWS = 2,
    LIST_SHARE = 6, /* the sandboxes take at most a sixth of the rows */
    PHASE_WIDTH = 14,
    PENDING_WIDTH = 13,
};

struct sheet draw_new_sheet(const struct term *term, struct arena *arena)
{
    return (struct sheet){.arena = arena, .width = term->screen.width - MARGINS};
}

size_t draw_window(size_t *top, size_t place, size_t count, size_t rows)
{
    rows = size_min(rows, count);
    if (place < count && place >= *top + rows)
        *top = place + 1 - rows;
    *top = size_min(size_min(*top, place), count - rows);
    return *top + rows;
}

void draw_rule(struct screen *screen, const char *note)
{
    size_t width = layout_width(str_from(note)) + 4;
    if (*note && screen->x + width <= screen->width) {
        screen_fill(screen, STYLE_FAINT, "─", screen->width - width);
        screen_text(screen, STYLE_FAINT, " %s ", note);
    }
    screen_fill(screen, STYLE_FAINT, "─", screen->width);
    screen_end_row(screen);
}

void draw_scrolled(struct term *term, const struct sheet *sheet, size_t *scroll, size_t bottom)
{
    struct screen *screen = &term->screen;
    size_t rows = term->page_rows = bottom - screen->y - 1;
    *scroll = size_min(*scroll, sheet->count - size_min(sheet->count, rows));
    draw_rule(screen, sheet->count <= rows
                          ? ""
                          : arena_printf(&screen->frame, "lines %zu-%zu of %zu", *scroll + 1,
                                         *scroll + rows, sheet->count));
    screen_sheet(screen, sheet, *scroll, bottom);
}

/* The sandboxes */

static enum style phase_style(yyjson_val *sandbox)
{
    if (member_is(sandbox, "phase", "Ready"))
        return STYLE_GOOD;
    return member_is(sandbox, "phase", "Error") ? STYLE_BAD : STYLE_FAINT;
}

static void draw_sandbox(struct term *term, yyjson_val *sandbox, bool chosen, size_t name_width)
{
    struct screen *screen = &term->screen;
    bool lit = chosen && !term->in_view;
    enum style base = lit ? STYLE_CURSOR : chosen ? STYLE_STRONG : STYLE_PLAIN;
    size_t pending = feed_pending(term, sandbox);
    screen_text(screen, base, " %s %-*s  ", chosen ? "▸" : " ", (int)name_width,
                json_get_text(sandbox, "name"));
    screen_text(screen, lit ? base : phase_style(sandbox), "%-*s", PHASE_WIDTH,
                json_get_text(sandbox, "phase"));
    size_t next = screen->x + PENDING_WIDTH;
    if (pending)
        screen_text(screen, lit ? base : STYLE_WARN, "%zu pending", pending);
    screen_fill(screen, base, " ", next);
    const char *message = json_get_text(sandbox, "message");
    screen_text(screen, lit ? base : STYLE_FAINT, "%s",
                *message ? message : json_get_text(sandbox, "workdir"));
    screen_fill(screen, base, " ", screen->width);
    screen_end_row(screen);
}

static void draw_sandboxes(struct term *term)
{
    struct screen *screen = &term->screen;
    struct records all = term->feed.sandboxes;
    size_t place = records_place(all, &term->sandbox), name_width = 0;
    size_t end = draw_window(&term->sandboxes_top, place, all.count, screen->height / LIST_SHARE);
    screen_text(screen, STYLE_FAINT, "──");
    screen_text(screen, term->in_view ? STYLE_STRONG : STYLE_ACCENT, " Sandboxes ");
    draw_rule(screen, !all.count ? ""
                                 : arena_printf(&screen->frame, "%zu of %zu · %zu pending in all",
                                                place + 1, all.count, term->feed.pending.count));
    for (size_t i = 0; i < all.count; i++)
        name_width = size_max(name_width, strlen(json_get_text(all.items[i], "name")));
    for (size_t i = term->sandboxes_top; i < end; i++)
        draw_sandbox(term, all.items[i], i == place, name_width);
    if (!all.count) {
        screen_text(screen, STYLE_FAINT, "   There are none yet. Press c to create one.");
        screen_end_row(screen);
    }
}

/* The view */

static void draw_policy(struct term *term, size_t bottom)
{
    yyjson_val *details = term->feed.details;
    struct sheet sheet = draw_new_sheet(term, &term->screen.frame);
    if (details)
        sheet_add(&sheet, STYLE_FAINT,
                  str_from(arena_printf(sheet.arena, "# In force: revision %jd of the %s policy",
                                        (intmax_t)json_get_int(details, "revision"),
                                        json_get_text(details, "policy_source"))));
    struct str text = json_str(yyjson_obj_get(details, "policy"));
    for (struct str line; str_next(&text, '\n', &line);)
        sheet_add(&sheet, str_starts(line, STR(" ")) ? STYLE_PLAIN : STYLE_STRONG, line);
    draw_scrolled(term, &sheet, &term->policy_scroll, bottom);
}

/* Each view finishes the row of tabs. */
static void draw_view(struct term *term, size_t bottom)
{
    static const struct {
        const char *title;
        void (*draw)(struct term *term, size_t bottom);
    } views[] = {[VIEW_RULES] = {"Rules", review_draw},
                 [VIEW_LOG] = {"Log", log_draw},
                 [VIEW_POLICY] = {"Policy", draw_policy}};
    struct screen *screen = &term->screen;
    term->view_rows = bottom - screen->y - 1;
    screen_text(screen, STYLE_FAINT, "──");
    for (enum view view = 0; view < ARRAY_LEN(views); view++) {
        if (view == term->view)
            screen_text(screen, term->in_view ? STYLE_ACCENT : STYLE_STRONG, " [%s] ",
                        views[view].title);
        else
            screen_text(screen, STYLE_FAINT, "  %s  ", views[view].title);
    }
    if (term->prompt.sheet.count > term->view_rows)
        prompt_close(term);
    if (term->prompt.sheet.count) {
        draw_rule(screen, "");
        screen_sheet(screen, &term->prompt.sheet, 0, bottom);
    } else {
        views[term->view].draw(term, bottom);
    }
}

/* The footer */

/* `keys` is "key what|key what"; those that do not fit are left out. */
static void draw_keys(struct screen *screen, const char *keys)
{
    for (struct str rest = str_from(keys), each, key, what; str_next(&rest, '|', &each);) {
        if (screen->x + each.len + 1 > screen->width)
            break;
        str_cut(each, ' ', &key, &what);
        screen_text(screen, STYLE_ACCENT, " %.*s", STR_ARG(key));
        screen_text(screen, STYLE_FAINT, " %.*s", STR_ARG(what));
        screen_fill(screen, STYLE_PLAIN, " ", screen->x + 1);
    }
    screen_end_row(screen);
}

static void draw_prompt(struct term *term)
{
    struct screen *screen = &term->screen;
    struct prompt *prompt = &term->prompt;
    bool takes_text = prompt->question == ASK_REASON || prompt->question == ASK_NAME;
    screen_text(screen, STYLE_WARN, " %s ", prompt->title);
    if (takes_text) {
        struct str text = layout_escape(&screen->frame, buf_str(&prompt->answer));
        size_t width = layout_width(text), room = screen->width - screen->x;
        if (width >= room)
            text = str_skip(text, layout_head(text, width - room + 2).len);
        screen_text(screen, STYLE_PLAIN, "%.*s", STR_ARG(text));
        screen_text(screen, STYLE_CURSOR, " ");
    }
    screen_end_row(screen);
    draw_keys(screen, takes_text ? "Enter confirm|Esc cancel" : "y yes|n no");
}

static const char *keys_now(const struct term *term)
{
    if (term->view == VIEW_RULES && term->feed.chunks.count)
        return term->in_view
                   ? "a approve|x reject|A all|j/k choose|Space more|l log|p policy|q quit|Esc back"
                   : "a approve|x reject|j/k sandbox|r rules|l log|p policy|s shell|q quit|"
                     "c create|d delete";
    return term->in_view ? "j/k scroll|Space page|r rules|l log|p policy|Esc sandboxes|q quit"
                         : "j/k sandbox|r rules|l log|p policy|s shell|c create|d delete|q quit";
}

/* A long notice takes rows from the view. */
static struct sheet notice_sheet(struct term *term)
{
    struct sheet sheet = draw_new_sheet(term, &term->screen.frame);
    if (*term->notice.text)
        sheet_add(&sheet, term->notice_style, str_from(term->notice.text));
    else if (!term->feed.online)
        sheet_add(&sheet, STYLE_BAD, STR("The gateway is away; waiting for it. Enter starts it."));
    return sheet;
}

void draw_frame(struct term *term)
{
    struct screen *screen = &term->screen;
    term->too_small = screen->width < MIN_WIDTH || screen->height < MIN_HEIGHT;
    if (term->too_small) {
        prompt_close(term);
        screen_text(screen, STYLE_WARN, "Too small; needs %dx%d", MIN_WIDTH, MIN_HEIGHT);
        return;
    }
    struct sheet notice = notice_sheet(term);
    size_t bottom = screen->height - FOOTER_ROWS;
    if (!term->prompt.question && notice.count)
        bottom -= size_min(notice.count - 1, screen->height / LIST_SHARE);
    draw_sandboxes(term);
    if (feed_sandbox(term))
        draw_view(term, bottom);
    screen_skip_to(screen, bottom);
    if (term->prompt.question) {
        draw_prompt(term);
        return;
    }
    screen_sheet(screen, &notice, 0, screen->height - 1);
    screen_skip_to(screen, screen->height - 1);
    draw_keys(screen, keys_now(term));
}
