#include "cli/rule_show.h"
#include "cli/term/state.h"

enum { LIST_SHARE = 4 }; /* the list takes at most a quarter of the view */

size_t review_flags(yyjson_val *chunk)
{
    return yyjson_arr_size(yyjson_obj_get(chunk, "findings")) +
           yyjson_arr_size(yyjson_obj_get(chunk, "notes"));
}

static bool is_blocked(yyjson_val *chunk)
{
    return !member_is(chunk, "application_error", "");
}

void review_follow(struct term *term)
{
    struct review *review = &term->review;
    struct records chunks = term->feed.chunks;
    if (*review->chosen.text && !records_find(chunks, &review->chosen)) {
        review->chosen = (struct term_id){0};
        review->lost = !review->deciding;
        review->deciding = false;
    }
    if (!*review->chosen.text && !review->lost && chunks.count)
        review->chosen = term_id_of(chunks.items[size_min(review->place, chunks.count - 1)], "id");
}

void review_move(struct term *term, ptrdiff_t steps)
{
    struct review *review = &term->review;
    struct records chunks = term->feed.chunks;
    if (!chunks.count)
        return;
    size_t place = records_place(chunks, &review->chosen);
    place = place < chunks.count ? step_within(place, steps, chunks.count - 1) : 0;
    review->chosen = term_id_of(chunks.items[place], "id");
    review->lost = review->deciding = false;
    review->by_key = true;
}

void review_hold_off(struct term *term)
{
    term->review.armed_at = size_max(term->review.armed_at, clock_monotonic_ms() + TERM_GLANCE_MS);
}

static bool is_shown(const struct review *review, yyjson_val *chunk)
{
    return member_is(chunk, "id", review->shown.text) &&
           member_is(chunk, "review_token", review->token.text);
}

yyjson_val *review_target(struct term *term)
{
    struct review *review = &term->review;
    yyjson_val *chunk = records_find(term->feed.chunks, &review->chosen);
    if (!chunk)
        term_say(term, STYLE_WARN, "No proposal is chosen.");
    else if (!is_shown(review, chunk) || term->loop.now < review->armed_at)
        term_say(term, STYLE_WARN, "Too soon after the screen changed; look, then press it again.");
    else
        return chunk;
    return NULL;
}

/* Drawing */

static void draw_item(struct term *term, yyjson_val *chunk, bool chosen)
{
    struct screen *screen = &term->screen;
    bool lit = chosen && term->in_view, flagged = review_flags(chunk);
    enum style base = lit ? STYLE_CURSOR : chosen ? STYLE_STRONG : STYLE_PLAIN;
    screen_text(screen, base, " %s ", chosen ? "▸" : " ");
    if (flagged)
        screen_text(screen, STYLE_ALARM, " FLAGGED ");
    else if (is_blocked(chunk))
        screen_text(screen, lit ? base : STYLE_WARN, " blocked ");
    else
        screen_text(screen, lit ? base : STYLE_FAINT, " %-8s",
                    member_is(chunk, "source", "agent_authored") ? "agent" : "denial");
    screen_text(screen, flagged && !lit ? STYLE_BAD : base, " %s", json_get_text(chunk, "summary"));
    if (json_get_int(chunk, "hit_count") > 1)
        screen_text(screen, lit ? base : STYLE_FAINT, "  ×%jd",
                    (intmax_t)json_get_int(chunk, "hit_count"));
    screen_fill(screen, base, " ", screen->width);
    screen_end_row(screen);
}

static void add_part(struct sheet *sheet, enum style style,
                     void (*show)(struct buf *out, yyjson_val *chunk), yyjson_val *chunk)
{
    AUTO_BUF struct buf text = {0};
    show(&text, chunk);
    sheet_add(sheet, style, buf_str(&text));
}

/* Returns how many lines say what it allows and risks. The agent's words come after those, so that
 * they cannot push any out of sight. */
static size_t describe(struct sheet *sheet, yyjson_val *chunk)
{
    add_part(sheet, STYLE_STRONG, rule_show_reach, chunk);
    add_part(sheet, STYLE_WARN, rule_show_obstacle, chunk);
    add_part(sheet,
             review_flags(chunk) ? STYLE_BAD
             : is_blocked(chunk) ? STYLE_WARN
                                 : STYLE_GOOD,
             rule_show_risk, chunk);
    size_t needed = sheet->count;
    bool by_agent = member_is(chunk, "source", "agent_authored");
    sheet_add(sheet, STYLE_PLAIN, by_agent ? STR("  The agent says (untrusted):") : STR("  Why:"));
    sheet_quote(sheet, by_agent ? STYLE_UNTRUSTED : STYLE_PLAIN,
                json_str(yyjson_obj_get(chunk, "rationale")));
    add_part(sheet, STYLE_FAINT, rule_show_yaml, chunk);
    return needed;
}

static void draw_chosen(struct term *term, yyjson_val *chunk, size_t bottom)
{
    struct review *review = &term->review;
    if (!is_shown(review, chunk)) {
        review->shown = term_id_of(chunk, "id");
        review->token = term_id_of(chunk, "review_token");
        review->armed_at =
            clock_monotonic_ms() + (review->by_key ? TERM_GLANCE_MS : TERM_SURPRISE_MS);
        review->scroll = review->lines_seen = 0;
    }
    review->by_key = false;
    struct sheet sheet = draw_new_sheet(term, &term->screen.frame);
    review->lines_needed = describe(&sheet, chunk);
    draw_scrolled(term, &sheet, &review->scroll, bottom);
    if (review->scroll <= review->lines_seen)
        review->lines_seen = size_max(review->lines_seen, review->scroll + term->page_rows);
}

void review_draw(struct term *term, size_t bottom)
{
    struct review *review = &term->review;
    struct screen *screen = &term->screen;
    struct records chunks = term->feed.chunks;
    size_t place = records_place(chunks, &review->chosen);
    size_t rows = size_max((bottom - screen->y) / LIST_SHARE, 1);
    size_t end = draw_window(&review->top, place, chunks.count, rows);
    draw_rule(screen, place < chunks.count
                          ? arena_printf(&screen->frame, "%zu of %zu", place + 1, chunks.count)
                          : "");
    for (size_t i = review->top; i < end; i++)
        draw_item(term, chunks.items[i], i == place);
    if (place < chunks.count) {
        review->place = place;
        draw_chosen(term, chunks.items[place], bottom);
        return;
    }
    review->shown = (struct term_id){0};
    struct sheet sheet = draw_new_sheet(term, &screen->frame);
    sheet_add(&sheet, STYLE_FAINT,
              chunks.count
                  ? STR("\n  The chosen proposal is gone. Press r to choose another.")
                  : STR("\n  Nothing waits for approval. A denial shows up here at once."));
    screen_sheet(screen, &sheet, 0, bottom);
}
