#include "cli/rule_show.h"
#include "cli/term/state.h"

enum { ANSWER_MAX = 4000, FAR = 1 << 30 };

static const char *sandbox_name(const struct term *term)
{
    return json_get_text(feed_sandbox(term), "name");
}

/* Of the chosen sandbox's queue, or with an id of that chunk. */
static const char *queue_path(struct term *term, struct arena *arena, const char *id,
                              const char *verb)
{
    struct api api = {.arena = arena};
    return id ? api_path(&api, "/v1/sandboxes/%s/proposals/%s/%s", sandbox_name(term), id, verb)
              : api_path(&api, "/v1/sandboxes/%s/proposals/%s", sandbox_name(term), verb);
}

/* Questions */

void prompt_close(struct term *term)
{
    buf_free(&term->prompt.answer);
    arena_free(&term->prompt.arena);
    term->prompt = (struct prompt){0};
}

static struct prompt *ask(struct term *term, enum question question, const char *title)
{
    struct prompt *prompt = &term->prompt;
    prompt->question = question;
    prompt->title = title;
    prompt->armed_at = term->loop.now + TERM_GLANCE_MS;
    prompt->body = json_object(&prompt->arena);
    return prompt;
}

/* What to say once an approval is through. */
static const char *approved(const struct term *term, struct arena *arena, const char *usually)
{
    return rule_show_keeping(arena, feed_sandbox(term)) ?: usually;
}

static void confirm(struct term *term)
{
    struct prompt *prompt = &term->prompt;
    switch (prompt->question) {
    case ASK_NAME:
        act_create(term, arena_cstr(&prompt->arena, str_trim(buf_str(&prompt->answer))));
        break;
    case ASK_DELETE:
        act_request(term, "DELETE", prompt->path, API_NO_BODY, "Deleted the sandbox.");
        break;
    case ASK_REASON:
        json_add_str(prompt->body, "reason", buf_str(&prompt->answer));
        term->review.deciding = true;
        act_request(term, "POST", prompt->path, prompt->body, "Rejected.");
        break;
    default:
        term->review.deciding = prompt->has_chosen;
        act_request(term, "POST", prompt->path, prompt->body,
                    approved(term, &prompt->arena, "Approved those listed."));
    }
    prompt_close(term);
}

static void edit(struct buf *answer, const struct key *key)
{
    struct str added = key->code == '\r' || key->code == '\t' ? STR(" ") : key->bytes;
    if (key->code == KEY_ERASE_LINE) {
        answer->len = 0;
    } else if (key->code == KEY_BACKSPACE) {
        while (answer->len && (answer->ptr[--answer->len] & 0xc0) == 0x80)
            continue;
    } else if ((uint8_t)added.ptr[0] >= ' ' && key->code < KEY_UNKNOWN &&
               answer->len + added.len <= ANSWER_MAX) {
        buf_add(answer, added);
    }
}

static void answer(struct term *term, const struct key *key)
{
    struct prompt *prompt = &term->prompt;
    if (prompt->question == ASK_DELETE || prompt->question == ASK_APPROVE_ALL) {
        if (key->code != 'y')
            prompt_close(term);
        else if (key->alone && term->loop.now >= prompt->armed_at)
            confirm(term);
    } else if (key->code == KEY_ESCAPE && !key->pasted) {
        prompt_close(term);
    } else if (key->code == '\r' && !key->pasted) {
        confirm(term);
    } else {
        edit(&prompt->answer, key);
    }
}

/* Deciding */

static void approve(struct term *term)
{
    struct review *review = &term->review;
    yyjson_val *chunk = review_target(term);
    if (!chunk)
        return;
    if (review->lines_seen < review->lines_needed) {
        review->scroll = review->lines_seen;
        term_say(term, STYLE_WARN, "There is more to read; a goes on.");
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct json body = json_object(&arena);
    json_add_text(body, "review_token", review->token.text);
    review->deciding = true;
    const char *done = arena_printf(&arena, "Approved: %s", json_get_text(chunk, "summary"));
    act_request(term, "POST", queue_path(term, &arena, review->shown.text, "approve"), body,
                approved(term, &arena, done));
}

static void ask_reason(struct term *term)
{
    if (!review_target(term))
        return;
    struct prompt *prompt = ask(term, ASK_REASON, "Reject, with the reason:");
    prompt->path = queue_path(term, &prompt->arena, term->review.shown.text, "reject");
}

/* Offers those that have no findings or notes, as far as the view can show them whole. */
static void ask_approve_all(struct term *term)
{
    struct prompt *prompt = ask(term, ASK_APPROVE_ALL, "");
    struct records chunks = term->feed.chunks;
    struct json ids = json_add_array(prompt->body, "ids");
    size_t count = 0;
    prompt->sheet = draw_new_sheet(term, &prompt->arena);
    for (size_t i = 0; i < chunks.count; i++) {
        yyjson_val *chunk = chunks.items[i];
        if (review_flags(chunk) || !member_is(chunk, "application_error", ""))
            continue;
        AUTO_BUF struct buf text = {0};
        rule_show_reach(&text, chunk);
        size_t before = prompt->sheet.count;
        sheet_add(&prompt->sheet, count % 2 ? STYLE_PLAIN : STYLE_STRONG, buf_str(&text));
        if (prompt->sheet.count > term->view_rows) {
            prompt->sheet.count = before;
            break;
        }
        json_add_text(ids, NULL, json_get_text(chunk, "id"));
        prompt->has_chosen |= member_is(chunk, "id", term->review.chosen.text);
        count++;
    }
    prompt->path = queue_path(term, &prompt->arena, NULL, "approve-all");
    prompt->title = arena_printf(&prompt->arena, "Approve these %zu of %zu?", count, chunks.count);
    if (!count) {
        prompt_close(term);
        term_say(term, STYLE_WARN, "None can be approved together; review them one by one.");
    }
}

static void ask_delete(struct term *term)
{
    struct arena *arena = &term->prompt.arena;
    const char *title = arena_printf(arena, "Delete %s, with its files?", sandbox_name(term));
    ask(term, ASK_DELETE, title)->path =
        api_path(&(struct api){.arena = arena}, "/v1/sandboxes/%s", sandbox_name(term));
}

static void command(struct term *term, uint32_t code)
{
    if (act_is_busy(term) || !term->feed.online)
        term_say(term, STYLE_WARN, "Still waiting for the gateway.");
    else if (code == 'c')
        ask(term, ASK_NAME, "New sandbox's name (or none):");
    else if (!feed_sandbox(term))
        term_say(term, STYLE_WARN, "There is no sandbox.");
    else if (code == 'd')
        ask_delete(term);
    else if (code == 's' && !member_is(feed_sandbox(term), "phase", "Ready"))
        term_say(term, STYLE_WARN, "A shell needs a sandbox that is Ready.");
    else if (code == 's')
        act_shell(term, sandbox_name(term));
    else if (term->view != VIEW_RULES)
        term_say(term, STYLE_WARN, "Press r to see the proposals first.");
    else if (code == 'a')
        approve(term);
    else if (code == 'x')
        ask_reason(term);
    else
        ask_approve_all(term);
}

/* Moving */

static void scroll(struct term *term, ptrdiff_t steps)
{
    size_t *line = term->view == VIEW_RULES ? &term->review.scroll : &term->policy_scroll;
    if (term->view == VIEW_LOG)
        log_move(term, steps);
    else
        *line = step_within(*line, steps, FAR);
}

static void move(struct term *term, ptrdiff_t steps)
{
    if (!term->in_view)
        feed_move(term, steps);
    else if (term->view == VIEW_RULES)
        review_move(term, steps);
    else
        scroll(term, steps);
}

static void enter_view(struct term *term, enum view view)
{
    if (view != term->view)
        term->review.shown = (struct term_id){0};
    term->view = view;
    term->in_view = feed_sandbox(term);
    if (view == VIEW_RULES)
        review_move(term, 0);
}

static void navigate(struct term *term, uint32_t code)
{
    if (code == 'j' || code == KEY_DOWN)
        move(term, 1);
    else if (code == 'k' || code == KEY_UP)
        move(term, -1);
    else if (code == 'g' || code == KEY_HOME)
        move(term, -FAR);
    else if (code == 'G' || code == KEY_END)
        move(term, FAR);
    else if (code == ' ' || code == KEY_PAGE_DOWN)
        scroll(term, (ptrdiff_t)term->page_rows);
    else if (code == 'b' || code == KEY_PAGE_UP)
        scroll(term, -(ptrdiff_t)term->page_rows);
    else if (code == KEY_ESCAPE || (code == '\t' && term->in_view))
        term->in_view = false;
    else if (code == '\t' || code == '\r')
        enter_view(term, term->view);
    else if (code == 'r')
        enter_view(term, VIEW_RULES);
    else if (code == 'l' || code == 'p')
        enter_view(term, code == 'l' ? VIEW_LOG : VIEW_POLICY);
    else if (code == KEY_REDRAW)
        term_resume(term);
}

void input_key(struct term *term, const struct key *key)
{
    bool is_command = key->code < KEY_BACKSPACE && str_has(STR("axAcds"), (char)key->code);
    struct err err;
    if (term->prompt.question)
        answer(term, key);
    else if (key->code == 'q' && key->alone)
        loop_stop(&term->loop);
    else if (key->pasted || (is_command && !key->alone))
        term_say(term, STYLE_WARN, "Pasted or rushed keys do nothing.");
    else if (term->too_small)
        return;
    else if (is_command)
        command(term, key->code);
    else if (key->code != '\r' || term->feed.online)
        navigate(term, key->code);
    else if (!feed_connect(term, true, &err))
        term_say(term, STYLE_BAD, "%s", err.text);
}
